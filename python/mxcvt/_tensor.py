"""A quantized tensor's arrays, and how the library is shown them."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from . import _format
from . import _library as lib
from ._arrays import Array, Backend, DType, adopt
from ._rows import Key
from ._torch_hooks import untraced

Block = str | int | tuple[int | str, int | str]
_HELD_AS_BYTES = ("e8m0", "torch.float4_e2m1fn_x2")


class _Part:
    """What forbids a write to one that was made from another's memory. These are no fields."""

    __slots__ = ("_is_a_copy", "_shares_its_scale")

    def _mark(self, *, is_a_copy: bool, shares_its_scale: bool = False) -> None:
        self._is_a_copy, self._shares_its_scale = is_a_copy, shares_its_scale


@dataclass(eq=False, slots=True)
class Quantized(_Part):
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

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        fields = self.data, self.scales, self.tensor_scale, self.shape, self.format, self.dtype
        return type(self), fields


Quantized.__module__ = "mxcvt"  # as pickles name it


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

    __slots__ = ("arrays", "backend", "copies", "q", "shape", "storage")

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

    def tensor(self) -> lib.Tensor:
        """Arrays that are not contiguous go through copies, until `write_back`."""
        self.copies = tuple(map(self.backend.contiguous, self.arrays))
        tensor = _tensor_on(self.backend, self.storage, *self.copies)
        tensor.tensor_scale = self.q.tensor_scale
        return tensor

    @classmethod
    def to_write(cls, out: Quantized, *, whole: bool) -> "Bound":
        if getattr(out, "_is_a_copy", False):
            raise lib.Error(
                "this tensor is a copy of memory that it could not share, so the write would be "
                "lost: write to the original's rows, or repack() it to get one of its own"
            )
        if whole and getattr(out, "_shares_its_scale", False):
            raise lib.Error("out shares a scale with other rows: write q[key] = x, or pass rows=")
        self = cls(out, "out")
        for array, what in zip(self.arrays, ("out.data", "out.scales"), strict=True):
            self.backend.prepare_write(array, what)
        return self

    def write_back(self) -> None:
        for array, copy in zip(self.arrays, self.copies, strict=True):
            if copy is not array:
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

    It shares the memory of arrays that are contiguous, or shaped as quantize() shapes them.
    """
    data, scales = (
        np.frombuffer(part, np.uint8) if isinstance(part, bytes | bytearray | memoryview) else part
        for part in (data, scales)
    )
    (backend, data), shape = adopt(data, "data"), tuple(map(int, shape))
    format = _format.parse(format, element, scale_type, block, packing, scale_layout)[0]
    storage = _format.storage(format, shape)
    _check_tensor_scale(float(tensor_scale), storage)
    if scales is None:
        scales = backend.empty((0,), "bytes")
    check_contents(backend, data, storage.data_type, storage.data_size, "data")
    scales = checked(backend, scales, storage.scales_type, storage.scales_size, "scales")
    parts = (
        (data, storage.data_type, storage.data_shape),
        (scales, storage.scales_type, storage.scales_shape),
    )
    data, scales = (reshaped(backend, *part) for part in parts)
    dtype = backend.dtypes[backend.type_named(dtype, lib.SOURCE_TYPES, "dtype")]
    q = Quantized(data, scales, float(tensor_scale), shape, format, dtype)
    shared = all(backend.is_contiguous(part[0]) or _has_the_shape(backend, *part) for part in parts)
    q._mark(is_a_copy=not shared)
    return q
