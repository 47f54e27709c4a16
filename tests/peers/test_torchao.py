"""torchao's tensors and ours: each side decodes what the other made."""

import pytest
import torch
from samples import as_numpy, assert_same_bits, assert_same_tensor, weights
from torchao.prototype.mx_formats.mx_tensor import MXTensor, QuantizeTensorToMXKwargs
from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor
from torchao.quantization import Float8Tensor, PerBlock, PerRow, PerTensor

import mxcvt

SCALE = torch.tensor(0.1 / 2688)
THEIRS = {
    "mxfp8": lambda x: MXTensor.to_mx(x, torch.float8_e4m3fn),
    "mxfp8_e5m2,block=1x16": lambda x: MXTensor.to_mx(x, torch.float8_e5m2, 16),
    "mxfp6,packing=bytes": lambda x: MXTensor.to_mx(x, "fp6_e2m3"),
    "mxfp6_e3m2,packing=bytes": lambda x: MXTensor.to_mx(x, "fp6_e3m2"),
    "mxfp4": lambda x: MXTensor.to_mx(x, torch.float4_e2m1fn_x2),
    "mxfp4,scale_layout=cublas": lambda x: MXTensor.to_mx(
        x, torch.float4_e2m1fn_x2, is_swizzled_scales=True
    ),
    "nvfp4": lambda x: NVFP4Tensor.to_nvfp4(x, per_tensor_scale=SCALE),
    "nvfp4,scale_layout=cublas": lambda x: NVFP4Tensor.to_nvfp4(x, is_swizzled_scales=True),
    "fp8_tensor": lambda x: Float8Tensor.from_hp(x, granularity=PerTensor()),
    "fp8_channel,element=e5m2": lambda x: Float8Tensor.from_hp(x, torch.float8_e5m2, PerRow()),
    "fp8_block": lambda x: Float8Tensor.from_hp(x, granularity=PerBlock([128, 128])),
    "fp8_block,block=1x128": lambda x: Float8Tensor.from_hp(x, granularity=PerBlock([1, 128])),
}


@pytest.mark.parametrize("format", THEIRS)
@pytest.mark.parametrize("shape", [(256, 384), (2, 128, 384)])
def test_there_and_back_without_a_copy(format, shape):
    theirs = THEIRS[format](weights(*shape))
    q = mxcvt.from_torchao(theirs)
    assert (q.format, q.shape, q.data.data_ptr()) == (format, shape, theirs.qdata.data_ptr())
    assert torch.equal(mxcvt.dequantize(q), theirs.dequantize())

    back = mxcvt.to_torchao(q)
    assert (type(back), back.shape, back.dtype) == (type(theirs), theirs.shape, theirs.dtype)
    assert back.block_size == theirs.block_size
    for a, b in ((back.qdata, theirs.qdata), (back.scale, theirs.scale)):
        assert (a.dtype, a.shape, a.data_ptr()) == (b.dtype, b.shape, b.data_ptr())
    assert_same_tensor(mxcvt.from_torchao(back), q)


@pytest.mark.parametrize(
    "format",
    [
        "mxfp6",
        "mxfp8,scale_layout=cdna4",
        "mxfp8,scale_layout=cublas",
        "mxfp8,block=32x32",
        "mxfp4,packing=gguf",
        "nvfp4,packing=high_first,scale_layout=cublas",
        "nvfp4,block=16x16",
        "fp8_channel,scale_type=bf16",
        "fp8_block,block=32x1",
    ],
)
@pytest.mark.parametrize("shape", [(96, 160), (3, 32, 160)])
def test_what_torchao_lacks_is_repacked(format, shape):
    x = weights(*shape)
    expected = mxcvt.dequantize(mxcvt.quantize(x, format))
    for source in (x, as_numpy(x)):
        assert_same_bits(mxcvt.to_torchao(mxcvt.quantize(source, format)).dequantize(), expected)


@pytest.mark.parametrize("format", ["mxfp8", "nvfp4", "fp8_channel"])
def test_as_a_layers_weight(format):
    x, q = weights(5, 128, seed=1), mxcvt.quantize(weights(64, 128), format)
    x = mxcvt.dequantize(mxcvt.quantize(x, "mxfp8"))
    settings = {"act_quant_kwargs": QuantizeTensorToMXKwargs()} if format == "mxfp8" else {}
    found = torch.nn.functional.linear(x, mxcvt.to_torchao(q, **settings))
    torch.testing.assert_close(found, x @ mxcvt.dequantize(q).T)


def test_slices_of_theirs():
    for format in ("mxfp8", "nvfp4", "fp8_block"):
        theirs = THEIRS[format](weights(256, 384))
        for part in (theirs[128:], theirs[:, 128:]):
            found = mxcvt.dequantize(mxcvt.from_torchao(part))
            assert torch.equal(found, theirs.dequantize()[-len(found) :, -found.shape[1] :])


X = weights(128, 128)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mxcvt.quantize(THEIRS["mxfp8"](X), "mxfp4"), "from_torchao"),
        (lambda: mxcvt.from_torchao(X), "must be an MXTensor"),
        (lambda: mxcvt.from_torchao(THEIRS["mxfp8"](X).t()), "transposed"),
        (lambda: mxcvt.from_torchao(THEIRS["nvfp4"](X).t()), "transposed"),
        (
            lambda: mxcvt.from_torchao(
                NVFP4Tensor.to_nvfp4(X.view(2, 64, 128), per_tensor_scale=torch.ones(2, 1, 1))
            ),
            "each expert",
        ),
        (lambda: mxcvt.to_torchao(mxcvt.quantize(X, "mxint8")), "no tensor like mxint8"),
        (lambda: mxcvt.to_torchao(mxcvt.quantize(X[:, :40], "mxfp4")), "whole blocks"),
        (lambda: mxcvt.to_torchao(mxcvt.quantize(X[:100], "fp8_block")), "whole blocks"),
        (lambda: mxcvt.to_torchao(mxcvt.quantize(X[0], "nvfp4")), "needs a matrix"),
    ],
)
def test_what_has_no_counterpart_is_refused(call, message):
    with pytest.raises((TypeError, mxcvt.Error), match=message):
        call()
