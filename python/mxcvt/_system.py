"""All that differs between operating systems."""

import os
import sys

LIBRARY_NAME = "libmxcvt" + {"win32": ".dll", "darwin": ".dylib"}.get(sys.platform, ".so")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
