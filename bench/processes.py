"""Measuring a whole process."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple


class Run(NamedTuple):
    seconds: float
    peak: int  # bytes of resident memory
    output: str


def timed(*command: object) -> Run:
    os.sync()
    started = time.perf_counter()
    done = subprocess.run(
        ["time", "-f", "%M", "-o", "peak", *map(str, command)],
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return Run(time.perf_counter() - started, int(Path("peak").read_text()) * 1024, done.stdout)
