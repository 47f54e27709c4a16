"""The GPU's packed-8 instructions: a power-of-two scale for each group of 8 elements."""

import math
from collections.abc import Sequence

from . import _format, _native
from . import _library as lib
from ._arrays import Array, Backend, DType, adopt
from ._checks import check_contents
from ._torch_hooks import untraced

_ELEMENTS = (*lib.FP8_TYPES, *lib.SUB_BYTE_TYPES, "int8")


def _storage(element: str, shape: tuple[int, ...]) -> _format.Storage:
    """Its scales are a byte for each group."""
    if len(shape) > 1 and shape[-1] % 8:
        raise lib.Error(f"rows must hold whole groups of 8, not {shape[-1]} elements")
    return _format.storage(f"mxfp8,element={element},block=8", shape)


def _for_each_group(
    backend: Backend, array: Array, types: Sequence[str], storage: _format.Storage, what: str
) -> Array:
    array = backend.adopt(array, what)
    type_name = backend.type_named(array.dtype, types, f"{what}.dtype")
    check_contents(backend, array, type_name, 4 * storage.scales_size, what)
    return backend.contiguous(array)


@untraced
def pk8_encode(
    x: Array,
    element: DType,
    scales: Array,
    *,
    random: Array | None = None,
    rounding: str = "nearest",
    overflow: str = "default",
    seed: int = 0,
    first_index: int = 0,
    isa: str = "auto",
    threads: int | None = None,
) -> Array:
    """The codes of `x` over its groups' scales. FP6 and FP4 are packed low first, as uint8.

    scales: an f32 for each group, of which only the exponent counts.
    random: a 32-bit word for each group, which rounds FP8 stochastically in place of `rounding`.
    """
    backend, x = adopt(x)
    wide = lib.TYPES[backend.type_named(x.dtype, lib.WIDE_TYPES, "x.dtype")]
    element = backend.type_named(element, _ELEMENTS, "element")
    storage, x = _storage(element, tuple(x.shape)), backend.contiguous(x)
    scales = _for_each_group(backend, scales, ["f32"], storage, "scales")
    if random is not None:
        random = _for_each_group(backend, random, ["u32", "i32"], storage, "random")
    options = lib.make_options(backend.threads(threads), isa, overflow, rounding, seed, first_index)
    data = backend.empty(storage.data_shape, storage.data_type)
    ends = backend.address(data), lib.TYPES[element], backend.address(x), wide
    words = backend.address(scales), None if random is None else backend.address(random)
    lib.check(_native.pk8_encode(*ends, math.prod(x.shape), *words, options))
    return data


@untraced
def pk8_decode(
    data: Array,
    element: DType,
    scale_words: Array,
    dtype: DType = "f32",
    *,
    scale_byte: int = 0,
    shape: Sequence[int] | None = None,
    overflow: str = "default",
    isa: str = "auto",
    threads: int | None = None,
) -> Array:
    """The values of the codes in `data`, times their groups' scales.

    scale_words: 32 bits for each group, whose byte `scale_byte` (0 is the lowest) is an E8M0 code.
    shape: of the result; by default, as many elements as `data` has room for.
    """
    backend, data = adopt(data, "data")
    element = backend.type_named(element, _ELEMENTS, "element")
    wide = backend.type_named(dtype, lib.WIDE_TYPES, "dtype")
    if shape is None:
        *leading, row_bytes = data.shape or (1,)
        shape = (*leading, row_bytes * 8 // _storage(element, (8,)).data_size)
    shape = tuple(map(int, shape))
    storage = _storage(element, shape)
    check_contents(backend, data, storage.data_type, storage.data_size, "data")
    data = backend.contiguous(data)
    words = _for_each_group(backend, scale_words, ["u32", "i32"], storage, "scale_words")
    if scale_byte not in range(4):
        raise lib.Error(f"scale_byte must be 0, 1, 2 or 3, not {scale_byte}")
    options = lib.make_options(backend.threads(threads), isa, overflow)
    out = backend.empty(shape, wide)
    ends = backend.address(out), lib.TYPES[wide], backend.address(data), lib.TYPES[element]
    lib.check(
        _native.pk8_decode(*ends, math.prod(shape), backend.address(words), scale_byte, options)
    )
    return out
