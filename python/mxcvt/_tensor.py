"""A quantized tensor's arrays, and how the library is shown them."""

import math
import operator
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, SupportsIndex

import numpy as np

from . import _format
from . import _library as lib
from ._arrays import Array, Backend, DType, adopt
from ._checks import check_contents, check_scales_shape, check_shape, check_values, checked
from ._rows import Key, Selection
from ._strided import Excerpt, has_rows_apart
from ._torch_hooks import untraced

Block = str | int | Sequence[int | str]


class _PartShape(tuple[int, ...]):
    """The shape of a tensor that was made from another's memory, with what forbids a write to it.

    That is kept on a field's value, so that dataclasses.replace() takes it along.
    """

    is_a_copy = shares_its_scale = False


def part_shape(
    shape: tuple[int, ...], *, is_a_copy: bool, shares_its_scale: bool = False
) -> tuple[int, ...]:
    marked = _PartShape(shape)
    marked.is_a_copy, marked.shares_its_scale = is_a_copy, shares_its_scale
    return marked


def is_a_copy(q: "Quantized") -> bool:
    return isinstance(q.shape, _PartShape) and q.shape.is_a_copy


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


@dataclass(eq=False, slots=True)
class Quantized:
    """A quantized tensor. Blocks run along its last axis, with the others folded into rows.

    `q[key]` takes some rows, by an index into the leading axes, and `q[key] = x` writes them.
    """

    data: Array = field(repr=False)
    scales: Array = field(repr=False)
    tensor_scale: float  # NVFP4's second level, a multiplier; otherwise 1
    shape: tuple[int, ...]
    format: str  # its name, then whatever differs from that: "nvfp4,scale_layout=cublas"
    dtype: DType  # what it dequantizes to by default

    __iter__ = None

    @property
    def nbytes(self) -> int:
        return int(self.data.nbytes + self.scales.nbytes)

    def __getitem__(self, key: Key) -> "Quantized":
        from ._repack import take

        return take(self, key)

    def __setitem__(self, key: Key, value: "Array | Quantized") -> None:
        from ._quantize import quantize
        from ._repack import put

        if isinstance(value, Quantized):
            put(self, key, value)
        else:
            quantize(value, self.format, out=self, rows=(key,) if key is None else key)

    def __copy__(self) -> "Quantized":
        return replace(self)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        arrays = (
            _to_pickle(x, isinstance(self.shape, _PartShape)) for x in (self.data, self.scales)
        )
        return type(self), (*arrays, self.tensor_scale, tuple(self.shape), self.format, self.dtype)


Quantized.__module__ = "mxcvt"  # as pickles name it


def reshaped(backend: Backend, array: Array, type_name: str, shape: Sequence[int]) -> Array:
    """On the same memory, if that is contiguous or has the shape already."""
    dtype = backend.dtypes[type_name]
    if array.nbytes == 0:
        return backend.empty(shape, type_name)
    if _has_the_shape(backend, array, type_name, shape):
        return array.view(dtype)
    return backend.contiguous(array).reshape(-1).view(dtype).reshape(shape)


def _has_the_shape(backend: Backend, array: Array, type_name: str, shape: Sequence[int]) -> bool:
    same_size = array.itemsize == backend.dtypes[type_name].itemsize
    return bool(same_size and array.shape == shape and backend.is_plain(array))


def _check_tensor_scale(tensor_scale: float, storage: _format.Storage) -> None:
    if tensor_scale != 1 and not storage.has_tensor_scale:
        raise lib.Error(f"the tensor scale is {tensor_scale}, but only nvfp4 has one")


