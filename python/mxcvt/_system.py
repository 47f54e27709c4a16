"""All that differs between operating systems."""

import os
import sys
from pathlib import Path

LIBRARY_DIR = Path(__file__).parent / "lib"

if sys.platform == "win32":  # elsewhere, the extension itself says where the library is
    os.add_dll_directory(str(LIBRARY_DIR))


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
