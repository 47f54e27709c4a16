"""Whether arrays from elsewhere can be a quantized tensor's."""

import itertools
import math
import operator
from collections.abc import Sequence

import numpy as np

from . import _format
from . import _library as lib
from ._arrays import NUMPY, Array, Backend

_HELD_AS_BYTES = ("e8m0", "torch.float4_e2m1fn_x2")
_CODES = {"e2m1": 16, "e2m3": 64, "e3m2": 64}


def check_contents(backend: Backend, array: Array, type_name: str, size: int, what: str) -> None:
    found = backend.types.get(array.dtype) or str(array.dtype)
    if found not in (type_name, "bytes") and not (type_name == "bytes" and found in _HELD_AS_BYTES):
        raise TypeError(f"{what} must be {backend.dtypes[type_name]}, not {array.dtype}")
    if array.nbytes != size:
        raise lib.Error(
            f"{what} must hold {size} bytes for this format and shape, not {array.nbytes}"
        )


def checked(backend: Backend, array: Array, type_name: str, size: int, what: str) -> Array:
    """The array, if it has the type or bytes, and the size."""
    array = backend.adopt(array, what)
    check_contents(backend, array, type_name, size, what)
    return array


def _row_counts(shape: Sequence[int]) -> set[int]:
    """How many rows the array has if it is folded into a matrix, at each of its axes."""
    return {1, *itertools.accumulate(shape[:-1], operator.mul)}


def _regroups(shape: Sequence[int], expected: Sequence[int]) -> bool:
    """Whether it only merges axes, or only splits them: the rows' own, and those of one row."""
    rows, wanted = math.prod(expected[:-1]), _row_counts(expected)
    found = _row_counts(shape) - ({math.prod(shape)} - {rows, 1})  # a column is as good as flat
    leading = {count for count in found if count <= rows}
    return found <= wanted or (rows in found and (leading <= wanted or wanted <= leading))


def check_shape(backend: Backend, array: Array, expected: Sequence[int], what: str) -> None:
    """A transposed array has the right size, and gives wrong values."""
    shape, strides = tuple(array.shape), backend.byte_strides(array)
    if array.nbytes and not _regroups(shape, expected):
        raise lib.Error(f"{what} must be flat or have the shape {tuple(expected)}, not {shape}")
    if len(shape) > 1 and shape[-2] == shape[-1] > 1 and 0 < strides[-2] < strides[-1]:
        raise lib.Error(
            f"{what} is square and transposed, so its shape cannot show which way is right; "
            "pass it untransposed, or a contiguous copy if it is right as it is"
        )


def check_scales_shape(
    backend: Backend, scales: Array, format: str, shape: tuple[int, ...]
) -> None:
    # Every library shapes swizzled scales its own way.
    is_swizzled = _format.parse(format)[1].scale_layout != lib.SCALE_LAYOUTS["row_major"]
    if not (is_swizzled and backend.is_contiguous(scales)):
        check_shape(backend, scales, _format.storage(format, shape).scales_shape, "scales")


def check_values(backend: Backend, data: Array, scales: Array, format: str) -> None:
    """Quantizing gives NaN for what holds one, so a scale may be that."""
    fields = _format.parse(format)[1]
    codes = _CODES.get(lib.TYPES.names[fields.element])
    if codes and fields.packing == lib.PACKINGS["bytes"] and data.nbytes:
        largest = int(backend.as_integers(data).view(np.uint8).max())
        if largest >= codes:
            raise lib.Error(f"data holds {largest}, but this format's codes are below {codes}")
    name = backend.types[scales.dtype]
    if name != "bytes" and scales.nbytes:
        values = backend.as_integers(scales).view(NUMPY.dtypes[name])
        if (values < 0).any() or np.isinf(values).any():
            raise lib.Error("scales holds a negative or an infinite value, which no scale may be")
