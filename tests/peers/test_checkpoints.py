"""The command's checkpoints in real loaders, and theirs in the command."""

from pathlib import Path

import comfy_kitchen
import pytest
import torch
import transformers
from command import assert_same_tensors, load, run, save_folder
from compressed_tensors.compressors.nvfp4.helpers import unpack_fp4_from_uint8
from safetensors.torch import save_file
from samples import weights
from torchao.prototype.mx_formats.mx_tensor import MXTensor
from torchao.prototype.mx_formats.nvfp4_tensor import NVFP4Tensor
from torchao.prototype.safetensors.safetensors_support import flatten_tensor_state_dict
from torchao.quantization import Float8Tensor, PerBlock, PerRow, PerTensor
from transformers.integrations.finegrained_fp8 import Fp8Dequantize
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

FORMATS = ["nvfp4", "mxfp4", "mxfp8", "fp8_tensor", "fp8_channel", "fp8_block"]
SIZES = {
    "vocab_size": 256,
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 4, "moe_intermediate_size": 128}
MODELS = {
    "sharded": lambda: transformers.LlamaConfig(**SIZES),
    "tied": lambda: transformers.Qwen3Config(**SIZES, head_dim=64, tie_word_embeddings=True),
    "moe": lambda: transformers.Qwen3MoeConfig(**SIZES, **EXPERTS),
}


def save_model(config, folder="in", **options):
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(folder, **options)


def logits(folder):
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, output_loading_info=True
    )
    assert not report["missing_keys"]
    with torch.no_grad():
        return model(torch.arange(3, 200, 7)[None]).logits.float()


def distance(a, b):
    return float((a - b).norm() / b.norm())


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("kind", MODELS)
def test_transformers_loads_it(kind, format, request):
    if kind == "moe" and format in ("nvfp4", "mxfp8"):
        reason = "transformers drops the global scale of NVFP4 experts, and fails on MXFP8 ones"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    save_model(MODELS[kind](), max_shard_size="1GB" if kind == "tied" else "100kB")
    run("quantize", "in", "out", "--format", format, "--activations", "none")
    run("dequantize", "out", "back")
    loaded = logits("out")
    assert distance(loaded, logits("back")) < 0.02
    assert 0 < distance(loaded, logits("in")) < 0.4


@pytest.mark.parametrize("format", [*FORMATS, "mxfp6"])
def test_dynamic_activations(format):
    save_model(MODELS["sharded"]())
    run("quantize", "in", "out", "--format", format, "--activations", "dynamic")
    run("quantize", "in", "weights_only", "--format", format, "--activations", "none")
    assert 0 < distance(logits("out"), logits("weights_only")) < 0.4


@pytest.mark.parametrize("kind", ["mamba", "falcon"])
def test_models_that_read_their_packed_weights_load(kind):
    sizes = {"time_step_rank": 32} if kind == "mamba" else {"num_attention_heads": 2}
    save_model(
        transformers.AutoConfig.for_model(
            kind, vocab_size=256, hidden_size=64, num_hidden_layers=1, **sizes
        )
    )
    run("quantize", "in", "out", "--format", "nvfp4")
    run("dequantize", "out", "back")
    assert distance(logits("out"), logits("back")) < 0.02


@pytest.mark.parametrize("flags", [[], ["--skip", "*.1.mlp.experts"]])
def test_transformers_loads_gpt_oss(flags):
    save_model(transformers.GptOssConfig(**SIZES, head_dim=64, num_local_experts=4))
    run("quantize", "in", "out", "--format", "mxfp4", *flags)
    run("dequantize", "out", "back")
    assert torch.equal(logits("out"), logits("back"))
    assert not torch.equal(logits("out"), logits("in"))


def test_an_encoder_is_decoded_before_it_generates():
    config = transformers.BartConfig(vocab_size=256, d_model=64, encoder_layers=1, decoder_layers=1)
    transformers.BartForConditionalGeneration(config).bfloat16().save_pretrained("in")
    run("quantize", "in", "out", "--format", "fp8_channel")
    run("dequantize", "out", "back")
    models = map(transformers.BartForConditionalGeneration.from_pretrained, ("out", "back"))
    assert torch.equal(*(m.generate(torch.arange(3, 9)[None], max_new_tokens=4) for m in models))


def test_transformers_loads_two_formats():
    save_model(MODELS["sharded"]())
    run("quantize", "in", "first", "--format", "fp8_channel")
    run("quantize", "first", "out", "--format", "nvfp4", "--skip", "*.0.*", "--skip", "*.o_proj")
    run("dequantize", "out", "back")
    assert distance(logits("out"), logits("back")) < 0.02


def test_the_own_layout_is_not_taken_for_plain_weights():
    save_model(MODELS["sharded"]())
    run("quantize", "in", "out", "--format", "mxfp8", "--layout", "mxcvt")
    with pytest.raises(RuntimeError, match="mismatch"):
        logits("out")


