"""One view of NumPy arrays and torch tensors, in which types go by the library's names."""

import functools
import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from . import _library as lib
from . import _native
from ._dlpack import from_dlpack
from ._library import Error
from ._system import usable_cores

Array = Any  # a torch.Tensor or a numpy.ndarray, without importing torch
DType = Any  # either's dtype, or a name such as "bf16"

_DTYPE_NAMES = {
    "f64": "float64",
    "f32": "float32",
    "f16": "float16",
    "bf16": "bfloat16",
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    "e4m3fnuz": "float8_e4m3fnuz",
    "e5m2fnuz": "float8_e5m2fnuz",
    "e2m3": "float6_e2m3fn",
    "e3m2": "float6_e3m2fn",
    "e2m1": "float4_e2m1fn",
    "e8m0": "float8_e8m0fnu",
    "int8": "int8",
    "bytes": "uint8",
    "i32": "int32",
    "u32": "uint32",
}


class Backend(ABC):
    # Attributes, since a method around each would be much of a small call's time.
    is_traced: Callable[[], bool]
    mark_written: Callable[[Array], object]  # so that autograd sees the change
    address_of_new: Callable[[Array], int]  # 0 if it has none
    find: Callable[..., int]  # as _native.find_in_numpy, without its first argument

    def __init__(self, dtypes: dict[str, DType]) -> None:
        self.types = {dtype: name for name, dtype in dtypes.items()}
        # A type that the ecosystem lacks is held in bytes.
        self.dtypes: dict[str, DType] = {
            name: dtypes.get(name, dtypes["bytes"]) for name in _DTYPE_NAMES
        }
        # For the types that mxcvt_convert takes with an element in each place of the array.
        flat = [name for name in (*lib.SOURCE_TYPES, *lib.FP8_TYPES) if name in dtypes]
        self.codes = {dtypes[name]: lib.TYPES[name] for name in flat}
        self.dtypes_by_name = {name: dtypes[name] for name in flat}

    def type_named(self, dtype: DType, accepted: Collection[str], what: str) -> str:
        """The library's name for a dtype or a name, which must be among those accepted."""
        name = self.types.get(dtype) or _type_spelt(dtype)
        if name not in accepted:
            names = ", ".join(f"{name} ({_DTYPE_NAMES[name]})" for name in accepted)
            kind = Error if isinstance(dtype, str) else TypeError
            raise kind(f"{what} must be one of {names}, not {dtype}")
        return name

    def as_matrix(self, x: Array) -> tuple[Array, int]:
        """The array or a copy, whose rows are evenly spaced, and that spacing or zero."""
        if self.is_contiguous(x):
            return x, 0
        stride = _row_stride(x.shape, self.byte_strides(x), x.itemsize)
        return (x, stride) if stride and self.is_plain(x) else (self.contiguous(x), 0)

    def adopt(self, x: object, what: str) -> Array:
        backend, array = adopt(x, what)
        if backend is not self:
            raise TypeError(f"{what} must be from the same library as the other arrays")
        return array

    def adopt_output(self, out: object, shape: Sequence[int], dtype: DType) -> Array:
        backend, array = adopt(out, "out")
        if backend is not self or array.dtype != dtype or array.shape != shape:
            found = f"{array.dtype} {tuple(array.shape)}"
            raise Error(f"out must have dtype and shape {dtype} {tuple(shape)}, not {found}")
        self.prepare_write(array, "out")
        return array

    def prepare_write(self, out: Array, what: str) -> None:
        if not self.is_contiguous(out) and any(
            n > 1 and not stride
            for n, stride in zip(out.shape, self.byte_strides(out), strict=True)
        ):
            raise Error(f"{what} repeats its elements, so it must be made contiguous first")
        self.mark_written(out)

    def finder(
        self, dtype: DType, size: int, shape: Sequence[int] | None = None, *, to_write: bool = False
    ) -> Callable[[Array], int]:
        """What gives the address of a plain contiguous array that is just so, or else 0."""
        return functools.partial(
            self.find, dtype, size, shape, self.mark_written if to_write else None
        )

    def threads(self, wanted: int | None) -> int:
        return self.default_threads() if wanted is None else wanted

    def is_plain(self, x: Array) -> bool:
        """Whether memory holds the values themselves."""
        return True

    def empty(self, shape: Sequence[int], type_name: str) -> Array:
        return self.allocator(shape, type_name)()

    @abstractmethod
    def allocator(self, shape: Sequence[int], type_name: str) -> Callable[[], Array]: ...
    @abstractmethod
    def address(self, x: Array) -> int: ...
    @abstractmethod
    def is_contiguous(self, x: Array) -> bool: ...
    @abstractmethod
    def contiguous(self, x: Array) -> Array: ...
    @abstractmethod
    def byte_strides(self, x: Array) -> Sequence[int]: ...
    @abstractmethod
    def as_integers(self, x: Array) -> Array:
        """A NumPy array on the same memory, which has indexing for elements of any type."""

    @abstractmethod
    def copy(self, x: Array) -> Array: ...
    @abstractmethod
    def default_threads(self) -> int: ...


