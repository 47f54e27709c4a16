"""Calls on plain contiguous arrays skip the general code, and give what it gives."""

import inspect

import numpy as np
import pytest
import torch

import mxcvt
from mxcvt import _cast, _quantize

quantize, dequantize, convert = map(
    inspect.unwrap, (mxcvt.quantize, mxcvt.dequantize, mxcvt.convert)
)


def contents(x):
    if isinstance(x, mxcvt.Quantized):
        fields = x.tensor_scale, x.shape, type(x.shape), x.format, x.dtype
        return contents(x.data), contents(x.scales), fields
    return (
        type(x),
        x.dtype,
        tuple(x.shape),
        np.ascontiguousarray(x if isinstance(x, np.ndarray) else mxcvt.from_dlpack(x)).tobytes(),
    )


@pytest.fixture(params=["torch", "numpy"])
def x(request):
    values = torch.randn(2, 128, 128, generator=torch.Generator().manual_seed(0)).half()
    return values if request.param == "torch" else values.numpy()


def forbid_general_code(monkeypatch):
    for module, name in (_quantize, "adopt"), (_quantize, "Bound"), (_cast, "adopt"):
        monkeypatch.setattr(module, name, lambda *_: pytest.fail("the general code ran"))


@pytest.mark.parametrize("format", [*mxcvt.FORMATS, "NVFP4, scale_layout=cublas"])
@pytest.mark.parametrize("options", [{}, {"rounding": "stochastic", "seed": -1, "amax": 9.0}])
def test_quantizing_and_back(x, format, options, monkeypatch):
    expected, out = quantize(x, format, **options), quantize(x * 0, format)
    values, zeros = dequantize(expected), dequantize(out, "f32")
    as_f32 = dequantize(expected, "f32")
    forbid_general_code(monkeypatch)
    assert contents(mxcvt.quantize(x, format, **options)) == contents(expected)
    assert mxcvt.quantize(x, format, out=out, **options) is out
    assert contents(out) == contents(expected)
    assert contents(mxcvt.dequantize(out)) == contents(values)
    assert mxcvt.dequantize(out, out=zeros) is zeros
    assert contents(zeros) == contents(as_f32)


@pytest.mark.parametrize("to", ["e4m3", "bf16", "f32"])
def test_casting(x, to, monkeypatch):
    expected, out = convert(x, to, rounding="zero"), convert(x * 0, to)
    forbid_general_code(monkeypatch)
    assert contents(mxcvt.convert(x, to, rounding="zero")) == contents(expected)
    assert mxcvt.convert(x, out.dtype, rounding="zero", out=out) is out
    assert contents(out) == contents(expected)


def test_an_output_of_the_same_size_in_another_shape_is_refused(x):
    q, other = mxcvt.quantize(x, "mxfp4"), x.reshape(128, 256) * 0
    for call in (
        lambda: mxcvt.quantize(other, "mxfp4", out=q),
        lambda: mxcvt.dequantize(q, out=other),
        lambda: mxcvt.convert(x, "f16", out=other),
    ):
        with pytest.raises(mxcvt.Error, match="out must"):
            call()
    assert not other.any()


def test_an_array_that_changes_between_calls_is_looked_at_again():
    x = torch.ones(64)
    q = mxcvt.quantize(x, "mxfp4", out=mxcvt.quantize(x, "mxfp4"))
    q.data.untyped_storage().resize_(31)
    with pytest.raises(TypeError, match="no values in memory"):
        mxcvt.quantize(x, "mxfp4", out=q)
