"""Quantizing with scales, and back."""

import math
from typing import Any

from . import _format, _native, _usual
from . import _library as lib
from ._arrays import Array, DType, adopt
from ._bound import Bound, allocate, reshaped
from ._checks import check_scales_shape, checked
from ._indexing import quantize_rows
from ._repack import repack
from ._rows import Key, select
from ._statistics import Statistics, tables
from ._tensor import Block, Quantized
from ._torch_hooks import untraced


def _quantize_each_matrix(
    x: Array, format: str, out: Quantized | None, **options: Any
) -> Quantized:
    """For a stack whose matrices end in short blocks. Each row gets a copy of its block's scale."""
    backend, fields = adopt(x)[0], _format.parse(format)[1]
    *leading, rows, cols = x.shape
    whole = math.ceil(rows / fields.block_rows) * fields.block_rows
    padded = backend.empty((*leading, whole, cols), backend.types[x.dtype])
    padded[..., :rows, :], padded[..., rows:, :] = x, 0
    q = repack(quantize(padded, format, **options)[..., :rows, :])
    if out is None:
        return q
    if not isinstance(out, Quantized) or (out.format, tuple(out.shape)) != (q.format, q.shape):
        raise lib.Error(
            f"out must be a Quantized of format {q.format} and shape {q.shape}, not {out!r}"
        )
    Bound.to_write(out, whole=True)
    out.tensor_scale, out.dtype = q.tensor_scale, q.dtype
    out[...] = q
    return out


@untraced
@_usual.before_quantize
def quantize(
    x: Array,
    format: str,
    *,
    element: str | None = None,
    scale_type: str | None = None,
    block: Block | None = None,
    packing: str | None = None,
    scale_layout: str | None = None,
    scale_rule: str = "default",
    scales: Array | None = None,
    amax: float | None = None,
    tensor_scale: float | None = None,
    calibration: Statistics | None = None,
    rounding: str = "nearest",
    overflow: str = "default",
    seed: int = 0,
    first_index: int = 0,
    isa: str = "auto",
    threads: int | None = None,
    out: Quantized | None = None,
    rows: Key = None,
) -> Quantized:
    """Quantizes an f64, f32, f16 or bf16 array to one of `FORMATS`, in blocks along its last axis.

    element, scale_type, block, packing, scale_layout: change that part of the format.
    scale_rule: floor (the default), ceil, rceil or even for MX formats; amax for the others;
        search for FP4; search_subnormal for NVFP4 whose tensor_scale must be 1; or given, to use
        `scales`, or the ones in `out`.
    amax: of a larger whole that shares the tensor-level scale. tensor_scale: NVFP4's own.
    calibration: for FP4 and FP6 weights, rounds for the least error in the layer's outputs.
    rounding: nearest, zero, or stochastic, which depends on `seed` and `first_index`.
    overflow: saturate, or nonfinite with given scales.
    rows: writes just `out[rows]`, under the scale that `out` has for the whole tensor, if any.
    """
    backend, x = adopt(x)
    wide = backend.type_named(x.dtype, lib.SOURCE_TYPES, "x.dtype")
    format, fields = _format.parse(format, element, scale_type, block, packing, scale_layout)
    shape = tuple(x.shape)
    if rows is None and _format.straddles(fields, shape):
        return _quantize_each_matrix(
            x, format, out, scale_rule=scale_rule, scales=scales, amax=amax,
            tensor_scale=tensor_scale, calibration=calibration, rounding=rounding,
            overflow=overflow, seed=seed, first_index=first_index, isa=isa, threads=threads,
        )  # fmt: skip
    options = lib.make_options(
        backend.threads(threads),
        isa,
        overflow,
        rounding,
        seed,
        first_index,
        scale_rule,
        amax,
        tensor_scale,
    )
    if rows is not None and (out is None or scales is not None or calibration is not None):
        raise lib.Error("rows needs an out, and takes neither scales nor calibration")

    if scales is not None:
        storage = _format.storage(format, shape)
        if scale_rule not in ("default", "given"):
            raise lib.Error(f"scales are given, so scale_rule cannot be {scale_rule}")
        if storage.has_tensor_scale and amax is not None and tensor_scale is None:
            raise lib.Error("with given scales, pass the tensor_scale that they go with, not amax")
        options.scale_rule = lib.SCALE_RULES["given"]
        scales = checked(backend, scales, storage.scales_type, storage.scales_size, "scales")
        check_scales_shape(backend, scales, format, shape)
        scales = backend.contiguous(scales)
    elif scale_rule == "given" and out is None:
        raise lib.Error('scale_rule="given" needs scales, or an out that holds them')

    if out is not None and (
        not isinstance(out, Quantized)
        or out.format != format
        or (rows is None and tuple(out.shape) != shape)
    ):
        raise lib.Error(
            f"out must be a Quantized of format {format} and shape {shape}, not {out!r}"
        )
    if out is not None and rows is not None:
        quantize_rows(out, rows, backend, x, options)
        return out

    x, options.row_stride = backend.as_matrix(x)
    target = None
    if out is None:
        data, new_scales, tensor = allocate(backend, format, shape)
        out = Quantized(data, new_scales, 1.0, shape, format, x.dtype)
    else:
        target = Bound.to_write(out, whole=True)
        target.require(backend)
        tensor = target.tensor()
    if scales is not None:
        tensor.scales = backend.address(scales)

    source = backend.address(x), lib.TYPES[wide]
    if calibration is None:
        lib.check(_native.quantize(tensor, *source, options))
    else:
        with tables(calibration, tensor) as handle:
            lib.check(_native.quantize_calibrated(tensor, *source, handle, options))

    if target:
        target.write_back()
    if scales is not None:
        own = target.arrays[1] if target else out.scales
        own[...] = reshaped(backend, scales, backend.types[own.dtype], own.shape)
    out.tensor_scale, out.dtype = tensor.tensor_scale, x.dtype
    return out


@untraced
@_usual.before_dequantize
def dequantize(
    q: Quantized,
    dtype: DType | None = None,
    *,
    overflow: str = "default",
    isa: str = "auto",
    threads: int | None = None,
    out: Array | None = None,
    rows: Key = None,
) -> Array:
    """The values of `q` in its shape, and in `dtype`, or else `out`'s, or else the original.

    overflow: nonfinite (the default) or saturate, for what passes the dtype's largest value.
    rows: decodes just `q[rows]`, without making it.
    """
    source = Bound(q)
    backend = source.backend
    picked = None if rows is None else select(backend, source.shape, rows)
    shape = picked.shape if picked else source.shape
    if dtype is None:
        dtype = q.dtype if out is None else adopt(out, "out")[1].dtype
    wide = backend.type_named(dtype, lib.SOURCE_TYPES, "dtype")
    if out is None:
        out = target = backend.empty(shape, wide)
    else:
        target = backend.adopt_output(out, shape, backend.dtypes[wide])
    if wide == "f64":  # which the library does not write
        target[...] = dequantize(q, "f32", overflow=overflow, isa=isa, threads=threads, rows=rows)
        return out

    options = lib.make_options(backend.threads(threads), isa, overflow)
    matrix, options.row_stride = backend.as_matrix(target)
    if matrix is not target:
        raise lib.Error("out must be contiguous, or have evenly spaced contiguous rows")
    output = backend.address(target), lib.TYPES[wide]
    lib.check(_native.dequantize_rows(*output, *source.rows(picked), options))
    return out
