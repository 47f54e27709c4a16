import pytest
import torch
from samples import weights

import mxcvt
from mxcvt.torch import fake_quantize

ops = torch.ops.mxcvt


@pytest.mark.parametrize(
    "format",
    [
        "mxfp8",
        "nvfp4",
        "fp8_tensor",
        "fp8_block",
        "mxfp4,packing=gguf",
        "mxfp6,scale_layout=cublas",
    ],
)
def test_opcheck(format):
    x = weights(2, 3, 64)
    torch.library.opcheck(ops.quantize.default, (x, format))
    torch.library.opcheck(
        ops.dequantize.default, (*ops.quantize(x, format), format, x.shape, x.dtype)
    )
    torch.library.opcheck(ops.fake_quantize.default, (x.transpose(0, 1).requires_grad_(), format))


@pytest.mark.parametrize("dtype", [torch.float16, torch.float8_e4m3fn])
def test_opcheck_convert(dtype):
    torch.library.opcheck(ops.convert.default, (weights(5, 7).T, dtype))


def test_compiles_as_one_graph_for_any_batch():
    def model(x):
        restored = ops.dequantize(*ops.quantize(x * 2, "nvfp4"), "nvfp4", x.shape, x.dtype)
        return fake_quantize(restored, "mxfp4") + ops.convert(x, torch.float8_e5m2).float()

    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    compiled(weights(3, 64, dtype=torch.float32))
    with torch.compiler.set_stance("fail_on_recompile"):
        x = weights(9, 64, dtype=torch.float32)
        assert torch.equal(compiled(x), model(x))


def test_the_gradient_passes_straight_through():
    x, upstream = weights(4, 32).requires_grad_(), weights(4, 32, seed=1)
    y = fake_quantize(x, "mxfp4", scale_rule="search")
    y.backward(upstream)
    assert torch.equal(y, mxcvt.dequantize(mxcvt.quantize(x, "mxfp4", scale_rule="search")))
    assert torch.equal(x.grad, upstream)
