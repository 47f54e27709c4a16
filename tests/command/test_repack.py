"""Moving a quantized model to another layout."""

import json
import math
from pathlib import Path

import pytest
import torch
from command import assert_same_tensors, load, refusal, run, run_json, save_folder, snapshot
from models import model_tensors, save_model, settings_of
from safetensors.torch import save_file
from samples import bits, weights

CT = "compressed-tensors"
Q, DOWN = "model.layers.0.self_attn.q_proj", "model.layers.0.mlp.down_proj"


def travel(*layouts, start="0"):
    for number, layout in enumerate(layouts, 1):
        run("repack", start, start := str(number), "--layout", layout)
    return Path(start)


def all_bits(folder):
    return {name: (x.dtype, x.shape, bits(x)) for name, x in load(Path(folder)).items()}


def largest_error(a, b):
    report = run_json("compare", a, b)
    assert report["not_compared"] == {}
    return report["overall"]["max_error"]


@pytest.mark.parametrize(
    ("format", "flags", "layouts"),
    [
        ("nvfp4", "", f"modelopt comfyui {CT}"),
        ("nvfp4", "--activations=dynamic", f"modelopt comfyui {CT}"),
        ("nvfp4", "", f"mxcvt {CT}"),
        ("mxfp8", "", f"modelopt comfyui mlx mxcvt {CT}"),
        ("mxfp4", "", f"mlx mxcvt {CT}"),
        ("mxfp6", "", f"mxcvt {CT}"),
    ],
)
@pytest.mark.parametrize("shape", [(128, 128), (50, 96), (130, 8512)])
def test_a_round_trip_leaves_every_code_unchanged(format, flags, layouts, shape):
    tensors = model_tensors()
    tensors[f"{DOWN}.weight"] = weights(*shape)
    save_folder(Path("in"), tensors)
    run("quantize", "in", "0", "--format", format, *flags.split())
    back = travel(*layouts.split())
    assert all_bits(back) == all_bits("0")
    assert settings_of(back) == settings_of("0")
    assert {largest_error("0", number) for number in range(1, int(back.name))} == {0}


@pytest.mark.parametrize(
    ("format", "layouts"),
    [
        ("fp8_block", "fp8 modelopt mxcvt"),
        ("fp8_channel", "modelopt mxcvt"),
        ("fp8_tensor", "fp8 comfyui mxcvt"),
    ],
)
def test_fp8_scales_only_widen(format, layouts):
    save_model(rows=384, cols=256)
    run("quantize", "in", "0", "--format", format)
    before, after = load(Path("0")), load(travel(*layouts.split(), CT))
    assert_same_tensors(after, {k: x.float() if "scale" in k else x for k, x in before.items()})


@pytest.mark.parametrize("stacked", [False, True])
@pytest.mark.parametrize(
    ("format", "layout"), [("nvfp4", "modelopt"), ("nvfp4", "mxcvt"), ("mxfp4", "mlx")]
)
def test_experts(stacked, format, layout):
    save_model(experts=3, stacked=stacked)
    run("quantize", "in", "0", "--format", format)
    assert all_bits(travel(layout, CT)) == all_bits("0")
    run("dequantize", "1", "back")
    assert load(Path("back")).keys() == load(Path("in")).keys()


def test_a_stack_is_cut_into_its_experts():
    save_model(experts=3, stacked=True)
    run("quantize", "in", "0", "--format=mxfp4", "--layout=mxcvt")
    run("quantize", "in", "direct", "--format=mxfp4")
    assert all_bits(travel(CT)) == all_bits("direct")


@pytest.mark.parametrize(
    ("format", "first", "second", "reason"),
    [
        ("nvfp4", CT, "mlx", "no place for its tensor scale"),
        ("nvfp4", "comfyui", CT, "another tensor scale"),
        ("mxfp4", CT, "modelopt", "its mxfp4 codes"),
        ("mxfp8_e5m2", "mxcvt", CT, "its mxfp8_e5m2 codes"),
        ("nvfp4 --include=*embed*", "mlx", CT, "an embedding"),
        ("mxfp8 --skip=*.q_proj", "mxcvt", CT, "not in its format"),
        ("fp8_tensor --set=*.mlp.*=fp8_block", CT, "fp8", "one format for a whole model"),
    ],
)
def test_what_cannot_be_moved_is_refused(format, first, second, reason):
    save_model(rows=256)
    run("quantize", "in", "0", "--layout", first, "--format", *format.split())
    assert reason in refusal("repack", "0", "out", "--layout", second)
    assert not Path("out").exists()


def test_a_wide_model_is_refused():
    assert "nothing to repack" in refusal("repack", save_model(), "out", "--layout=mlx")


def test_it_says_what_it_cannot_keep():
    save_model()
    run("quantize", "in", "0", "--format=nvfp4", "--layout=modelopt")
    assert run("repack", "0", "same", "--layout=comfyui").stderr == ""
    assert "last bit" in run("repack", "0", "other", "--layout", CT).stderr
    cache = {"model.layers.0.self_attn.k_proj.k_scale": torch.tensor(2.0)}
    save_file(load(Path("0")) | cache, "0/model.safetensors")
    declared = {"quantization": {"quant_algo": "W4A16_NVFP4", "kv_cache_quant_algo": "FP8"}}
    Path("0/hf_quant_config.json").write_text(json.dumps(declared))
    assert "not carried over" in run("repack", "0", "less", "--layout=comfyui").stderr


