"""meson-python, with its wheel tagged for the stable ABI of Python 3.10 and later.

meson-python would name the Python that builds it as the oldest.
"""

import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

import mesonpy
from mesonpy import build_sdist, get_requires_for_build_sdist, get_requires_for_build_wheel

__all__ = [
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
]


def build_wheel(wheel_directory: str, *arguments: Any, **keywords: Any) -> str:
    wheel = Path(wheel_directory, mesonpy.build_wheel(wheel_directory, *arguments, **keywords))
    if sysconfig.get_config_var("Py_GIL_DISABLED"):  # which has no stable ABI
        return wheel.name
    retag = [
        sys.executable,
        "-m",
        "wheel",
        "tags",
        "--remove",
        "--python-tag=cp310",
        "--abi-tag=abi3",
    ]
    return subprocess.check_output([*retag, str(wheel)], text=True).strip()
