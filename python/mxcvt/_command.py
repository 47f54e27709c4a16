"""Running the mxcvt command, which is installed with the package."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterable
from typing import Any

from ._library import Error

PathLike = str | os.PathLike[str]


def _find() -> str:
    """The environment need not be on the PATH."""
    schemes = sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user")
    folders = [*(sysconfig.get_path("scripts", scheme) for scheme in schemes), *os.get_exec_path()]
    if found := shutil.which("mxcvt", path=os.pathsep.join(folders)):
        return found
    raise Error("the mxcvt command was not found; put its folder on the PATH")


def _words(command: str, paths: Iterable[PathLike], flags: Iterable[str]) -> list[PathLike]:
    return [_find(), command, "--json", *flags, "--", *paths]


def _failure(command: str, status: int, last_line: str) -> Error:
    """A failure's message is the last thing that the command says, unless a signal ended it."""
    message = last_line.removeprefix("mxcvt: ").strip()
    return Error(message if message and status > 0 else f"mxcvt {command} was stopped")


def report_of(command: str, *paths: PathLike, flags: Iterable[str] = ()) -> Any:
    """What it prints with --json."""
    words = _words(command, paths, flags)
    done = subprocess.run(words, capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode:
        raise _failure(command, done.returncode, done.stderr.rstrip().rpartition("\n")[2])
    return json.loads(done.stdout)


def _relay(lines: Iterable[str]) -> str:
    """Copies lines to sys.stderr, where each line of progress is drawn over the one before. Returns
    the last message in place of copying it, since that may be the reason for a failure."""
    held, width = "", 0
    for line in lines:
        is_progress = re.match(r"mxcvt: \d+% done, ", line)
        if held:
            print("\n" * (width > 0) + held, end="", file=sys.stderr, flush=True)
            width = 0
        held = "" if is_progress else line
        if is_progress:
            print("\r" + line.rstrip().ljust(width), end="", file=sys.stderr, flush=True)
            width = len(line)
    print("\n" * (width > 0), end="", file=sys.stderr)
    return held


def watched_report_of(command: str, *paths: PathLike, flags: Iterable[str]) -> Any:
    """Also shows its progress and its warnings, in a notebook as well as on a terminal."""
    with tempfile.TemporaryFile() as report:  # which could fill a pipe
        with subprocess.Popen(
            _words(command, paths, flags),
            stdout=report,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        ) as process:
            try:
                last_line = _relay(process.stderr or ())
            except BaseException:
                process.terminate()  # so that it keeps what --resume can use
                process.wait()
                raise
        if process.returncode:
            raise _failure(command, process.returncode, last_line)
        print(last_line, end="", file=sys.stderr)
        report.seek(0)
        return json.load(report)
