"""Other tools' checkpoints: reading them, and quantizing a fine-tune --like them."""

import json
from pathlib import Path

import pytest
import torch
from command import (
    assert_same_tensors,
    load,
    read_json,
    read_raw,
    refusal,
    run,
    run_json,
    save_folder,
)
from models import save_model, settings_of
from safetensors.torch import save_file
from samples import assert_same_bits, weights

import mxcvt

M, STACK = "model.layers.0.mlp.up_proj", "model.layers.0.feed_forward.experts.down_proj"
X, XS = weights(256, 384), weights(3, 48, 64) * torch.tensor([1, 3, 9]).view(3, 1, 1).bfloat16()
ONE = torch.tensor(1.0)


def encoded(
    format, scales=".weight_scale", x=X, name=M, change=lambda s: s, data_type=None, **options
):
    """The tensors of one weight, and what they hold."""
    q = mxcvt.quantize(x, format, **options)
    weight = f"{name}.weight" if name == M else name
    tensors = {weight: q.data.view(data_type or q.data.dtype), name + scales: change(q.scales)}
    if format == "nvfp4":
        tensors[f"{name}{scales}_2"] = torch.tensor(q.tensor_scale)
    return tensors, {weight: mxcvt.dequantize(q)}


def as_bytes(scales):
    return scales.view(torch.uint8)


def plus(form, **more):
    return form[0] | {f"{M}.{name}": x for name, x in more.items()}, form[1]


def swapped(form):
    """As ModelOpt stores the experts of Llama 4 and gpt-oss."""
    return [{k: x.mT.contiguous() if x.dim() == 3 else x for k, x in part.items()} for part in form]


def each_expert(format):
    qs = [mxcvt.quantize(x, format) for x in XS]
    tensors = {STACK: torch.stack([q.data for q in qs]), f"{STACK}_input_scale": ONE}
    tensors[f"{STACK}_weight_scale"] = torch.stack([q.scales for q in qs])
    if format == "nvfp4":
        tensors[f"{STACK}_weight_scale_2"] = torch.tensor([q.tensor_scale for q in qs])
    return tensors, {STACK: torch.stack([mxcvt.dequantize(q) for q in qs])}


