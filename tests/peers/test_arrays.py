"""Byte for byte against other libraries. docs/numerics.md explains where they differ."""

import comfy_kitchen
import gguf
import ml_dtypes
import numpy as np
import pytest
import torch
from samples import assert_same_bits, bits, weights, wide_ranging
from torchao.prototype.mx_formats.config import ScaleCalculationMode
from torchao.prototype.mx_formats.mx_tensor import to_dtype, to_mx
from torchao.prototype.mx_formats.nvfp4_tensor import nvfp4_quantize, per_tensor_amax_to_scale
from torchao.prototype.mx_formats.utils import to_blocked

import mxcvt

FP8 = ["float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz"]
NARROW = [*FP8, "float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn"]


@pytest.fixture(scope="module")
def floats():
    """Every bf16 and f16, and the f32 values next to each; no NaN."""
    codes = np.arange(1 << 16, dtype=np.uint16)
    exact = np.concatenate(
        [codes.view(kind).astype(np.float32) for kind in (ml_dtypes.bfloat16, np.float16)]
    )
    near = np.concatenate([exact.view(np.int32) + step for step in (-1, 0, 1, 0x8000)]).view(
        np.float32
    )
    return near[~np.isnan(near)]


@pytest.mark.parametrize("name", [*NARROW, "bfloat16"])
def test_ml_dtypes_casts(floats, name):
    kind = getattr(ml_dtypes, name)
    with np.errstate(all="ignore"):
        expected = floats.astype(kind)
    actual = mxcvt.convert(floats, kind, overflow="nonfinite")
    assert actual.dtype == expected.dtype
    assert_same_bits(actual, expected)


@pytest.mark.parametrize("name", [*NARROW, "float8_e8m0fnu"])
def test_ml_dtypes_values(name):
    kind = getattr(ml_dtypes, name)
    codes = np.arange(1 << ml_dtypes.finfo(kind).bits).astype(np.uint8).view(kind)
    np.testing.assert_array_equal(mxcvt.convert(codes, np.float32), codes.astype(np.float32))


@pytest.mark.parametrize("name", [*FP8, "float16", "bfloat16"])
def test_torch_casts(floats, name):
    x, dtype = torch.from_numpy(floats), getattr(torch, name)
    overflow = "saturate" if dtype == torch.float8_e4m3fn else "nonfinite"
    assert_same_bits(mxcvt.convert(x, dtype, overflow=overflow), x.to(dtype))


MX_ELEMENTS = {
    "mxfp8": torch.float8_e4m3fn,
    "mxfp8_e5m2": torch.float8_e5m2,
    "mxfp6,packing=bytes": "fp6_e2m3",
    "mxfp6_e3m2,packing=bytes": "fp6_e3m2",
    "mxfp4": torch.float4_e2m1fn_x2,
}


@pytest.mark.parametrize("format", MX_ELEMENTS)
@pytest.mark.parametrize("rule", ["floor", "ceil", "rceil", "even"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_torchao_to_mx(format, rule, dtype):
    x = wide_ranging(512, 256, dtype)
    x[3] = 0
    scales, data = to_mx(x, MX_ELEMENTS[format], 32, ScaleCalculationMode(rule))
    q = mxcvt.quantize(x, format, scale_rule=rule)
    assert_same_bits(q.scales, scales)
    assert_same_bits(q.data, data)
    assert torch.equal(mxcvt.dequantize(q), to_dtype(data, scales, MX_ELEMENTS[format], 32, dtype))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_torchao_nvfp4(dtype):
    x = weights(512, 512, dtype=dtype) * 2.0 ** torch.linspace(-16, 0, 512, dtype=dtype).unsqueeze(
        1
    )
    tensor_scale = per_tensor_amax_to_scale(x.abs().max())
    scales, data = nvfp4_quantize(x, 16, tensor_scale)
    q = mxcvt.quantize(x, "nvfp4")
    assert q.tensor_scale == tensor_scale
    assert_same_bits(q.scales, scales)
    assert_same_bits(q.data, data)


@pytest.mark.parametrize("shape", [(128, 128), (129, 160), (300, 1056)])
def test_torchao_to_blocked(shape):
    x = wide_ranging(*shape, torch.float32)
    assert_same_bits(
        mxcvt.quantize(x, "mxfp8", scale_layout="cublas").scales,
        to_blocked(mxcvt.quantize(x, "mxfp8").scales),
    )


@pytest.mark.parametrize(("format", "options"), [("mxfp4", {}), ("nvfp4", {"tensor_scale": 1})])
def test_gguf_decodes_our_blocks(format, options):
    x = wide_ranging(64, 256, torch.float32).numpy()
    q = mxcvt.quantize(x, format, packing="gguf", **options)
    np.testing.assert_array_equal(
        gguf.dequantize(q.data, gguf.GGMLQuantizationType[format.upper()]), mxcvt.dequantize(q)
    )


def test_gguf_rounds_ties_toward_zero():
    x = np.float32([4, 0.75, 1.75, 3.5] + [0] * 28)
    theirs = gguf.quantize(x, gguf.GGMLQuantizationType.MXFP4)
    assert mxcvt.dequantize(mxcvt.wrap(theirs, None, "mxfp4,packing=gguf", [32]))[:4].tolist() == [
        4,
        0.5,
        1.5,
        3,
    ]
    assert mxcvt.dequantize(mxcvt.quantize(x, "mxfp4"))[:4].tolist() == [4, 1, 2, 4]


def test_comfy_kitchen_decodes_our_bytes():
    x = weights(160, 96, dtype=torch.float32)
    q = mxcvt.quantize(x, "nvfp4", packing="high_first", scale_layout="cublas")
    theirs = comfy_kitchen.dequantize_nvfp4(
        q.data, torch.tensor(q.tensor_scale), q.scales, torch.float32
    )
    assert torch.equal(theirs, mxcvt.dequantize(q))

    q = mxcvt.quantize(x, "mxfp8", scale_rule="rceil", scale_layout="cublas")
    theirs = comfy_kitchen.dequantize_mxfp8(
        q.data, q.scales.view(torch.float8_e8m0fnu), torch.float32
    )
    assert torch.equal(theirs, mxcvt.dequantize(q))
    assert tuple(map(bits, comfy_kitchen.quantize_mxfp8(x))) == (bits(q.data), bits(q.scales))
