"""DLPack. NumPy does the borrowing, but knows no narrow type, so those pass as integers."""

import ctypes
from collections.abc import Callable
from ctypes import c_char_p, c_uint8, c_uint16, c_uint32, c_void_p, py_object
from typing import Any

import ml_dtypes
import numpy as np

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


class _Tensor(ctypes.Structure):
    """The start of a DLTensor."""

    _fields_ = (
        ("data", c_void_p),
        ("device_and_ndim", c_uint32 * 3),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32 * 2),
        ("owner", c_void_p * 2),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_name_of = ctypes.PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_open = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))


def _tensor_in(capsule: object) -> Any:
    if _name_of(capsule) == b"dltensor":
        return _Tensor.from_address(_open(capsule, b"dltensor"))
    versioned = _Versioned.from_address(_open(capsule, b"dltensor_versioned"))
    if versioned.version[0] != 1:
        raise BufferError(f"DLPack {versioned.version[0]} is not supported")
    return versioned.tensor


class _Retyped:
    """Exports an array, with the type in each capsule changed."""

    def __init__(self, array: Any, retype: Callable[[_Tensor], None]) -> None:
        self.array, self.retype = array, retype

    def __dlpack_device__(self) -> Any:
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.array.__dlpack__(**options)
        self.retype(_tensor_in(capsule))
        return capsule


def from_dlpack(x: Any) -> Any:
    """Any library's array on the CPU, as a NumPy array on the same memory. Packed FP4 is uint8."""
    if x.__dlpack_device__()[0] not in _HOST_DEVICES:
        raise TypeError(f"this {type(x).__name__} must be on the CPU")
    dtype = None

    def as_integers(tensor: _Tensor) -> None:
        nonlocal dtype
        dtype = _DTYPES.get((tensor.code, tensor.bits, tensor.lanes))
        if dtype is not None:
            tensor.code, tensor.bits, tensor.lanes = _UNSIGNED, 8 * dtype.itemsize, 1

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
    return _Retyped(x.view(f"u{x.itemsize}"), lambda t: setattr(t, "code", _CODES[x.dtype]))
