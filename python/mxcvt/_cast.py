"""Conversions without scales."""

import math

from . import _format, _native, _usual
from . import _library as lib
from ._arrays import Array, Backend, DType, adopt, matrix_shape
from ._quantize import dequantize, quantize
from ._tensor import Quantized, on_arrays
from ._torch_hooks import untraced

_WRITABLE = (*lib.WIDE_TYPES, *lib.FP8_TYPES, *lib.SUB_BYTE_TYPES)
_CODES = (*lib.FP8_TYPES, *lib.SUB_BYTE_TYPES, "e8m0")
_LONG_ROW = 4096  # below this, copying costs less than a call for each row


def _in_runs(backend: Backend, x: Array) -> tuple[Array, list[tuple[int, int, int]]]:
    """The array or a copy, and the first index, address and length of each contiguous run in it."""
    rows, cols = matrix_shape(x.shape)
    x, stride = backend.as_matrix(x) if cols >= _LONG_ROW else (backend.contiguous(x), 0)
    if not stride:
        rows, cols = 1, rows * cols
    start, pitch = backend.address(x), stride * x.itemsize
    return x, [(row * cols, start + row * pitch, cols) for row in range(rows)]


def _as_codes(backend: Backend, x: Array, element: str) -> Quantized:
    format = _format.parse(f"mxfp4,element={element},scale_type=none,packing=bytes")[0]
    return on_arrays(backend, x, backend.empty((0,), "bytes"), format, tuple(x.shape))


@untraced
@_usual.before_convert
def convert(
    x: Array,
    dtype: DType,
    *,
    source: str | None = None,
    rounding: str = "nearest",
    overflow: str = "default",
    seed: int = 0,
    first_index: int = 0,
    isa: str = "auto",
    threads: int | None = None,
    out: Array | None = None,
) -> Array:
    """Casts between any two float types, keeping the shape. f64 can be read, and is rounded once.

    dtype: a dtype, or f32, f16, bf16, e4m3, e5m2, e4m3fnuz, e5m2fnuz, e2m3, e3m2 or e2m1.
        FP6 and FP4 take a byte for each value, which in torch is uint8.
    source: the type whose codes a uint8 `x` holds; e8m0 can be read too.
    rounding: nearest, zero, or stochastic, which depends on `seed` and `first_index`.
    overflow: saturate (the default into FP8) or nonfinite (the default into wide types).
    """
    backend, x = adopt(x)
    shape = tuple(x.shape)
    to = backend.type_named(dtype, _WRITABLE, "dtype")
    if source is not None:
        backend.type_named(x.dtype, ["bytes"], "with source, x.dtype")
        source = backend.type_named(source, _CODES, "source")
    else:
        source = backend.type_named(
            x.dtype, (*lib.SOURCE_TYPES, *_CODES), "without source, x.dtype"
        )
    threads = backend.threads(threads)
    options = lib.make_options(threads, isa, overflow, rounding, seed, first_index)
    if out is None:
        out = target = backend.empty(shape, to)
    else:
        target = backend.adopt_output(out, shape, backend.dtypes[to])
        if not backend.is_contiguous(target):
            raise lib.Error("out must be contiguous")

    # mxcvt_convert packs FP6 and FP4, so those go through a format that does not.
    if source in lib.SUB_BYTE_TYPES:
        codes = _as_codes(backend, x, source)
        if to in lib.WIDE_TYPES:
            return dequantize(codes, isa=isa, threads=threads, out=out)
        x, source = dequantize(codes, "bf16", isa=isa, threads=threads), "bf16"  # exactly
    if to in lib.SUB_BYTE_TYPES:
        if source not in lib.SOURCE_TYPES:
            x = convert(x, "f32", source=None if x.dtype != backend.dtypes["bytes"] else source)
        codes = _as_codes(backend, target, to)
        quantize(
            x,
            codes.format,
            rounding=rounding,
            seed=seed,
            first_index=first_index,
            isa=isa,
            threads=threads,
            out=codes,
        )
        return out

    x, runs = _in_runs(backend, x)
    start = backend.address(target)
    # The library sees one run at a time, and so cannot tell that another has been overwritten.
    if any(
        start - count * x.itemsize < at < start + target.nbytes for _, at, count in runs if count
    ):
        raise lib.Error("out overlaps x")
    for index, address, count in runs:
        options.first_index = first_index + index
        output = start + index * target.itemsize, lib.TYPES[to]
        lib.check(_native.convert(*output, address, lib.TYPES[source], count, options))
    return out


@untraced
def amax(x: Array, *, isa: str = "auto", threads: int | None = None) -> float:
    """The largest magnitude in an array of floats: NaN if it holds one, 0 if it is empty."""
    backend, x = adopt(x)
    wide = lib.TYPES[backend.type_named(x.dtype, lib.SOURCE_TYPES, "x.dtype")]
    options = lib.make_options(backend.threads(threads), isa)
    largest = 0.0
    x, runs = _in_runs(backend, x)
    for _, address, count in runs:
        status, found = _native.amax(address, wide, count, options)
        lib.check(status)
        if math.isnan(found) or found > largest:
            largest = found
    return largest
