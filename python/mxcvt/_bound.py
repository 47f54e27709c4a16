"""A quantized tensor's fields, and how the library is shown them."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from . import _format, _native
from . import _library as lib
from ._arrays import Array, Backend, DType, adopt
from ._checks import check_contents, checked
from ._rows import Selection
from ._strided import Excerpt, has_rows_apart


@dataclass(eq=False, slots=True)
class Fields:
    """The base of Quantized, for the modules that its methods call."""

    data: Array = field(repr=False)
    scales: Array = field(repr=False)
    tensor_scale: float  # NVFP4's second level, a multiplier; otherwise 1
    shape: tuple[int, ...]
    format: str  # its name, then whatever differs from that: "nvfp4,scale_layout=cublas"
    dtype: DType  # what it dequantizes to by default


class PartShape(tuple[int, ...]):
    """The shape of a tensor that was made from another's memory, with what forbids a write to it.

    That is kept on a field's value, so that dataclasses.replace() takes it along.
    """

    is_a_copy = shares_its_scale = False


def part_shape(
    shape: tuple[int, ...], *, is_a_copy: bool, shares_its_scale: bool = False
) -> tuple[int, ...]:
    marked = PartShape(shape)
    marked.is_a_copy, marked.shares_its_scale = is_a_copy, shares_its_scale
    return marked


def is_a_copy(q: Fields) -> bool:
    return isinstance(q.shape, PartShape) and q.shape.is_a_copy


def reshaped(backend: Backend, array: Array, type_name: str, shape: Sequence[int]) -> Array:
    """On the same memory, if that is contiguous or has the shape already."""
    dtype = backend.dtypes[type_name]
    if array.nbytes == 0:
        return backend.empty(shape, type_name)
    if has_the_shape(backend, array, type_name, shape):
        return array.view(dtype)
    return backend.contiguous(array).reshape(-1).view(dtype).reshape(shape)


def has_the_shape(backend: Backend, array: Array, type_name: str, shape: Sequence[int]) -> bool:
    same_size = array.itemsize == backend.dtypes[type_name].itemsize
    return bool(same_size and array.shape == shape and backend.is_plain(array))


def check_tensor_scale(tensor_scale: float, storage: _format.Storage) -> None:
    if tensor_scale != 1 and not storage.has_tensor_scale:
        raise lib.Error(f"the tensor scale is {tensor_scale}, but only nvfp4 has one")


class Bound:
    """A Quantized that has been checked, and that holds the memory which the library is shown."""

    __slots__ = ("arrays", "backend", "copies", "excerpt", "originals", "q", "shape", "storage")

    def __init__(self, q: Fields, what: str = "q") -> None:
        if not isinstance(q, Fields):
            kind = type(q).__name__
            raise TypeError(f"{what} must be a Quantized, from quantize() or wrap(), not {kind}")
        backend, data = adopt(q.data, f"{what}.data")
        shape = tuple(map(operator.index, q.shape))
        storage = _format.storage(q.format, shape)
        check_tensor_scale(q.tensor_scale, storage)
        check_contents(backend, data, storage.data_type, storage.data_size, f"{what}.data")
        scales = checked(
            backend, q.scales, storage.scales_type, storage.scales_size, f"{what}.scales"
        )
        self.q, self.backend, self.shape, self.storage = q, backend, shape, storage
        self.arrays = data, scales
        self.excerpt: Excerpt | None = None
        self.originals: tuple[Array, ...] | None = None

    def tensor(self) -> _native.Tensor:
        """Arrays that are not contiguous go through copies, until `write_back`."""
        self.copies = tuple(map(self.backend.contiguous, self.arrays))
        tensor = tensor_on(self.backend, self.storage, *self.copies)
        tensor.tensor_scale = self.q.tensor_scale
        return tensor

    def rows(
        self, picked: Selection | None, *, to_write: bool = False
    ) -> tuple[_native.Tensor, _native.Rows | None]:
        """A tensor for the library, and which of its rows the picked ones are."""
        backend, q = self.backend, self.q
        if picked is None or all(map(backend.is_contiguous, self.arrays)):
            return self.tensor(), picked and picked.rows
        if has_rows_apart(backend, q.format, self.shape, self.arrays):
            self.excerpt = Excerpt.of(backend, q.format, self.shape, self.arrays, picked)
            self.excerpt.tensor.tensor_scale = q.tensor_scale
            return self.excerpt.tensor, _native.Rows(0, self.excerpt.tensor.rows)
        tensor = self.tensor()
        if to_write:  # to tell which bytes are these rows'
            self.originals = tuple(map(backend.copy, self.copies))
        return tensor, picked.rows

    @classmethod
    def to_write(cls, out: Fields, *, whole: bool) -> "Bound":
        if is_a_copy(out):
            raise lib.Error(
                "this tensor is a copy of memory that it could not share, so the write would be "
                "lost: write to the original's rows, or repack() it to get one of its own"
            )
        if whole and isinstance(out.shape, PartShape) and out.shape.shares_its_scale:
            raise lib.Error("out shares a scale with other rows: write q[key] = x, or pass rows=")
        self = cls(out, "out")
        for array, what in zip(self.arrays, ("out.data", "out.scales"), strict=True):
            self.backend.prepare_write(array, what)
        return self

    def require(self, backend: Backend) -> None:
        if self.backend is not backend:
            raise lib.Error("out must be from the same library as x")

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


def tensor_on(
    backend: Backend, storage: _format.Storage, data: Array, scales: Array
) -> _native.Tensor:
    return storage.tensor.on(backend.address(data), backend.address(scales))


def allocate(
    backend: Backend, format: str, shape: tuple[int, ...]
) -> tuple[Array, Array, _native.Tensor]:
    """New data and scales, and a tensor on them."""
    storage = _format.storage(format, shape)
    data = backend.empty(storage.data_shape, storage.data_type)
    scales = backend.empty(storage.scales_shape, storage.scales_type)
    return data, scales, tensor_on(backend, storage, data, scales)
