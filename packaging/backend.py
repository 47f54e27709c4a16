"""meson-python, with its wheel tagged for every Python 3: the package uses no ABI of Python's.

meson-python would do that only for a library in purelib, which auditwheel refuses.
"""

import subprocess
import sys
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
    retag = [
        sys.executable,
        "-m",
        "wheel",
        "tags",
        "--remove",
        "--python-tag=py3",
        "--abi-tag=none",
    ]
    return subprocess.check_output([*retag, str(wheel)], text=True).strip()
