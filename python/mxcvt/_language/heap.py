"""Keeping the process's resident memory near what its tensors take."""

import ctypes
import os
import sys

import psutil

_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None
SLACK = 64_000_000


class Heap:
    """glibc keeps the gaps between live tensors, and they add up to hundreds of megabytes."""

    def __init__(self) -> None:
        self._process = psutil.Process()
        self.trim()

    def trim(self) -> None:
        if _malloc_trim:
            _malloc_trim(0)
        self._trimmed = self._process.memory_info().rss

    def trim_if_grown(self, *_: object) -> None:
        """What is trimmed costs page faults when it is used again. This may serve as a hook."""
        if self._process.memory_info().rss > self._trimmed + SLACK:
            self.trim()


def limit_kernel_caches() -> None:
    """oneDNN compiles a kernel for each shape, and both it and torch keep 1024 of them. Every
    expert gets another number of tokens, so they would fill up. Call it before any product."""
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "64")
