"""The usual calls, on whole contiguous arrays, in a few microseconds.

All that follows from a call's format, dtype and shape is worked out once, and kept in a closure.
That returns None for anything unusual, a mistake included. The general function then does the
work, or names the fault. The code here repeats itself, because each call of a Python function
would add a twentieth to the time.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

from . import _format, _native
from . import _library as lib
from ._arrays import PLAIN_TYPES, Array, Backend, DType
from ._native import Options
from ._tensor import Quantized

General = TypeVar("General", bound=Callable[..., Any])
Shape = tuple[int, ...]
Run = Callable[[Any, Any, Options], Any]  # from the input, `out` and the options

# From so many elements on, threads may pay, and the general function's own time is slight.
_LARGE = 1 << 22
_DEFAULTS = lib.make_options()
_DECODING = frozenset(("overflow", "isa", "threads"))
_CASTING = _DECODING | {"rounding", "seed", "first_index"}
_ENCODING = _CASTING | {"scale_rule", "amax", "tensor_scale"}


def _decline(*arguments: object) -> None:
    return None


@functools.lru_cache(maxsize=1024)
def _quantizer(backend: Backend, format: str, dtype: DType, given: Shape | None) -> Run:
    wide = backend.codes.get(dtype, 0)
    if given is None or wide not in lib.SOURCE_CODES or not 0 < math.prod(given) < _LARGE:
        return _decline
    shape, (format, fields) = tuple(given), _format.parse(format)
    if _format.straddles(fields, shape):
        return _decline
    s = _format.storage(format, shape)
    on, has_tensor_scale = s.tensor.on, s.has_tensor_scale
    source, data, scales = (
        backend.finder(dtype, math.prod(shape) * dtype.itemsize),
        backend.finder(backend.dtypes[s.data_type], s.data_size, to_write=True),
        backend.finder(backend.dtypes[s.scales_type], s.scales_size, to_write=True),
    )
    new_data = backend.allocator(s.data_shape, s.data_type)
    new_scales = backend.allocator(s.scales_shape, s.scales_type)
    address = backend.address_of_new

    def run(x: Array, out: Any, options: Options) -> Any:
        src = source(x)
        if not src:
            return None
        if out is None:
            own_data, own_scales = new_data(), new_scales()
            tensor = on(address(own_data), address(own_scales))
            if _native.quantize(tensor, src, wide, options):
                return None
            return Quantized(own_data, own_scales, tensor.tensor_scale, shape, format, dtype)

        # A part of another tensor has a subclass of tuple as its shape.
        is_alike = type(out) is Quantized and type(out.shape) is tuple and out.shape == shape
        if not is_alike or out.format != format or not (has_tensor_scale or out.tensor_scale == 1):
            return None
        tensor = on(data(out.data), scales(out.scales))
        if _native.quantize(tensor, src, wide, options):  # which refuses an address of 0
            return None
        out.tensor_scale, out.dtype = tensor.tensor_scale, dtype
        return out

    return run if s.scales_size else _decline


@functools.lru_cache(maxsize=1024)
def _dequantizer(backend: Backend, format: str, dtype: DType, shape: Shape) -> Run:
    dtype = backend.dtypes_by_name.get(dtype, dtype)
    wide = backend.codes.get(dtype, 0)
    if wide not in lib.WIDE_CODES or not 0 < math.prod(shape) < _LARGE:
        return _decline
    s = _format.storage(format, shape)
    on, has_tensor_scale = s.tensor.on, s.has_tensor_scale
    data, scales, output = (
        backend.finder(backend.dtypes[s.data_type], s.data_size),
        backend.finder(backend.dtypes[s.scales_type], s.scales_size),
        backend.finder(dtype, math.prod(shape) * dtype.itemsize, shape, to_write=True),
    )
    new = backend.allocator(shape, backend.types[dtype])
    address = backend.address_of_new

    def run(q: Quantized, out: Any, options: Options) -> Any:
        if not (has_tensor_scale or q.tensor_scale == 1):
            return None
        tensor = on(data(q.data), scales(q.scales))
        if has_tensor_scale:
            tensor.tensor_scale = q.tensor_scale
        y = new() if out is None else out
        dst = address(y) if out is None else output(y)
        return None if _native.dequantize_rows(dst, wide, tensor, None, options) else y

    return run if s.scales_size else _decline


@functools.lru_cache(maxsize=1024)
def _converter(backend: Backend, to: DType, dtype: DType, shape: Shape | None) -> Run:
    to = backend.dtypes_by_name.get(to, to)
    written, read = backend.codes.get(to), backend.codes.get(dtype)
    if shape is None or not written or not read or not 0 < (count := math.prod(shape)) < _LARGE:
        return _decline
    source = backend.finder(dtype, count * dtype.itemsize)
    output = backend.finder(to, count * to.itemsize, shape, to_write=True)
    new = backend.allocator(tuple(shape), backend.types[to])
    address = backend.address_of_new

    def run(x: Array, out: Any, options: Options) -> Any:
        src = source(x)
        if not src:
            return None
        y = new() if out is None else out
        dst = address(y) if out is None else output(y)
        return None if _native.convert(dst, written, src, read, count, options) else y

    return run


# Each decorator tries the usual call before the general function.


def before_quantize(general: General) -> General:
    @functools.wraps(general)
    def quantize(x: Array, format: str, *, out: Any = None, **others: Any) -> Any:
        backend = PLAIN_TYPES.get(type(x))
        is_usual = not others or (
            others.keys() <= _ENCODING and others.get("scale_rule") != "given"
        )
        if backend and is_usual and type(format) is str and not backend.is_traced():
            options = lib.make_options(**others) if others else _DEFAULTS
            if q := _quantizer(backend, format, x.dtype, _native.shape_of(x))(x, out, options):
                return q
        return general(x, format, out=out, **others)

    return cast("General", quantize)


def before_dequantize(general: General) -> General:
    @functools.wraps(general)
    def dequantize(q: Any, dtype: DType = None, *, out: Any = None, **others: Any) -> Any:
        backend = type(q) is Quantized and PLAIN_TYPES.get(type(q.data))
        is_usual = (
            backend and (not others or others.keys() <= _DECODING) and not backend.is_traced()
        )
        if is_usual and type(q.format) is str and isinstance(q.shape, tuple):
            options = lib.make_options(**others) if others else _DEFAULTS
            own = q.dtype if out is None else getattr(out, "dtype", None)
            run = _dequantizer(backend, q.format, own if dtype is None else dtype, q.shape)
            if (y := run(q, out, options)) is not None:
                return y
        return general(q, dtype, out=out, **others)

    return cast("General", dequantize)


def before_convert(general: General) -> General:
    @functools.wraps(general)
    def convert(x: Array, dtype: DType, *, out: Any = None, **others: Any) -> Any:
        backend = PLAIN_TYPES.get(type(x))
        if backend and (not others or others.keys() <= _CASTING) and not backend.is_traced():
            options = lib.make_options(**others) if others else _DEFAULTS
            if (
                y := _converter(backend, dtype, x.dtype, _native.shape_of(x))(x, out, options)
            ) is not None:
                return y
        return general(x, dtype, out=out, **others)

    return cast("General", convert)
