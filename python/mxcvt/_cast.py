"""Conversions without scales."""

import ctypes
import math
from collections.abc import Iterator

from . import _library as lib
from ._arrays import Array, Backend, DType, backend_of, matrix_shape
from ._quantize import dequantize, quantize, wrap

_WRITABLE = tuple(name for name in lib.TYPES if name not in ("none", "int8", "e8m0"))
_READABLE = (*_WRITABLE, "e8m0")
_LONG_ROW = 4096  # below this, copying costs less than a call for each row


def _runs(backend: Backend, x: Array) -> Iterator[tuple[int, int, int]]:
    """The first index, the address and the length of each contiguous run."""
    rows, cols = matrix_shape(x.shape)
    x, stride = backend.as_matrix(x) if cols >= _LONG_ROW else (backend.contiguous(x), 0)
    if not stride:
        rows, cols = 1, rows * cols
    for row in range(rows):
        yield row * cols, backend.address(x) + row * stride * x.itemsize, cols


def _unscaled(element: str) -> str:
    return f"mxfp4,element={element},scale_type=none,packing=bytes"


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
    """Casts between any two float types, keeping the shape.

    dtype: a dtype, or f32, f16, bf16, e4m3, e5m2, e4m3fnuz, e5m2fnuz, e2m3, e3m2 or e2m1.
        FP6 and FP4 take a byte for each value, which in torch is uint8.
    source: the type whose codes a uint8 `x` holds; e8m0 can be read too.
    rounding: nearest, zero, or stochastic, which depends on `seed` and `first_index`.
    overflow: saturate (the default into FP8) or nonfinite (the default into wide types).
    """
    backend, shape = backend_of(x), tuple(x.shape)
    to = backend.type_named(dtype, _WRITABLE, "dtype")
    if source is not None:
        backend.type_named(x.dtype, ["bytes"], "with source, x.dtype")
        source = backend.type_named(source, _READABLE[len(lib.WIDE_TYPES) :], "source")
    else:
        source = backend.type_named(x.dtype, _READABLE, "without source, x.dtype")
    threads = backend.threads() if threads is None else threads
    options = lib.make_options(threads, isa, overflow, rounding, seed, first_index)
    if out is None:
        out = backend.empty(shape, to)
    else:
        backend.check_output(out, shape, backend.dtypes[to], "out")
        if not backend.is_contiguous(out):
            raise lib.Error("out must be contiguous")

    # mxcvt_convert packs FP6 and FP4, so those go through a format that does not.
    if source in lib.SUB_BYTE_TYPES:
        codes = wrap(x, None, _unscaled(source), shape)
        if to in lib.WIDE_TYPES:
            return dequantize(codes, isa=isa, threads=threads, out=out)
        x, source = dequantize(codes, "bf16", isa=isa, threads=threads), "bf16"  # exactly
    if to in lib.SUB_BYTE_TYPES:
        if source not in lib.WIDE_TYPES:
            x = convert(x, "f32", source=None if x.dtype != backend.dtypes["bytes"] else source)
        codes = wrap(out, None, _unscaled(to), shape)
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

    for index, address, count in _runs(backend, x):
        options.first_index = first_index + index
        target = backend.address(out) + index * out.itemsize
        lib.check(lib.convert(target, lib.TYPES[to], address, lib.TYPES[source], count, options))
    return out


def amax(x: Array, *, isa: str = "auto", threads: int | None = None) -> float:
    """The largest magnitude in an f32, f16 or bf16 array: NaN if it holds one, 0 if it is empty."""
    backend = backend_of(x)
    wide = lib.TYPES[backend.type_named(x.dtype, lib.WIDE_TYPES, "x.dtype")]
    options = lib.make_options(backend.threads() if threads is None else threads, isa)
    largest, found = 0.0, ctypes.c_float()
    for _, address, count in _runs(backend, x):
        lib.check(lib.amax(found, address, wide, count, options))
        if math.isnan(found.value) or found.value > largest:
            largest = found.value
    return largest