def in_tiles(rows, cols, scales_name):
    codes = (X * 100).to(torch.float8_e4m3fn)
    scales = weights(-(-256 // rows), -(-384 // cols), dtype=torch.float32).abs()
    spread = scales.repeat_interleave(rows, 0).repeat_interleave(cols, 1)[:256, :384]
    decoded = (codes.float() * spread).bfloat16()
    return {f"{M}.weight": codes, f"{M}.{scales_name}": scales}, {f"{M}.weight": decoded}


def quark(dtype, **more):
    return {"quant_method": "quark", "global_quant_config": {"weight": {"dtype": dtype} | more}}


def fp8(*tile):
    return {"quant_method": "fp8"} | ({"weight_block_size": tile} if tile else {})


MODELOPT = {"quant_method": "modelopt"}
TILED = {"type": "float", "num_bits": 8, "strategy": "block", "block_structure": [64, 96]}
FORMS = {
    "DeepSeek-V4": (fp8(128, 128), encoded("fp8_block", ".scale", scale_type="e8m0")),
    "DeepSeek-V4's experts": (fp8(128, 128), encoded("mxfp4", ".scale", data_type=torch.int8)),
    "tiles of 32": (fp8(32, 32), encoded("mxfp8", ".scale", block=(32, 32))),
    "tiles of 64": (fp8(64, 64), in_tiles(64, 64, "weight_scale_inv")),
    "tiles of 256": (fp8(256, 256), in_tiles(256, 256, "weight_scale_inv")),
    "columns of 128": (fp8(128, 1), in_tiles(128, 1, "weight_scale_inv")),
    "tiles of one": (fp8(1, 1), in_tiles(1, 1, "weight_scale_inv")),
    "ragged tiles": (fp8(100, 7), in_tiles(100, 7, "weight_scale_inv")),
    "E8M0 as bytes": (
        fp8(128, 128),
        encoded("fp8_block", ".weight_scale_inv", scale_type="e8m0", change=as_bytes),
    ),
    "MXFP8": ({"quant_method": "mxfp8"}, encoded("mxfp8", ".weight_scale_inv", change=as_bytes)),
    "Mistral": (fp8(), plus(encoded("fp8_tensor", ".qscale_weight"), qscale_act=ONE)),
    "FBGEMM": ({"quant_method": "fbgemm_fp8"}, encoded("fp8_channel")),
    "ModelOpt MXFP8": (MODELOPT, encoded("mxfp8", change=as_bytes)),
    "ModelOpt by channel": (MODELOPT, encoded("fp8_channel", change=torch.flatten)),
    "ModelOpt by block": (MODELOPT, encoded("fp8_block", change=lambda s: s[:, None, :, None])),
    "ModelOpt with a scale for each of as many tiles as rows": (
        MODELOPT,
        encoded("fp8_block", x=weights(128, 16384), change=lambda s: s[:, None, :, None]),
    ),
    "ModelOpt's FP8 stack": (MODELOPT, encoded("fp8_tensor", "_weight_scale", XS, STACK)),
    "ModelOpt's stack": (MODELOPT, swapped(encoded("nvfp4", "_weight_scale", XS, STACK))),
    "ModelOpt's square stack by channel": (
        MODELOPT,
        swapped(
            encoded("fp8_channel", "_weight_scale", weights(3, 64, 64), STACK, lambda s: s[..., 0])
        ),
    ),
    "a tensor scale for each expert": (MODELOPT, each_expert("nvfp4")),
    "and transposed": (MODELOPT, swapped(each_expert("nvfp4"))),
    "an FP8 scale for each expert": (MODELOPT, each_expert("fp8_tensor")),
    "Quark MXFP4": (quark("fp4"), encoded("mxfp4", change=as_bytes)),
    "Quark E2M3": (quark("fp6_e2m3"), encoded("mxfp6", change=as_bytes)),
    "Quark E3M2": (quark("fp6_e3m2"), encoded("mxfp6_e3m2", change=as_bytes)),
    "Quark NVFP4": (quark("fp4"), plus(encoded("nvfp4"), input_scale_2=ONE)),
    "Quark FNUZ": (
        quark("fp8_e4m3"),
        plus(encoded("fp8_tensor", element="e4m3fnuz"), input_scale=ONE),
    ),
    "compressed-tensors in other tiles": (
        {"quant_method": "compressed-tensors", "config_groups": {"g": {"weights": TILED}}},
        in_tiles(64, 96, "weight_scale"),
    ),
}
ONLY_READ = ["tiles of 256", "tiles of one", "ragged tiles", "compressed-tensors in other tiles"]


def publish(form, folder="ref"):
    settings, (tensors, decoded) = FORMS[form]
    config = {"model_type": "llama4", "dtype": "bfloat16", "quantization_config": settings}
    save_folder(Path(folder), {k: x.contiguous() for k, x in tensors.items()}, config=config)
    return decoded


def forms_of(path):
    return {name: (x.dtype, x.shape) for name, x in load(Path(path)).items()}


@pytest.mark.parametrize("form", FORMS)
def test_it_is_read(form):
    expected = publish(form)
    run("dequantize", "ref", "back")
    assert_same_tensors(load(Path("back")), expected)
    assert "quantization_config" not in read_json(Path("back/config.json"))


@pytest.mark.parametrize("form", FORMS)
def test_a_fine_tune_is_written_like_it(form):
    tuned = {name: (x * 1.37).contiguous() for name, x in publish(form).items()}
    save_folder(Path("in"), tuned, config={"model_type": "llama4"})
    if form in ONLY_READ:
        assert "reads but does not write" in refusal("quantize", "in", "out", "--like", "ref")
        return
    assert "loads wherever ref does" in run("quantize", "in", "out", "--like", "ref").stdout
    assert forms_of("out") == forms_of("ref")
    assert settings_of("out") == settings_of("ref")
    assert run_json("compare", "in", "out")["changed"]["snr_db"] > 14


def test_an_empty_quantized_weight_is_not_imitated():
    tensors = {name: x[:0] if x.ndim == 2 else x for name, x in encoded("nvfp4")[0].items()}
    save_folder(Path("ref"), tensors, config={"quantization_config": MODELOPT})
    run("dequantize", "ref", "in")
    assert "is quantized but empty" in refusal("quantize", "in", "out", "--like=ref")


def test_modelopts_stacks_become_a_matrix_for_each_expert():
    both = weights(3, 128, 96, seed=1), weights(3, 96, 64)
    names = STACK.replace("down", "gate_up"), STACK
    forms = [
        swapped(encoded("nvfp4", "_weight_scale", *pair)) for pair in zip(both, names, strict=True)
    ]
    config = {"model_type": "llama4", "quantization_config": MODELOPT}
    save_folder(Path("in"), forms[0][0] | forms[1][0], config=config)
    run("repack", "in", "out", "--layout=compressed-tensors")
    up = load(Path("out"))[STACK.replace("down", "2.up") + ".weight_packed"]
    assert_same_bits(up, mxcvt.quantize(both[0], "nvfp4").data[2, 64:])


def test_mistrals_own_release():
    tensors, expected = encoded("fp8_block", ".qscale_weight")
    described = {"qformat_weight": "fp8_e4m3", "qscheme_weight": "BLOCK"}
    described |= {"block_size_in": 128, "block_size_out": 128}
    Path("in").mkdir()
    Path("in/params.json").write_text(json.dumps({"dim": 384, "quantization": described}))
    save_file(tensors, "in/consolidated.safetensors")
    run("dequantize", "in", "back")
    assert_same_tensors(load(Path("back")), expected)
    assert read_json(Path("back/params.json")) == {"dim": 384}
    run("quantize", "back", "out", "--like=in")
    assert read_json(Path("out/params.json")) == read_json(Path("in/params.json"))


@pytest.mark.parametrize(
    ("settings", "more", "message"),
    [
        (quark("int4"), {}, "int4"),
        (quark("fp8_e4m3", qscheme="per_channel", ch_axis=1), {}, "ch_axis"),
        (
            quark("fp6_e2m3") | {"layer_quant_config": {"a": {"weight": {"dtype": "fp6_e3m2"}}}},
            {},
            "the same shapes",
        ),
        (MODELOPT, {f"{M}.svdquant_lora_a": weights(2, 2)}, "cannot undo"),
    ],
)
def test_what_would_be_misread_is_refused(settings, more, message):
    save_folder(Path("in"), encoded("nvfp4")[0] | more, config={"quantization_config": settings})
    assert message in refusal("dequantize", "in", "out")


# ---- ComfyUI ----


def layers(**described):
    return {"_quantization_metadata": json.dumps({"layers": described})}


def prefixed(form, prefix):
    return [{prefix + name: x for name, x in part.items()} for part in form]


E4M3 = X.to(torch.float8_e4m3fn)
LEGACY = encoded("fp8_tensor", ".scale_weight")
COMFYUI = {
    "legacy": (
        (LEGACY[0] | {"scaled_fp8": E4M3[0, :0], f"{M}.scale_input": ONE}, LEGACY[1]),
        None,
    ),
    "legacy, with a wide weight": (
        (LEGACY[0] | {"a.weight": X, "a.scale_weight": ONE}, LEGACY[1] | {"a.weight": X}),
        None,
    ),
    "E5M2": (encoded("fp8_tensor", element="e5m2"), layers(**{M: {"format": "float8_e5m2"}})),
    "names without the prefix": (
        prefixed(encoded("fp8_tensor"), "model.diffusion_model."),
        layers(**{M: "float8_e4m3fn"}),
    ),
    "names with a prefix": (
        encoded("fp8_tensor"),
        layers(**{f"model.diffusion_model.{M}": {"format": "float8_e4m3fn"}}),
    ),
    "no scales": (({f"{M}.weight": E4M3}, {f"{M}.weight": E4M3.bfloat16()}), None),
}


@pytest.mark.parametrize("form", COMFYUI)
def test_comfyui(form):
    (tensors, expected), metadata = COMFYUI[form]
    save_file({name: x.clone() for name, x in tensors.items()}, "ref.safetensors", metadata)
    run("dequantize", "ref.safetensors", "in.safetensors")
    assert_same_tensors(load(Path("in.safetensors")), expected)

    run("quantize", "in.safetensors", "out.safetensors", "--like", "ref.safetensors")
    assert forms_of("out.safetensors") == forms_of("ref.safetensors")
    assert read_raw(Path("out.safetensors"))[0]["__metadata__"] == {"format": "pt"} | (
        metadata or {}
    )
    run("quantize", "ref.safetensors", "fp4.safetensors", "--format=nvfp4", "--layout=comfyui")
    assert 19 < run_json("compare", "in.safetensors", "fp4.safetensors")["changed"]["snr_db"] < 24


def test_metadata_that_fits_two_models_is_refused():
    first, second = (prefixed(encoded("fp8_tensor"), prefix)[0] for prefix in ("a.", "b."))
    save_file(first | second, "in.safetensors", layers(**{M: "float8_e4m3fn"}))
    assert "which of several models" in refusal("info", "in.safetensors")


# ---- --like, with whole models ----


@pytest.mark.parametrize(
    "flags",
    [
        "--format=nvfp4 --set=*.self_attn.*=fp8_channel --skip=*layers.1.mlp.* --include=lm_head",
        "--format=nvfp4 --layout=modelopt --activations=dynamic",
        "--format=fp8_block --layout=fp8",
        "--format=mxfp8 --layout=comfyui",
        "--format=nvfp4 --layout=mlx",
        "--format=mxfp6 --layout=mxcvt",
    ],
)
@pytest.mark.parametrize("stacked", [False, True])
def test_like_gives_what_the_same_flags_would(flags, stacked):
    run("quantize", save_model("base", 2, stacked), "ref", *flags.split())
    run("quantize", save_model("in", 2, stacked, seed=100), "direct", *flags.split())
    run("quantize", "in", "out", "--like", "ref")
    assert forms_of("out") == forms_of("ref")
    for name, x in load(Path("direct")).items():
        assert_same_bits(load(Path("out"))[name], x)
    for file in Path("ref").glob("*.json"):
        assert read_json(Path("out", file.name)) == read_json(file)
    run("dequantize", "out", "back")
    assert forms_of("back") == forms_of("in")


def test_like_takes_the_references_types_and_refuses_another_model():
    run("quantize", save_model("base"), "ref", "--format=nvfp4")
    tensors = load(Path("base"))
    save_folder(Path("f32"), {name: x.float() for name, x in tensors.items()})
    run("quantize", "f32", "out", "--like=ref")
    assert forms_of("out") == forms_of("ref")
    for folder, change, message in [
        ("larger", {f"{M}.weight": X}, "same shapes"),
        ("more", {"model.layers.2.mlp.up_proj.weight": X}, "same tensors"),
    ]:
        save_folder(Path(folder), tensors | change)
        assert message in refusal("quantize", folder, "x", "--like=ref")
    assert "nothing to imitate" in refusal("quantize", "base", "x", "--like=base")
    assert "--like's folder" in refusal("quantize", "base", "ref", "--like=ref", "--force")
