"""What ComfyUI needs of a checkpoint, by its source."""

import json
from pathlib import Path

import pytest
import torch
from command import load, refusal, run
from safetensors.torch import save_file
from samples import bits, weights

IN, OUT = Path("in.safetensors"), Path("out.safetensors")
BLOCK = "model.diffusion_model.double_blocks.0.img_mlp.0"
SDXL = "model.diffusion_model.input_blocks.4.1.transformer_blocks"


def arguments(modules, format, **more):
    save_file({f"{module}.weight": weights(64, 64) for module in modules} | more, IN)
    return ["quantize", IN, OUT, "--format", format, "--layout", "comfyui"]


def markers():
    return {
        name.removesuffix(".comfy_quant"): json.loads(bits(x))
        for name, x in load(OUT).items()
        if name.endswith(".comfy_quant")
    }


@pytest.mark.parametrize(
    "module",
    [
        "img_in",
        "vector_in.in_layer",
        "model.diffusion_model.label_emb.0.0",
        f"{SDXL}.0.attn2.to_k",
        "transformer.layers.0.self_attn.to_qkv",
        "blocks.0.norm1.linear",
    ],
)
@pytest.mark.parametrize("format", ["nvfp4", "fp8_tensor"])
def test_what_it_measures_keeps_its_shape(module, format):
    run(*arguments([module, f"{SDXL}.1.attn2.to_k"], format), "--include", "*")
    assert load(OUT)[f"{module}.weight"].shape == (64, 64)
    assert (module in markers()) == (format == "fp8_tensor")
    assert f"{SDXL}.1.attn2.to_k" in markers()


@pytest.mark.parametrize(
    "module",
    [
        "text_encoders.clip_l.transformer.text_model.encoder.layers.0.mlp.fc1",
        "cond_stage_model.model.transformer.resblocks.0.mlp.c_fc",
        "vae.decoder.mid_block.attentions.0.to_q",
        "final_layer.adaLN_modulation.1",
        "time_projection.1",
    ],
)
def test_what_it_loads_without_scales_and_what_is_outside_the_blocks_stays_wide(module):
    assert f"loads in ComfyUI: cp {OUT} " in run(*arguments([module, BLOCK], "fp8_tensor")).stdout
    assert [*markers()] == [BLOCK]


@pytest.mark.parametrize(
    "module",
    [
        "single_transformer_blocks.0.proj_mlp",
        "pos_embed.proj",
        "noise_refiner.0.attention.to_k",
        "down_blocks.0.resnets.0.time_emb_proj",
        "blocks.0.ffn.net.0.proj",
    ],
)
def test_diffusers_names_are_refused(module):
    message = refusal(*arguments([module, "transformer_blocks.0.attn.to_q"], "fp8_tensor"))
    assert "diffusers' names" in message
    assert "single-file release" in message
    assert not OUT.exists()


def test_qwen_image_has_those_names_as_its_own():
    run(*arguments(["img_in", "transformer_blocks.0.attn.to_q"], "nvfp4"))
    assert [*markers()] == ["transformer_blocks.0.attn.to_q"]


def test_a_small_t5_is_refused():
    key = {"encoder.block.0.layer.0.SelfAttention.k.weight": weights(768, 32)}
    assert "this size of T5" in refusal(*arguments([], "fp8_tensor", **key))
    assert not OUT.exists()


@pytest.mark.parametrize(
    ("module", "correction"),
    [
        ("encoder.block.0.layer.0.SelfAttention.k", {"limits": {"comfyui_small_t5": None}}),
        ("single_transformer_blocks.0.proj_mlp", {"comfyui": [{"diffusers_names": ["!*"]}]}),
    ],
)
def test_a_refusal_can_be_overruled(module, correction):
    line = arguments([], "fp8_tensor", **{f"{module}.weight": weights(768, 32)})
    refusal(*line)
    Path("models.json").write_text(json.dumps({"version": 1} | correction))
    run(*line, "--models=models.json")
    assert [*markers()] == [module]


@pytest.mark.parametrize("mode", ["auto", "none", "dynamic"])
def test_activations(mode):
    run(*arguments([BLOCK], "fp8_tensor"), "--activations", mode)
    assert markers()[BLOCK].get("full_precision_matrix_mult", False) == (mode != "dynamic")


def test_a_models_own_input_scale_is_not_handed_to_it():
    own = {"blocks.0.a.input_scale": torch.ones(())}
    run(*arguments([BLOCK, "blocks.0.a"], "fp8_tensor", **own))
    run("dequantize", OUT, "back")
    assert [*markers()] == [BLOCK]
    assert own.keys() < load(Path("back")).keys()
