"""What the command writes in pieces equals what the library makes of the whole tensor."""

import json
from pathlib import Path

import pytest
import torch
from command import (
    INDEX,
    assert_same_tensors,
    load,
    read_json,
    read_raw,
    run,
    run_json,
    save_folder,
)
from safetensors.torch import save_file
from samples import assert_same_bits, bits, weights

import mxcvt

IN, OUT, BACK = Path("in.safetensors"), Path("out.safetensors"), Path("back.safetensors")
# One piece; many bands; rows that are cut.
SHAPES = [(3, 5), (1100, 330), (130, 8500)]


def plain_rule(format):
    return "floor" if format.startswith("mx") else "amax"


@pytest.mark.parametrize("format", mxcvt.FORMATS)
def test_own_layout(format):
    dtypes = [torch.float16, torch.float32, torch.bfloat16, torch.bfloat16, torch.bfloat16]
    shapes = [*SHAPES, (2, 1_100_001), (3, 70, 64)]
    names = ["a", "b.weight", "c", "long", "experts.w"]
    tensors = {
        name: weights(*shape, dtype=dtype)
        for name, shape, dtype in zip(names, shapes, dtypes, strict=True)
    }
    save_file(tensors, IN)
    assert (
        "using the mxcvt layout"
        in run(
            "quantize",
            IN,
            OUT,
            "--format",
            format,
            "--scale-rule",
            plain_rule(format),
            "--threads",
            3,
        ).stderr
    )
    run("dequantize", OUT, BACK)

    stored, back = load(OUT), load(BACK)
    assert back.keys() == tensors.keys()
    if format == "fp8_channel":
        assert torch.equal(stored["long"], tensors.pop("long"))
    for name, x in tensors.items():
        q = mxcvt.quantize(x.reshape(-1, x.shape[-1]), format)  # which is how it folds a stack
        assert (stored[name].dtype, stored[name].dim()) == (torch.uint8, 1)
        assert_same_bits(stored[name], q.data)
        assert_same_bits(stored[name + ".mxcvt_scales"], q.scales)
        assert_same_tensors({name: back[name]}, {name: mxcvt.dequantize(q).view(x.shape)})
    assert read_raw(BACK)[0]["__metadata__"] == {"format": "pt"}


@pytest.mark.parametrize(
    ("format", "label", "padding"),
    [("nvfp4", "nvfp4", 16), ("mxfp8", "mxfp8", 32), ("fp8_tensor", "float8_e4m3fn", 1)],
)
def test_comfyui(format, label, padding):
    tensors = {f"m{i}.weight": weights(*shape) for i, shape in enumerate([*SHAPES, (64, 64)])}
    save_file(tensors, IN)
    rule = "rceil" if format == "mxfp8" else "amax"
    run("quantize", IN, OUT, "--format", format, "--layout", "comfyui", "--scale-rule", rule)
    run("dequantize", OUT, BACK)

    stored, expected = load(OUT), {}
    for name, x in tensors.items():
        rows, cols = x.shape
        padded = torch.nn.functional.pad(x, (0, -cols % padding, 0, -rows % padding))
        q = mxcvt.quantize(
            padded,
            format,
            scale_rule=rule,
            scale_layout="cublas" if padding > 1 else None,
            packing="high_first" if format == "nvfp4" else None,
        )
        for part, wanted in ((stored[name], q.data), (stored[name + "_scale"], q.scales)):
            assert (part.dtype, part.shape) == (wanted.dtype, wanted.shape)
            assert_same_bits(part, wanted)
        expected[name] = mxcvt.dequantize(q)[:rows, :cols]
    assert json.loads(bits(stored["m3.comfy_quant"])) == {"format": label} | (
        {"full_precision_matrix_mult": True} if format == "fp8_tensor" else {}
    )
    assert_same_tensors(load(BACK), expected)


@pytest.mark.parametrize(
    "format", ["nvfp4", "mxfp4", "mxfp8", "fp8_tensor", "fp8_channel", "fp8_block"]
)
def test_compressed_tensors(format):
    x = weights(300, 8512, dtype=torch.float32)
    save_folder(Path("in"), {"m.weight": x}, {"m.bias": x[0]}, config={"torch_dtype": "bfloat16"})
    run("quantize", "in", "out", "--format", format, "--scale-rule", plain_rule(format))
    run("dequantize", "out", "back", "--dtype", "f32")

    stored = load(Path("out"))
    q = mxcvt.quantize(x, format, scale_type="bf16" if format.startswith("fp8") else None)
    assert_same_bits(stored["m.weight_packed" if "fp4" in format else "m.weight"], q.data)
    assert_same_bits(stored["m.weight_scale"], q.scales)
    assert (stored["m.weight_scale"].dtype, stored["m.weight_scale"].shape) == (
        q.scales.dtype,
        q.scales.shape or (1,),
    )
    if format == "nvfp4":
        assert stored["m.weight_global_scale"] == 1 / torch.tensor([q.tensor_scale])
        q.tensor_scale = float(1 / stored["m.weight_global_scale"])
    assert_same_tensors(load(Path("back")), {"m.weight": mxcvt.dequantize(q), "m.bias": x[0]})

    index = read_json(Path("out", INDEX))
    assert index["weight_map"].keys() == stored.keys()
    assert index["metadata"]["total_size"] == sum(tensor.nbytes for tensor in stored.values())
    assert read_json(Path("back/config.json")) == {"model_type": "llama", "torch_dtype": "float32"}