def _type_spelt(dtype: DType) -> str:
    """For "bf16", "bfloat16", np.float32 and the other ecosystem's dtypes."""
    spelling = getattr(dtype, "__name__", str(dtype)).removeprefix("torch.")
    return next((name for name, full in _DTYPE_NAMES.items() if full == spelling), spelling)


def _row_stride(shape: Sequence[int], strides: Sequence[int], itemsize: int) -> int:
    cols = shape[-1] if shape else 1
    leading = [(n, stride) for n, stride in zip(shape[:-1], strides, strict=False) if n > 1]
    if not leading or (cols > 1 and strides[-1] != itemsize):
        return 0
    pitch = expected = leading[-1][1]
    for length, stride in reversed(leading):
        if stride != expected:
            return 0
        expected *= length
    return pitch // itemsize if pitch % itemsize == 0 and pitch >= cols * itemsize else 0


class _NumPy(Backend):
    def __init__(self) -> None:
        kinds = {name: getattr(ml_dtypes, full, full) for name, full in _DTYPE_NAMES.items()}
        super().__init__({name: np.dtype(kind) for name, kind in kinds.items()})
        self.find = functools.partial(_native.find_in_numpy, np.ndarray)
        self.address_of_new = _native.address
        self.is_traced, self.mark_written = lambda: False, lambda _: None

    def allocator(self, shape: Sequence[int], type_name: str) -> Callable[[], Array]:
        return functools.partial(np.empty, shape, self.dtypes[type_name])

    def address(self, x: Array) -> int:
        return _native.address(x)

    def is_contiguous(self, x: Array) -> bool:
        return bool(x.flags.c_contiguous)

    def contiguous(self, x: Array) -> Array:
        return np.asarray(x, order="C")

    def byte_strides(self, x: Array) -> Sequence[int]:
        return tuple(x.strides)

    def as_integers(self, x: Array) -> Array:
        return x.view(f"i{x.itemsize}")

    def copy(self, x: Array) -> Array:
        return np.array(x, order="C")

    def prepare_write(self, out: Array, what: str) -> None:
        if not out.flags.writeable:
            raise Error(f"{what} is read-only")
        super().prepare_write(out, what)

    def default_threads(self) -> int:
        return usable_cores()


_NOT_IN_MEMORY = (
    "has no values in memory: its storage was freed, or it is being traced or transformed, which "
    "the ops of mxcvt.torch allow"
)


def _is_in_memory(x: Array) -> bool:
    try:
        storage = x.untyped_storage()
        size = storage.nbytes() if storage.data_ptr() else 0
    except RuntimeError:
        return False
    reach = x.numel()
    if reach and not x.is_contiguous():
        reach = 1 + sum((n - 1) * stride for n, stride in zip(x.shape, x.stride(), strict=True))
    return not reach or bool((x.storage_offset() + reach) * x.itemsize <= size)


