"""Running the mxcvt command, which is installed with the package."""

import json
import os
import shutil
import subprocess
import sysconfig
from collections.abc import Iterable
from typing import Any

from ._library import Error


def _find() -> str:
    """The environment need not be on the PATH."""
    schemes = sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user")
    folders = [*(sysconfig.get_path("scripts", scheme) for scheme in schemes), *os.get_exec_path()]
    if found := shutil.which("mxcvt", path=os.pathsep.join(folders)):
        return found
    raise Error("the mxcvt command was not found; put its folder on the PATH")


def report_of(command: str, *paths: str | os.PathLike[str], flags: Iterable[str] = ()) -> Any:
    """What it prints with --json."""
    words = [_find(), command, "--json", *flags, "--", *paths]
    done = subprocess.run(words, capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode:
        raise Error(done.stderr.rpartition("mxcvt: ")[2].strip() or f"mxcvt {command} was stopped")
    return json.loads(done.stdout)