def test_a_fused_set_shares_its_scale_across_shards():
    gate, up = (torch.full((16, 16), value) for value in (2.625, 1.3125))
    save_folder(Path("in"), {"mlp.gate_proj.weight": gate}, {"mlp.up_proj.weight": up})
    run("quantize", "in", "out", "--format", "nvfp4", "--scale-rule", "amax")
    stored = load(Path("out"))
    for name, code in (("gate", 0x7E), ("up", 0x76)):
        assert stored[f"mlp.{name}_proj.weight_global_scale"].tolist() == [1024]
        assert set(bits(stored[f"mlp.{name}_proj.weight_scale"])) == {code}


def test_search_is_the_default_and_shares_a_scale_too():
    gate, up = weights(64, 64), weights(64, 64, seed=1) * 3
    save_folder(Path("in"), {"w1.weight": gate, "w3.weight": up})
    run("quantize", "in", "out", "--format", "nvfp4")
    q = mxcvt.quantize(gate, "nvfp4", scale_rule="search", amax=mxcvt.amax(up))
    assert_same_bits(load(Path("out"))["w1.weight_packed"], q.data)


def test_an_fp8_source_has_its_scales_applied():
    codes = torch.ones(130, 160).to(torch.float8_e4m3fn)
    scales = torch.tensor([[0.25, 0.5], [2, 4]])
    config = {"quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}}
    save_folder(
        Path("in"),
        {"a.weight": codes, "lm_head.weight": codes.clone()},
        {"a.weight_scale_inv": scales, "lm_head.weight_scale_inv": scales.clone()},
        config=config,
    )
    run("quantize", "in", "out", "--format", "mxfp4")
    run("dequantize", "out", "back")
    expected = scales.repeat_interleave(128, 0).repeat_interleave(128, 1)[:130, :160].bfloat16()
    assert_same_tensors(load(Path("back")), {"a.weight": expected, "lm_head.weight": expected})
    assert load(Path("out"))["lm_head.weight"].dtype == torch.bfloat16


@pytest.mark.parametrize("layout", ["compressed-tensors", "comfyui", "mxcvt"])
def test_parameters_named_like_scales_survive(layout):
    own = {"block.output_scale": 1, "attn.q_scale": 8, "attn.k_scale": 1, "a.output_scale": 1}
    own = {name: torch.ones(size) for name, size in own.items()}
    own["embed_tokens.weight"] = weights(8, 8).to(torch.float8_e4m3fn)
    save_folder(Path("in"), {"a.weight": weights(32, 32)} | own)
    run("quantize", "in", "out", "--format", "mxfp8", "--layout", layout)
    run("dequantize", "out", "back")
    assert load(Path("back")).keys() == {"a.weight", *own}


@pytest.mark.parametrize("dynamic", [False, True])
def test_scales_of_activations_go_only_if_the_config_declares_them(dynamic):
    scales = {"a.input_scale": torch.ones(1), "attn.k_scale": torch.ones(1)}
    save_folder(Path("in"), {"a.weight": weights(32, 32)} | scales)
    run("quantize", "in", "out", "--format", "fp8_tensor", "--activations", "dynamic")
    config = read_json(Path("out/config.json"))
    settings = config["quantization_config"]
    settings["config_groups"]["group_0"]["input_activations"]["dynamic"] = dynamic
    settings["kv_cache_scheme"] = None if dynamic else {"num_bits": 8}
    Path("out/config.json").write_text(json.dumps(config))
    run("dequantize", "out", "back")
    assert load(Path("back")).keys() == {"a.weight", *(scales if dynamic else ())}


def test_f16_saturates_when_decoded():
    save_file({"w": torch.full((1, 32), 65504, dtype=torch.float16)}, IN)
    run("quantize", IN, OUT, "--format", "mxfp8")
    run("dequantize", OUT, BACK)
    assert load(BACK)["w"].unique().tolist() == [65504]


def test_a_folder_can_become_one_file():
    save_folder(Path("in"), {"a.weight": weights(32, 32)}, {"b.weight": weights(32, 32)})
    run("quantize", "in", OUT, "--format", "mxfp8", "--layout", "comfyui")
    run("quantize", "in", "out", "--format", "mxfp8", "--layout", "comfyui")
    assert OUT.read_bytes() == Path("out/model.safetensors").read_bytes()
    assert not Path("out", INDEX).exists()
    assert run_json("info", OUT)["formats"]["mxfp8"]["tensors"] == 2