class _Torch(Backend):
    def __init__(self, torch: Any) -> None:
        known = {name: full for name, full in _DTYPE_NAMES.items() if hasattr(torch, full)}
        super().__init__({name: getattr(torch, full) for name, full in known.items()})
        self.torch, self.cpu = torch, torch.device("cpu")
        self.find = functools.partial(_native.find_in_torch, torch.Tensor)
        self.address_of_new = _native.address_of_new
        PLAIN_TYPES[torch.Tensor] = self
        self.is_traced = torch._C._is_tracing
        self.mark_written = torch.autograd.graph.increment_version

    def plain(self, x: Array, what: str) -> Array:
        torch, kind = self.torch, type(x)
        if kind is not torch.Tensor:
            if kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
                raise TypeError(
                    f"{what} is a {kind.__name__}, whose values are not in memory of its own: "
                    "pass a plain tensor, as to_local() gives, or see from_torchao()"
                )
            x = torch.Tensor.as_subclass(x, torch.Tensor)
        if not x.is_cpu:
            raise TypeError(f"{what} must be on the CPU, not {x.device}; call .cpu() first")
        if x.layout is not torch.strided or x.is_nested:
            raise TypeError(f"{what} must be a dense tensor, not a sparse or nested one")
        if self.is_traced() or not _is_in_memory(x):
            raise TypeError(f"{what} {_NOT_IN_MEMORY}")
        return x.detach() if x.requires_grad else x

    def allocator(self, shape: Sequence[int], type_name: str) -> Callable[[], Array]:
        # torch parses a tuple much sooner as a keyword.
        return functools.partial(
            self.torch.empty, size=shape, dtype=self.dtypes[type_name], device=self.cpu
        )

    def address(self, x: Array) -> int:
        try:
            return int(x.data_ptr())
        except RuntimeError:  # under torch.func.grad, even a new tensor has none
            raise TypeError(f"a tensor {_NOT_IN_MEMORY}") from None

    def is_plain(self, x: Array) -> bool:
        return not x.is_neg()

    def is_contiguous(self, x: Array) -> bool:
        return x.is_contiguous() and not x.is_neg()

    def contiguous(self, x: Array) -> Array:
        return x if self.is_contiguous(x) else x.resolve_neg().contiguous()

    def byte_strides(self, x: Array) -> Sequence[int]:
        return [stride * x.itemsize for stride in x.stride()]

    def as_integers(self, x: Array) -> Array:
        return x.view(getattr(self.torch, f"int{8 * x.itemsize}")).numpy()

    def copy(self, x: Array) -> Array:
        return x.clone(memory_format=self.torch.contiguous_format)

    def default_threads(self) -> int:
        return int(self.torch.get_num_threads())


NUMPY = _NumPy()
torch_backend = functools.cache(_Torch)

# The backends that have been used, by their own type of array.
PLAIN_TYPES: dict[type, Backend] = {np.ndarray: NUMPY}


def adopt(x: object, what: str = "x") -> tuple[Backend, Array]:
    """A plain array on x's memory. Only such a one's shape and address can be shown to C."""
    if isinstance(x, np.ndarray | np.generic):
        return NUMPY, np.asarray(x)
    torch = sys.modules.get("torch")
    if torch and issubclass(type(x), torch.Tensor):
        backend = torch_backend(torch)
        return backend, backend.plain(x, what)
    if hasattr(x, "__dlpack__"):
        return NUMPY, from_dlpack(x)
    raise TypeError(
        f"{what} must be a torch.Tensor or a numpy.ndarray, or have __dlpack__, "
        f"not {type(x).__name__}"
    )


def matrix_shape(shape: Sequence[int]) -> tuple[int, int]:
    return math.prod(shape[:-1]), shape[-1] if shape else 1