@pytest.mark.parametrize(
    ("format", "name", "value"),
    [("nvfp4", "input_global_scale", 8), ("fp8_tensor", "input_scale", 1 / 8)],
)
def test_calibrated_scales_of_activations_go_along(format, name, value):
    save_model()
    run("quantize", "in", "0", "--format", format, "--layout=modelopt", "--activations=dynamic")
    stored = load(Path("0"))
    save_file(stored | {f"{DOWN}.input_scale": torch.tensor(1 / 8)}, "0/model.safetensors")
    out = travel(CT)
    assert load(out)[f"{DOWN}.{name}"].tolist() == [value]
    activations = settings_of(out)["config_groups"]["group_0"]["input_activations"]
    assert activations["dynamic"] == ("local" if format == "nvfp4" else False)
    run("repack", "0", "without", "--layout", CT, "--activations=none")
    assert not any("input" in name for name in load(Path("without")))


def test_quantize_moves_the_codes_that_it_can():
    save_model()
    run("quantize", "in", "0", "--format=nvfp4", "--layout=comfyui", "--scale-rule=amax")
    result = run("quantize", "0", "out", "--format=nvfp4", "--layout=modelopt")
    assert "nvfp4 with its codes unchanged, in the modelopt layout: 4 of" in result.stdout
    assert "nvfp4 with the search rule, in the modelopt layout: 10 of" in result.stdout
    errors = {t["name"]: t["max_error"] for t in run_json("compare", "0", "out")["tensors"]}
    assert errors[f"{DOWN}.weight"] == 0 < errors[f"{Q}.weight"]
    scales = {
        float(x)
        for name, x in load(Path("out")).items()
        if name.endswith("_scale_2") and "0.self_attn" in name
    }
    assert len(scales) == 2  # o_proj's, and one for the three that engines join


def test_threads_change_nothing():
    save_model(rows=1100, cols=1024)
    run("quantize", "in", "0", "--format=nvfp4", "--only=*.o_proj")
    for threads in (1, 3):
        run("repack", "0", f"t{threads}", "--layout=comfyui", "--threads", threads)
    assert snapshot(Path("t1")) == snapshot(Path("t3"))


# ---- From mxfp4 to nvfp4 ----


def as_mxfp4(tensors):
    save_folder(Path("wide"), tensors)
    run("quantize", "wide", "0", "--format=mxfp4")


@pytest.mark.parametrize("layout", [CT, "modelopt", "comfyui", "mlx", "mxcvt"])
def test_mxfp4_becomes_nvfp4_with_every_value(layout):
    tensors = model_tensors(rows=1100)
    tensors[f"{DOWN}.weight"][3] = 0  # whose scales are far below any other
    tensors[f"{DOWN}.weight"][5:9] *= 1000
    as_mxfp4(tensors)
    said = run("quantize", "0", "out", "--format=nvfp4", "--layout", layout).stdout
    assert "with mxfp4's values" in said
    assert largest_error("0", "out") == 0


def test_the_amax_rule_has_mxfp4_rounded_again():
    as_mxfp4(model_tensors())
    run("quantize", "0", "out", "--format=nvfp4", "--scale-rule=amax")
    assert largest_error("0", "out") > 0


@pytest.mark.parametrize("top", [2.0**-90, 1.0, 2.0**100])
def test_only_the_blocks_past_nvfp4s_range_are_rounded(top):
    steps = 2.0 ** -torch.arange(20.0)[:, None]
    x = torch.tensor([6, 0.5, -1.5, 3] * 8) * steps * top
    as_mxfp4({f"{DOWN}.weight": x})
    run("quantize", "0", "out", "--format=nvfp4")
    run("dequantize", "out", "back", "--dtype=f32")
    found = load(Path("back"))[f"{DOWN}.weight"]
    assert (found == x).all(1).tolist() == [True] * 15 + [False] * 5
    assert (found - x).abs().max() <= top * 2.0**-14
    assert load(Path("out"))[f"{DOWN}.weight_scale"].float().min() == 2.0**-6  # for Marlin


def test_a_sibling_that_was_not_mxfp4_takes_the_same_tensor_scale():
    save_model()
    run("quantize", "in", "0", f"--set={Q}=mxfp4", "--layout=mxcvt")
    run("quantize", "0", "out", "--format=nvfp4")
    scales = {float(load(Path("out"))[f"{Q[:-6]}{x}_proj.weight_global_scale"]) for x in "qkv"}
    assert len(scales) == 1
    errors = {t["name"]: t["max_error"] for t in run_json("compare", "0", "out")["tensors"]}
    assert errors[f"{Q}.weight"] == 0
    assert math.frexp(*scales)[0] == 0.5
    assert run_json("compare", "0", "out")["changed"]["snr_db"] > 18
