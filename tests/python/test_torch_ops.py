import pytest
import torch
from samples import assert_same_bits, bits, weights
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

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


@pytest.mark.parametrize("keyword", ["amax", "tensor_scale"])
def test_a_shared_scale_is_a_number_or_a_tensor(keyword):
    def f(w, value):
        return fake_quantize(w, "nvfp4", **{keyword: value})

    x = weights(4, 32, dtype=torch.float32).requires_grad_()
    compiled = torch.compile(f, fullgraph=True, backend="aot_eager")
    compiled(x, torch.tensor(1.0, requires_grad=True))
    for value in (0.3, 0.07):
        expected = mxcvt.dequantize(mxcvt.quantize(x, "nvfp4", **{keyword: value}))
        given = torch.tensor(value, requires_grad=True)
        with torch.compiler.set_stance("fail_on_recompile"):
            results = [f(x, value), f(x, given), compiled(x, given)]
        for y in [*results, compiled(x, value)]:
            assert torch.equal(y, expected)
            to_x, to_scale = torch.autograd.grad(y.sum(), (x, given), allow_unused=True)
            assert to_x.eq(1).all()
            assert to_scale is None or to_scale == 0
        assert not torch.equal(expected, fake_quantize(x, "nvfp4"))


def test_the_gradient_passes_straight_through():
    x, upstream = weights(4, 32).requires_grad_(), weights(4, 32, seed=1)
    y = fake_quantize(x, "mxfp4", scale_rule="search")
    y.backward(upstream)
    assert torch.equal(y, mxcvt.dequantize(mxcvt.quantize(x, "mxfp4", scale_rule="search")))
    assert torch.equal(x.grad, upstream)


@pytest.mark.parametrize("function", [fake_quantize, ops.fake_quantize])
def test_every_kind_of_derivative(function):
    x, tangent = weights(4, 32, dtype=torch.float32), weights(4, 32, dtype=torch.float32, seed=1)
    x[0, :2] = torch.tensor([-0.0, torch.inf])

    def f(w):
        return function(w, "mxfp4")

    def jvp(w):
        return torch.func.jvp(f, (w,), (tangent,))

    for y, derivative in (jvp(x), torch.compile(jvp, fullgraph=True, backend="aot_eager")(x)):
        assert_same_bits(y, mxcvt.dequantize(mxcvt.quantize(x, "mxfp4")))
        assert torch.equal(derivative, tangent)
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x, tangent.clone())
        assert torch.equal(forward_ad.unpack_dual(f(dual).mul_(2)).tangent, 2 * tangent)
        assert torch.equal(forward_ad.unpack_dual(dual).tangent, tangent)
    assert torch.equal(torch.func.vjp(f, x)[1](tangent)[0], tangent)
    assert torch.equal(torch.func.hessian(lambda w: f(w).square().sum())(x[1]), 2 * torch.eye(32))


def test_stochastic_rounding_draws_from_torchs_generator():
    x = weights(8, 64, dtype=torch.float64)

    def twice(w, **seed):
        return torch.stack([fake_quantize(w, "mxfp4", rounding="stochastic", **seed) for _ in "ab"])

    compiled, draws = torch.compile(twice, fullgraph=True), []
    compiled(x.requires_grad_())
    for function in (twice, compiled):
        torch.manual_seed(1)
        draws.append(torch.cat([function(x), function(x)]))
    assert torch.equal(*draws)
    assert len({bits(draw) for draw in draws[0]}) == 4
    seeded = mxcvt.dequantize(mxcvt.quantize(x, "mxfp4", rounding="stochastic"))
    assert torch.equal(twice(x, seed=0), torch.stack([seeded, seeded]))


def test_rounding_to_nearest_leaves_the_generator_alone():
    state = torch.get_rng_state()
    fake_quantize(weights(32), "mxfp4")
    assert torch.equal(torch.get_rng_state(), state)


def test_checkpointing_recomputes_the_same_noise():
    def loss(w):
        return fake_quantize(w, "mxfp4", rounding="stochastic").square().sum()

    def checkpointed(w):
        return checkpoint(loss, w, use_reentrant=False)

    gradients = []
    for function in (loss, checkpointed, torch.compile(checkpointed, backend="aot_eager")):
        x = weights(8, 64, dtype=torch.float32).requires_grad_()
        torch.manual_seed(1)
        gradients.append(bits(*torch.autograd.grad(function(x), x)))
    assert len(set(gradients)) == 1


@pytest.mark.parametrize("backend", ["eager", "inductor"])
def test_the_plain_functions_give_eagers_results_when_compiled(backend):
    def model(x, index):
        q = mxcvt.repack(mxcvt.quantize((x * 2).T, "nvfp4"), scale_layout="cublas")
        q[1] = x[:, 2] / 2
        out = torch.empty(2, 64)
        mxcvt.dequantize(q[index], out=out)
        cast = mxcvt.convert(mxcvt.convert((x + 1).numpy(), "e2m3"), "f32")
        return out + 1, torch.from_numpy(cast) * mxcvt.amax(x[:, ::2] * 3)

    compiled = torch.compile(model, backend=backend)
    for seed in range(3):
        arguments = weights(64, 8, dtype=torch.float32, seed=seed), torch.tensor([1, seed])
        assert list(map(bits, compiled(*arguments))) == list(map(bits, model(*arguments)))


def test_exporting_and_tracing():
    class Model(torch.nn.Module):
        def forward(self, x):
            return fake_quantize(x, "nvfp4") + ops.convert(x, torch.float16)

    x, other = weights(4, 32), weights(4, 32, seed=1)
    assert torch.equal(torch.export.export(Model(), (x,)).module()(other), Model()(other))
    traced = torch.jit.trace(lambda w: ops.fake_quantize(w, "nvfp4"), x)
    assert torch.equal(traced(other), fake_quantize(other, "nvfp4"))
    with pytest.raises(TypeError, match="being traced"):
        torch.jit.trace(lambda w: mxcvt.convert(w, "f16"), x)