class Bound:
    """A Quantized that has been checked, and that holds the memory which the library is shown."""

    __slots__ = ("arrays", "backend", "copies", "excerpt", "originals", "q", "shape", "storage")

    def __init__(self, q: Quantized, what: str = "q") -> None:
        if not isinstance(q, Quantized):
            kind = type(q).__name__
            raise TypeError(f"{what} must be a Quantized, from quantize() or wrap(), not {kind}")
        backend, data = adopt(q.data, f"{what}.data")
        shape = tuple(map(operator.index, q.shape))
        storage = _format.storage(q.format, shape)
        _check_tensor_scale(q.tensor_scale, storage)
        check_contents(backend, data, storage.data_type, storage.data_size, f"{what}.data")
        scales = checked(
            backend, q.scales, storage.scales_type, storage.scales_size, f"{what}.scales"
        )
        self.q, self.backend, self.shape, self.storage = q, backend, shape, storage
        self.arrays = data, scales
        self.excerpt: Excerpt | None = None
        self.originals: tuple[Array, ...] | None = None

    def tensor(self) -> lib.Tensor:
        """Arrays that are not contiguous go through copies, until `write_back`."""
        self.copies = tuple(map(self.backend.contiguous, self.arrays))
        tensor = _tensor_on(self.backend, self.storage, *self.copies)
        tensor.tensor_scale = self.q.tensor_scale
        return tensor

    def rows(
        self, picked: Selection | None, *, to_write: bool = False
    ) -> tuple[lib.Tensor, lib.Rows | None]:
        """A tensor for the library, and which of its rows the picked ones are."""
        backend, q = self.backend, self.q
        if picked is None or all(map(backend.is_contiguous, self.arrays)):
            return self.tensor(), picked and picked.rows
        if has_rows_apart(backend, q.format, self.shape, self.arrays):
            self.excerpt = Excerpt.of(backend, q.format, self.shape, self.arrays, picked)
            self.excerpt.tensor.tensor_scale = q.tensor_scale
            return self.excerpt.tensor, lib.Rows(0, self.excerpt.tensor.rows)
        tensor = self.tensor()
        if to_write:  # to tell which bytes are these rows'
            self.originals = tuple(map(backend.copy, self.copies))
        return tensor, picked.rows

    @classmethod
    def to_write(cls, out: Quantized, *, whole: bool) -> "Bound":
        if is_a_copy(out):
            raise lib.Error(
                "this tensor is a copy of memory that it could not share, so the write would be "
                "lost: write to the original's rows, or repack() it to get one of its own"
            )
        if whole and isinstance(out.shape, _PartShape) and out.shape.shares_its_scale:
            raise lib.Error("out shares a scale with other rows: write q[key] = x, or pass rows=")
        self = cls(out, "out")
        for array, what in zip(self.arrays, ("out.data", "out.scales"), strict=True):
            self.backend.prepare_write(array, what)
        return self

    def write_back(self) -> None:
        if self.excerpt:
            self.excerpt.write_back()
            return
        for i, (array, copy) in enumerate(zip(self.arrays, self.copies, strict=True)):
            if copy is array:
                continue
            if self.originals and self.backend.is_plain(array):
                view, new, old = map(self.backend.as_integers, (array, copy, self.originals[i]))
                np.copyto(view, new, where=new != old)
            else:
                array[...] = copy


def _tensor_on(
    backend: Backend, storage: _format.Storage, data: Array, scales: Array
) -> lib.Tensor:
    tensor = lib.Tensor.from_buffer_copy(storage.tensor)
    tensor.data, tensor.scales = backend.address(data), backend.address(scales)
    return tensor


def allocate(
    backend: Backend, format: str, shape: tuple[int, ...], dtype: DType
) -> tuple[Quantized, lib.Tensor]:
    storage = _format.storage(format, shape)
    data = backend.empty(storage.data_shape, storage.data_type)
    scales = backend.empty(storage.scales_shape, storage.scales_type)
    q = Quantized(data, scales, 1.0, shape, format, dtype)
    return q, _tensor_on(backend, storage, data, scales)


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
    if not all(backend.is_contiguous(part[0]) or _has_the_shape(backend, *part) for part in parts):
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
    _check_tensor_scale(float(tensor_scale), storage)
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