@pytest.mark.parametrize("format", ["nvfp4", "mxfp8", "fp8_tensor"])
def test_comfy_kitchen_decodes_it(format):
    save_file({"m.weight": weights(200, 72, dtype=torch.float32), "m.bias": torch.ones(200)}, "in")
    run("quantize", "in", "out", "--format", format, "--layout", "comfyui")
    run("dequantize", "out", "back")
    stored = load(Path("out"))
    data, scales = stored["m.weight"], stored["m.weight_scale"]
    if format == "nvfp4":
        theirs = comfy_kitchen.dequantize_nvfp4(
            data, stored["m.weight_scale_2"], scales, torch.float32
        )
    elif format == "mxfp8":
        theirs = comfy_kitchen.dequantize_mxfp8(
            data, scales.view(torch.float8_e8m0fnu), torch.float32
        )
    else:
        theirs = comfy_kitchen.dequantize_per_tensor_fp8(data, scales, torch.float32)
    assert torch.equal(theirs[:200, :72], load(Path("back"))["m.weight"])


def random_bytes(low, high, *shape):
    return torch.randint(
        low, high, shape, dtype=torch.uint8, generator=torch.Generator().manual_seed(1)
    )


def dequantized(method, *shards, flags=(), **settings):
    save_folder(
        Path("in"), *shards, config={"quantization_config": {"quant_method": method} | settings}
    )
    run("dequantize", "in", "back", *flags)
    assert "quantization_config" not in Path("back/config.json").read_text()
    return load(Path("back"))


def test_gpt_oss():
    blocks, scales = random_bytes(0, 256, 3, 1400, 25, 16), random_bytes(110, 130, 3, 1400, 25)
    ours = dequantized(
        "mxfp4", {"experts.down_proj_blocks": blocks}, {"experts.down_proj_scales": scales}
    )
    assert_same_tensors(ours, {"experts.down_proj": convert_moe_packed_tensors(blocks, scales)})


def test_deepseek():
    data = random_bytes(0, 127, 256, 384).view(torch.float8_e4m3fn)
    scales = weights(2, 3, dtype=torch.float32).abs()
    ours = dequantized(
        "fp8", {"m.weight": data, "m.weight_scale_inv": scales}, weight_block_size=[128, 128]
    )
    assert_same_tensors(
        ours, {"m.weight": Fp8Dequantize(None)._dequantize_one(data, scales, torch.bfloat16)}
    )


def test_modelopt():
    data, scales = (
        random_bytes(0, 256, 40, 48),
        random_bytes(8, 127, 40, 6).view(torch.float8_e4m3fn),
    )
    tensors = {
        "m.weight": data,
        "m.weight_scale": scales,
        "m.weight_scale_2": torch.tensor(0.003),
        "m.input_scale": torch.tensor(1.0),
    }
    ours = dequantized("modelopt", tensors, flags=["--dtype", "f32"])
    factors = (scales.float() * tensors["m.weight_scale_2"]).repeat_interleave(16, 1)
    assert_same_tensors(
        ours, {"m.weight": unpack_fp4_from_uint8(data, 40, 96, torch.float32) * factors}
    )


@pytest.mark.parametrize(
    ("kind", "flags"),
    [
        ("sharded", "--format=mxfp6"),
        ("sharded", "--format=nvfp4 --set=*.self_attn.*=fp8_channel"),
        ("sharded", "--format=fp8_block --layout=fp8 --skip=*.1.mlp.*"),
        ("tied", "--format=fp8_block --layout=fp8"),
        ("moe", "--format=fp8_block --layout=fp8 --skip=*layers.1.mlp.*"),
    ],
)
def test_transformers_loads_what_the_command_says_it_does(kind, flags):
    save_model(MODELS[kind]())
    assert "loads in transformers" in run("quantize", "in", "out", *flags.split()).stdout
    run("dequantize", "out", "back")
    assert distance(logits("out"), logits("back")) < 0.02


def test_torchao():
    x = weights(200, 384)
    theirs = [
        MXTensor.to_mx(x, torch.float4_e2m1fn_x2, 32, is_swizzled_scales=True),
        MXTensor.to_mx(x, torch.float8_e5m2, 32),
        MXTensor.to_mx(x, "fp6_e3m2", 32),
        NVFP4Tensor.to_nvfp4(x, per_tensor_scale=torch.tensor(2**-12), is_swizzled_scales=True),
        NVFP4Tensor.to_nvfp4(x),
        *(
            Float8Tensor.from_hp(x, granularity=g)
            for g in (PerRow(), PerTensor(), PerBlock([100, 64]))
        ),
    ]
    state = {f"m{i}.weight": q for i, q in enumerate(theirs)}
    tensors, metadata = flatten_tensor_state_dict(state | {"m0.bias": x[0].clone()})
    save_file({name: t.contiguous() for name, t in tensors.items()}, "in.safetensors", metadata)
    run("dequantize", "in.safetensors", "out.safetensors")
    expected = {name: q.dequantize(torch.bfloat16) for name, q in state.items()}
    assert_same_tensors(load(Path("out.safetensors")), expected | {"m0.bias": x[0]})
