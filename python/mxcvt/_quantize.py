"""Quantizing with scales, and back."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from . import _format
from . import _library as lib
from ._arrays import Array, Backend, DType, backend_of
from ._statistics import Statistics, tables

Block = str | int | tuple[int | str, int | str]
_HELD_AS_BYTES = ("e8m0", "torch.float4_e2m1fn_x2")


@dataclass(eq=False, slots=True)
class Quantized:
    """A quantized tensor. Blocks run along its last axis, with the others folded into rows."""

    data: Array = field(repr=False)
    scales: Array = field(repr=False)
    tensor_scale: float  # NVFP4's second level, a multiplier; otherwise 1
    shape: tuple[int, ...]
    format: str  # its name, then whatever differs from that: "nvfp4,scale_layout=cublas"
    dtype: DType  # what it dequantizes to by default

    @property
    def nbytes(self) -> int:
        return int(self.data.nbytes + self.scales.nbytes)


def _stored(backend: Backend, array: Array, type_name: str, size: int, what: str) -> Array:
    """The array, or a contiguous copy, if it has the type or bytes, and the size."""
    if backend_of(array, what) is not backend:
        raise TypeError(f"{what} must be from the same library as the other arrays")
    found = backend.types.get(array.dtype) or str(array.dtype)
    if found not in (type_name, "bytes") and not (type_name == "bytes" and found in _HELD_AS_BYTES):
        raise TypeError(f"{what} must be {backend.dtypes[type_name]}, not {array.dtype}")
    if array.nbytes != size:
        raise lib.Error(
            f"{what} must hold {size} bytes for this format and shape, not {array.nbytes}"
        )
    return backend.contiguous(array)


def _reshaped(backend: Backend, array: Array, type_name: str, shape: Sequence[int]) -> Array:
    if array.nbytes == 0:
        return backend.empty(shape, type_name)
    return array.reshape(-1).view(backend.dtypes[type_name]).reshape(shape)


def _tensor(backend: Backend, storage: _format.Storage, data: Array, scales: Array) -> lib.Tensor:
    tensor = lib.Tensor.from_buffer_copy(storage.tensor)
    tensor.data, tensor.scales = backend.address(data), backend.address(scales)
    return tensor


def _check_reusable(backend: Backend, out: Quantized, format: str, shape: tuple[int, ...]) -> None:
    if not isinstance(out, Quantized) or (out.format, tuple(out.shape)) != (format, shape):
        raise lib.Error(
            f"out must be a Quantized of format {format} and shape {shape}, not {out!r}"
        )
    storage = _format.storage(format, shape)
    for what, array, array_shape, type_name in (
        ("out.data", out.data, storage.data_shape, storage.data_type),
        ("out.scales", out.scales, storage.scales_shape, storage.scales_type),
    ):
        backend.check_output(array, array_shape, backend.dtypes[type_name], what)
        if not backend.is_contiguous(array):
            raise lib.Error(f"{what} must be contiguous")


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
) -> Quantized:
    """Quantizes an f32, f16 or bf16 array to one of `FORMATS`, in blocks along its last axis.

    element, scale_type, block, packing, scale_layout: change that part of the format.
    scale_rule: floor (the default), ceil, rceil or even for MX formats; amax for the others;
        search for FP4; search_subnormal for NVFP4 whose tensor_scale must be 1; or given, to use
        `scales`, or the ones in `out`.
    amax: of a larger whole that shares the tensor-level scale. tensor_scale: NVFP4's own.
    calibration: for FP4 and FP6 weights, rounds for the least error in the layer's outputs.
    rounding: nearest, zero, or stochastic, which depends on `seed` and `first_index`.
    overflow: saturate, or nonfinite with given scales.
    """
    backend = backend_of(x)
    wide = backend.type_named(x.dtype, lib.WIDE_TYPES, "x.dtype")
    format = _format.parse(format, element, scale_type, block, packing, scale_layout)[0]
    shape = tuple(x.shape)
    storage = _format.storage(format, shape)
    threads = backend.threads() if threads is None else threads
    options = lib.make_options(threads, isa, overflow, rounding, seed, first_index)
    options.scale_rule = lib.SCALE_RULES[scale_rule]
    if amax is not None:
        options.amax = amax
    if tensor_scale is not None:
        options.tensor_scale = tensor_scale
        if options.tensor_scale == 0:  # which the library would take as unset
            raise lib.Error("tensor_scale must be positive and finite")

    if scales is not None:
        if scale_rule not in ("default", "given"):
            raise lib.Error(f"scales are given, so scale_rule cannot be {scale_rule}")
        options.scale_rule = lib.SCALE_RULES["given"]
        scales = _stored(backend, scales, storage.scales_type, storage.scales_size, "scales")
        scales = _reshaped(backend, scales, storage.scales_type, storage.scales_shape)
    elif scale_rule == "given" and out is None:
        raise lib.Error('scale_rule="given" needs scales, or an out that holds them')

    if out is None:
        data = backend.empty(storage.data_shape, storage.data_type)
        own_scales = backend.empty(storage.scales_shape, storage.scales_type)
        out = Quantized(data, own_scales, 1.0, shape, format, x.dtype)
    else:
        _check_reusable(backend, out, format, shape)
    tensor = _tensor(backend, storage, out.data, out.scales if scales is None else scales)
    tensor.tensor_scale = out.tensor_scale
    x, options.row_stride = backend.as_matrix(x)
    source = backend.address(x), lib.TYPES[wide]
    if calibration is None:
        lib.check(lib.quantize(tensor, *source, options))
    else:
        with tables(calibration, tensor) as handle:
            lib.check(lib.quantize_calibrated(tensor, *source, handle, options))
    if scales is not None:
        out.scales[...] = scales
    out.tensor_scale, out.dtype = tensor.tensor_scale, x.dtype
    return out


def dequantize(
    q: Quantized,
    dtype: DType | None = None,
    *,
    overflow: str = "default",
    isa: str = "auto",
    threads: int | None = None,
    out: Array | None = None,
) -> Array:
    """The values of `q` in its shape, and in `dtype`, or else `out`'s, or else the original.

    overflow: nonfinite (the default) or saturate, for what passes the dtype's largest value.
    """
    if not isinstance(q, Quantized):
        raise TypeError(f"q must be a Quantized, from quantize() or wrap(), not {type(q).__name__}")
    backend, shape = backend_of(q.data, "q.data"), tuple(q.shape)
    storage = _format.storage(q.format, shape)
    data = _stored(backend, q.data, storage.data_type, storage.data_size, "q.data")
    scales = _stored(backend, q.scales, storage.scales_type, storage.scales_size, "q.scales")
    tensor = _tensor(backend, storage, data, scales)
    tensor.tensor_scale = q.tensor_scale

    if dtype is None:
        dtype = getattr(out, "dtype", q.dtype)
    wide = backend.type_named(dtype, lib.WIDE_TYPES, "dtype")
    options = lib.make_options(backend.threads() if threads is None else threads, isa, overflow)
    if out is None:
        out = backend.empty(shape, wide)
    else:
        backend.check_output(out, shape, backend.dtypes[wide], "out")
        matrix, options.row_stride = backend.as_matrix(out)
        if matrix is not out:
            raise lib.Error("out must be contiguous, or have evenly spaced contiguous rows")
    lib.check(lib.dequantize(backend.address(out), lib.TYPES[wide], tensor, options))
    return out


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
    """Takes existing bytes as a quantized tensor of that shape, without a copy if contiguous."""
    data, scales = (
        np.frombuffer(part, np.uint8) if isinstance(part, bytes | bytearray | memoryview) else part
        for part in (data, scales)
    )
    backend, shape = backend_of(data, "data"), tuple(map(int, shape))
    format = _format.parse(format, element, scale_type, block, packing, scale_layout)[0]
    storage = _format.storage(format, shape)
    if scales is None:
        scales = backend.empty((0,), "bytes")
    data = _stored(backend, data, storage.data_type, storage.data_size, "data")
    scales = _stored(backend, scales, storage.scales_type, storage.scales_size, "scales")
    return Quantized(
        _reshaped(backend, data, storage.data_type, storage.data_shape),
        _reshaped(backend, scales, storage.scales_type, storage.scales_shape),
        float(tensor_scale),
        shape,
        format,
        backend.dtypes[backend.type_named(dtype, lib.WIDE_TYPES, "dtype")],
    )
