"""The class Quantized, and wrapping existing bytes in one."""

import math
import operator
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, SupportsIndex

import numpy as np

from . import _format
from . import _library as lib
from ._arrays import Array, Backend, DType, adopt
from ._bound import Fields, PartShape, check_tensor_scale, has_the_shape, part_shape, reshaped
from ._checks import check_contents, check_scales_shape, check_shape, check_values, checked
from ._indexing import put, put_values, take
from ._rows import Key
from ._torch_hooks import untraced

Block = str | int | Sequence[int | str]


class _PickledFloat8:
    """pickle cannot load a float8 storage, so this has one of bytes. It loads as the tensor."""

    def __init__(self, tensor: Array) -> None:
        self.tensor = tensor

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        torch = sys.modules["torch"]
        arguments = self.tensor.view(torch.uint8).__reduce_ex__(protocol)[1]
        return torch._utils._rebuild_tensor_v3, (*arguments[:6], self.tensor.dtype)


def _to_pickle(array: Array, is_a_view: bool) -> Any:
    """torch would save all of a view's memory, and load it as a view of a parent saved too."""
    if isinstance(array, np.ndarray):
        return array
    array = adopt(array)[0].copy(array) if is_a_view else array
    return _PickledFloat8(array) if str(array.dtype).startswith("torch.float8") else array


class Quantized(Fields):
    """A quantized tensor. Blocks run along its last axis, with the others folded into rows.

    `q[key]` takes some rows, by an index into the leading axes, and `q[key] = x` writes them.
    """

    __slots__ = ()
    __iter__ = None

    @property
    def nbytes(self) -> int:
        return int(self.data.nbytes + self.scales.nbytes)

    def __getitem__(self, key: Key) -> "Quantized":
        return take(self, key)

    def __setitem__(self, key: Key, value: "Array | Quantized") -> None:
        (put if isinstance(value, Quantized) else put_values)(self, key, value)

    def __copy__(self) -> "Quantized":
        return replace(self)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        arrays = (
            _to_pickle(x, isinstance(self.shape, PartShape)) for x in (self.data, self.scales)
        )
        return type(self), (*arrays, self.tensor_scale, tuple(self.shape), self.format, self.dtype)


Quantized.__module__ = "mxcvt"  # as pickles name it


def on_arrays(
    backend: Backend, data: Array, scales: Array, format: str, shape: tuple[int, ...]
) -> Quantized:
    """For arrays of the right types and sizes."""
    storage = _format.storage(format, shape)
    parts = (
        (data, storage.data_type, storage.data_shape),
        (scales, storage.scales_type, storage.scales_shape),
    )
    data, scales = (reshaped(backend, *part) for part in parts)
    if not all(backend.is_contiguous(part[0]) or has_the_shape(backend, *part) for part in parts):
        shape = part_shape(shape, is_a_copy=True)
    return Quantized(data, scales, 1.0, shape, format, backend.dtypes["f32"])


def _for_each_row(scales: Array, format: str, shape: tuple[int, ...]) -> Array:
    """The scales of a stack whose matrices end in short blocks, with a copy for each row."""
    *leading, rows, cols = shape
    tall, grid = (
        _format.parse(format)[1].block_rows,
        _format.storage(format, (rows, cols)).scales_shape,
    )
    if tuple(scales.shape) == (*leading, rows, *grid[-1:]):
        return scales
    if tuple(scales.shape) != (*leading, *grid):
        raise lib.Error(
            f"each matrix of a stack has its own blocks, so scales must have the shape "
            f"{(*leading, *grid)}; for blocks that straddle matrices, give the shape of one matrix "
            "with all the rows"
        )
    return scales[..., [row // tall for row in range(rows)], :]


@untraced
def wrap(
    data: Array | bytes,
    scales: Array | bytes | None,
    format: str,
    shape: Sequence[int],
    *,
    tensor_scale: float = 1.0,
    dtype: DType = "f32",
    element: str | None = None,
    scale_type: str | None = None,
    block: Block | None = None,
    packing: str | None = None,
    scale_layout: str | None = None,
) -> Quantized:
    """Takes existing bytes as a quantized tensor of that shape.

    It shares the memory of arrays that are contiguous, or shaped as quantize() shapes them. Their
    shapes may merge or split those axes, and no more.
    """
    data, scales = (
        np.frombuffer(part, np.uint8) if isinstance(part, bytes | bytearray | memoryview) else part
        for part in (data, scales)
    )
    (backend, data), shape = adopt(data, "data"), tuple(map(operator.index, shape))
    format = _format.parse(format, element, scale_type, block, packing, scale_layout)[0]
    scales = backend.empty((0,), "bytes") if scales is None else backend.adopt(scales, "scales")
    given_shape = scales.shape
    if _format.straddles(_format.parse(format)[1], shape):
        format, scales = _format.for_stack(format, shape), _for_each_row(scales, format, shape)
    storage = _format.storage(format, shape)
    check_tensor_scale(float(tensor_scale), storage)
    if tensor_scale <= 0 or math.isinf(tensor_scale):
        raise lib.Error(f"tensor_scale must be positive and finite, not {tensor_scale}")
    check_contents(backend, data, storage.data_type, storage.data_size, "data")
    scales = checked(backend, scales, storage.scales_type, storage.scales_size, "scales")
    check_shape(backend, data, storage.data_shape, "data")
    check_scales_shape(backend, scales, format, shape)
    q = on_arrays(backend, data, scales, format, shape)
    if scales.shape != given_shape:
        q.shape = part_shape(shape, is_a_copy=True)
    check_values(backend, q.data, q.scales, format)
    q.tensor_scale = float(tensor_scale)
    q.dtype = backend.dtypes[backend.type_named(dtype, lib.SOURCE_TYPES, "dtype")]
    return q
