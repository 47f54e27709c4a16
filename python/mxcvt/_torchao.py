"""To and from torchao's MXTensor, NVFP4Tensor and Float8Tensor."""

import math
from typing import Any

from . import _format, _native
from . import _library as lib
from ._arrays import adopt, torch_backend
from ._bound import Bound
from ._checks import check_contents
from ._dlpack import to_dlpack
from ._repack import repack
from ._tensor import Quantized, on_arrays, wrap
from ._torch_hooks import untraced

# Each MX element that torchao has: our format for its bytes, and its name there.
_MX = {
    "e4m3": ("mxfp8", "float8_e4m3fn"),
    "e5m2": ("mxfp8_e5m2", "float8_e5m2"),
    "e2m3": ("mxfp6,packing=bytes", "fp6_e2m3"),
    "e3m2": ("mxfp6_e3m2,packing=bytes", "fp6_e3m2"),
    "e2m1": ("mxfp4", "float4_e2m1fn_x2"),
}
_MX_FORMATS = {name: format for format, name in _MX.values()}


def _float8_format(t: Any) -> str:
    if t.scale.numel() == 1:
        return "fp8_tensor"
    *leading, rows, cols = (n // m for n, m in zip(t.shape, t.scale.shape, strict=True))
    if math.prod(leading) != 1:
        raise lib.Error("this Float8Tensor's blocks span more than its last two axes")
    return "fp8_channel" if (rows, cols) == (1, t.shape[-1]) else f"fp8_block,block={rows}x{cols}"


def _from_float8(t: Any) -> Quantized:
    """Its arrays may be transposed, which wrap() could not tell from a mistake."""
    (backend, data), scales = adopt(t.qdata, "qdata"), adopt(t.scale, "scale")[1]
    format = _format.parse(_float8_format(t), _element(t))[0]
    storage = _format.storage(format, tuple(t.shape))
    check_contents(backend, scales, storage.scales_type, storage.scales_size, "scale")
    q = on_arrays(backend, data, scales, format, tuple(t.shape))
    q.dtype = backend.dtypes[backend.type_named(t.dtype, lib.SOURCE_TYPES, "dtype")]
    return q


def _element(t: Any) -> str:
    backend, data = adopt(t.qdata, "qdata")
    return backend.type_named(data.dtype, lib.FP8_TYPES, "qdata.dtype")


@untraced
def from_torchao(t: Any) -> Quantized:
    """An MXTensor, NVFP4Tensor or Float8Tensor, on the same memory.

    Its settings for activations and kernels are left behind.
    """
    from torchao.prototype.mx_formats.mx_tensor import MXTensor
    from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor
    from torchao.quantization import Float8Tensor

    if isinstance(t, Float8Tensor):
        return _from_float8(t)
    tensor_scale = 1.0
    if isinstance(t, MXTensor):
        format = _MX_FORMATS[str(t.elem_dtype).removeprefix("torch.")]
    elif isinstance(t, NVFP4Tensor):
        format, whole = "nvfp4", t.per_tensor_scale
        if whole is not None and whole.numel() != 1:
            raise lib.Error("this NVFP4Tensor has a tensor scale for each expert: take t[i]")
        tensor_scale = 1.0 if whole is None else float(whole)
    else:
        raise TypeError(
            f"t must be an MXTensor, NVFP4Tensor or Float8Tensor, not {type(t).__name__}"
        )
    if t.ndim > 1 and t.qdata.stride(-2) < t.qdata.stride(-1):
        raise lib.Error("this tensor is transposed, so its blocks run down columns: take t.t()")
    *leading, row_bytes = t.qdata.shape
    return wrap(
        t.qdata,
        t.scale,
        format,
        (*leading, row_bytes * (2 if format.endswith("fp4") else 1)),
        tensor_scale=tensor_scale,
        dtype=t.dtype,
        block=t.block_size,
        scale_layout="cublas" if t.is_swizzled_scales else "row_major",
    )


def _arrays(q: Quantized) -> tuple[Any, Any]:
    """Contiguous, in torch, and as quantize() shapes them."""
    import torch.utils.dlpack

    source = Bound(q)
    data, scales = (
        x if isinstance(x, torch.Tensor) else torch.utils.dlpack.from_dlpack(to_dlpack(x))
        for x in map(source.backend.contiguous, source.arrays)
    )
    q = on_arrays(torch_backend(torch), data, scales, q.format, source.shape)
    return q.data, q.scales


def _to_float8(q: Quantized, fields: _native.Format, dtype: Any, settings: dict[str, Any]) -> Any:
    from torchao.quantization import Float8Tensor

    block = list(q.shape)
    if fields.block_rows != lib.WHOLE_AXIS:
        cols = q.shape[-1] if fields.block_cols == lib.WHOLE_AXIS else fields.block_cols
        block = [*[1] * (len(block) - 2), fields.block_rows, cols]
    _require_whole_blocks(q, block)
    data, scales = _arrays(q)
    grid = [n // side for n, side in zip(q.shape, block, strict=True)]
    return Float8Tensor(data, scales.float().reshape(grid), block, dtype=dtype, **settings)


def _require_whole_blocks(q: Quantized, block: list[int]) -> None:
    if any(n % side for n, side in zip(q.shape[::-1], block[::-1], strict=False)):
        raise lib.Error(f"torchao needs whole blocks, and {block} does not divide {q.shape}")


@untraced
def to_torchao(q: Quantized, **settings: Any) -> Any:
    """The MXTensor, NVFP4Tensor or Float8Tensor with these values.

    It shares q's memory, unless torchao lacks its packing, its scale layout or its taller blocks.
    `settings` go to its constructor: an MXTensor needs act_quant_kwargs to serve as a weight.
    """
    import torch
    from torchao.prototype.mx_formats.mx_tensor import MXTensor
    from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor
    from torchao.quantization.quantize_.common import KernelPreference

    shape, fields = Bound(q).shape, _format.parse(q.format)[1]
    element, scale = lib.TYPES.names[fields.element], lib.TYPES.names[fields.scale]
    backend = torch_backend(torch)
    dtype = backend.dtypes[backend.type_named(q.dtype, lib.SOURCE_TYPES, "q.dtype")]
    if len(shape) < 2 or 0 in shape:
        raise lib.Error(f"torchao needs a matrix or a stack of them, not the shape {shape}")
    if scale in lib.WIDE_TYPES:
        return _to_float8(q, fields, dtype, settings)
    if scale == "none" or element not in _MX or fields.block_cols == 1:
        raise lib.Error(f"torchao has no tensor like {q.format}")
    _require_whole_blocks(q, [fields.block_cols])

    # It swizzles a stack as one matrix, but shapes the result by matrix.
    is_cublas = fields.scale_layout == lib.SCALE_LAYOUTS["cublas"]
    swizzled = is_cublas and (len(shape) == 2 or shape[-2] % 128 == 0)
    packing = "bytes" if element in ("e2m3", "e3m2") else "low_first"
    layout, block = "cublas" if swizzled else "row_major", fields.block_cols
    if _format.parse(q.format, None, None, block, packing, layout)[0] != q.format:
        q = repack(q, packing=packing, scale_layout=layout, block=block)
    data, scales = _arrays(q)
    if swizzled:
        scales = scales.view(*shape[:-2], -1, 4 * scales.shape[-1])

    if scale == "e4m3":
        whole = torch.tensor(q.tensor_scale, dtype=torch.float32, device=data.device)
        return NVFP4Tensor(
            data, scales, block, dtype, whole, is_swizzled_scales=swizzled, **settings
        )
    name = _MX[element][1]
    settings = {"kernel_preference": KernelPreference.EMULATED, "act_quant_kwargs": None} | settings
    scales, theirs = scales.view(torch.float8_e8m0fnu), getattr(torch, name, name)
    return MXTensor(data, scales, theirs, block, dtype, is_swizzled_scales=swizzled, **settings)
