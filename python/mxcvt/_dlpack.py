"""DLPack. NumPy does the borrowing, but knows no narrow type, so those pass as integers."""

from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from . import _native

# From dlpack.h.
_HOST_DEVICES = (1, 3)  # the CPU, and memory that CUDA has pinned
_UNSIGNED, _FP4 = 1, 17
_CODES = {
    np.dtype(ml_dtypes.bfloat16): 4,
    np.dtype(ml_dtypes.float8_e4m3fn): 10,
    np.dtype(ml_dtypes.float8_e4m3fnuz): 11,
    np.dtype(ml_dtypes.float8_e5m2): 12,
    np.dtype(ml_dtypes.float8_e5m2fnuz): 13,
    np.dtype(ml_dtypes.float8_e8m0fnu): 14,
}
_DTYPES = {(code, 8 * dtype.itemsize, 1): dtype for dtype, code in _CODES.items()}
_DTYPES[_FP4, 4, 2] = np.dtype(np.uint8)


class _Retyped:
    """Exports an array, with the type in each capsule changed."""

    def __init__(self, array: Any, retype: Callable[[object], None]) -> None:
        self.array, self.retype = array, retype

    def __dlpack_device__(self) -> Any:
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.array.__dlpack__(**options)
        self.retype(capsule)
        return capsule


def from_dlpack(x: Any) -> Any:
    """Any library's array on the CPU, as a NumPy array on the same memory. Packed FP4 is uint8."""
    if x.__dlpack_device__()[0] not in _HOST_DEVICES:
        raise TypeError(f"this {type(x).__name__} must be on the CPU")
    dtype = None

    def as_integers(capsule: object) -> None:
        nonlocal dtype
        dtype = _DTYPES.get(_native.dlpack_type(capsule))
        if dtype is not None:
            _native.set_dlpack_type(capsule, _UNSIGNED, 8 * dtype.itemsize)

    array = np.from_dlpack(_Retyped(x, as_integers))
    return array if dtype is None else array.view(dtype)


def to_dlpack(x: Any) -> Any:
    """What any library's `from_dlpack` takes, even for a NumPy array of bf16 or FP8.

    FP6 and FP4 go as uint8, as torch holds them.
    """
    if isinstance(x, np.ndarray) and x.dtype.name.startswith(("float6_", "float4_")):
        return x.view(np.uint8)
    if not isinstance(x, np.ndarray) or x.dtype not in _CODES:
        return x
    own = _CODES[x.dtype], 8 * x.itemsize
    return _Retyped(x.view(f"u{x.itemsize}"), lambda c: _native.set_dlpack_type(c, *own))
