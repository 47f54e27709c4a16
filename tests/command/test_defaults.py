"""No default loses or guesses anything, along any chain of commands."""

import json
import os
import resource
from pathlib import Path

import pytest
import torch
from command import assert_same_tensors, load, read_json, refusal, run, save_folder
from models import model_tensors, save_model, settings_of
from safetensors.torch import save_file
from samples import assert_same_bits, bits, weights
from test_calibration import collect

import mxcvt

CT, OUT = "compressed-tensors", Path("out")
ATTENTION = "model.layers.0.self_attn"
DOWN = "model.layers.0.mlp.down_proj"


def values(path):
    run("dequantize", path, "values.safetensors", "--dtype=f32", "--force")
    return load(Path("values.safetensors"))


def edit(folder, tensors=None, without=(), **settings):
    folder = Path(folder)
    kept = {name: x for name, x in load(folder).items() if name not in without}
    save_file(kept | (tensors or {}), folder / "model.safetensors")
    config = read_json(folder / "config.json")
    config["quantization_config"] |= settings
    (folder / "config.json").write_text(json.dumps(config))


def activations_of(folder):
    return settings_of(folder)["config_groups"]["group_0"]["input_activations"]


# ---- fp8_block ----


def are_powers_of_two(scales):
    return bool((scales.float().frexp().mantissa == 0.5).all())


@pytest.mark.parametrize("layout", [CT, "modelopt", "fp8", "mxcvt"])
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_fp8_block_has_scales_that_are_powers_of_two(layout, dtype):
    x = weights(384, 256, dtype=getattr(torch, dtype))
    x[:128, :128] = 0
    x[128:256] *= 2**-12  # below what f16 scales could reach
    save_folder(Path("in"), {f"{DOWN}.weight": x}, config={"dtype": dtype, "model_type": "qwen3"})
    run("quantize", "in", OUT, "--format=fp8_block", "--layout", layout)
    (scales,) = (t for name, t in load(OUT).items() if "scale" in name)
    assert are_powers_of_two(scales)
    found = values(OUT)[f"{DOWN}.weight"]
    exact = mxcvt.quantize(x, "fp8_block", scale_type="e8m0", scale_rule="rceil")
    assert torch.equal(found[256:], mxcvt.dequantize(exact, "f32")[256:])
    assert (found - x)[128:256].norm() < 0.04 * x[128:256].float().norm()


@pytest.mark.parametrize("rule", ["amax", "rceil"])
def test_like_follows_the_references_kind_of_scales(rule):
    save_model(rows=256)
    run("quantize", "in", "reference", "--format=fp8_block", "--layout=fp8", "--scale-rule", rule)
    run("quantize", "in", OUT, "--like=reference")
    assert are_powers_of_two(load(OUT)[f"{DOWN}.weight_scale_inv"]) == (rule == "rceil")
    assert_same_tensors(values(OUT), values("reference"))


# ---- Scales of activations ----


def test_modelopt_guesses_no_scale_unless_asked():
    save_model()
    command = "quantize", "in", OUT, "--format=fp8_tensor", "--layout=modelopt", "--force"
    assert "--calibration STATS" in refusal(*command)
    assert "--activations dynamic" in refusal(*command)
    statistics = collect(model_tensors(), 64, 0)
    assert run(*command, "--calibration=stats").stderr == ""
    expected = 2 * statistics[f"{DOWN}.weight"].amax / 448
    assert float(load(OUT)[f"{DOWN}.input_scale"]) == pytest.approx(expected)


def test_comfyui_quantizes_fp8_activations_only_under_a_measured_scale():
    save_model()
    collect({name: x for name, x in model_tensors().items() if ".0." in name}, 64, 0)
    run("quantize", "in", OUT, "--format=fp8_tensor", "--layout=comfyui", "--calibration=stats")
    stored = load(OUT)
    for module, is_measured in ((DOWN, True), (DOWN.replace("0", "1"), False)):
        marker = json.loads(bits(stored[f"{module}.comfy_quant"]))
        assert (f"{module}.input_scale" in stored) == is_measured
        assert marker.get("full_precision_matrix_mult", False) != is_measured


@pytest.mark.parametrize(
    ("format", "layout"),
    [
        ("fp8_channel", CT),
        ("fp8_tensor", CT),
        ("mxfp4", CT),
        ("fp8_tensor", "fp8"),
        ("fp8_channel", "modelopt"),
    ],
)
def test_repack_keeps_dynamic_activations(format, layout):
    save_model()
    run("quantize", "in", "0", "--format", format, "--layout", layout, "--activations=dynamic")
    run("repack", "0", OUT, "--layout", CT)
    assert activations_of(OUT)["dynamic"] is True
    run("repack", "0", "none", "--layout", CT, "--activations=none")
    assert activations_of("none") is None


def calibrated(folder, format="nvfp4", layout="modelopt", experts=0):
    save_model(experts=experts)
    collect(model_tensors(experts), 64, 0)
    flags = "--calibration=stats", "--activations=static"
    run("quantize", "in", folder, "--format", format, "--layout", layout, *flags)
    return load(Path(folder))


@pytest.mark.parametrize("flags", [[], ["--activations=dynamic"]])
def test_an_expert_without_a_scale_takes_its_siblings(flags):
    calibrated("0", experts=3)
    down = "model.layers.0.mlp.experts.{}.down_proj.input_".format
    scales = {down(0) + "scale": torch.tensor(0.125), down(2) + "scale": torch.tensor(0.5)}
    edit("0", scales, without=[down(1) + "scale"])
    run("repack", "0", OUT, "--layout", CT, *flags)
    assert [float(load(OUT)[down(i) + "global_scale"]) for i in range(3)] == [8, 2, 2]


def test_a_missing_scale_is_neither_guessed_nor_the_end_of_the_others():
    source = calibrated("0")
    edit("0", without=[f"{DOWN}.input_scale"])
    assert "--activations dynamic" in refusal("repack", "0", OUT, "--layout=modelopt")
    assert (
        "fixed scales"
        in run("repack", "0", OUT, "--layout=modelopt", "--activations=dynamic").stderr
    )
    name = f"{ATTENTION}.o_proj.input_scale"
    assert load(OUT)[name] == source[name]


def test_repack_keeps_static_scales_beside_fp8_channel():
    source = calibrated("0", "fp8_channel", CT)
    run("repack", "0", OUT, "--layout", CT)
    assert load(OUT)[f"{DOWN}.input_scale"] == source[f"{DOWN}.input_scale"]


# ---- The KV cache ----

CACHE = {"num_bits": 8, "type": "float", "strategy": "tensor", "dynamic": False}


def with_a_cache(folder, keys=0.5, values=0.25):
    run("quantize", "in", folder, "--format=fp8_block")
    scales = {"k": keys, "v": values}
    tensors = {f"{ATTENTION}.{kind}_scale": torch.tensor([x]) for kind, x in scales.items()}
    edit(folder, tensors, kv_cache_scheme=CACHE)


def test_the_caches_scales_go_through_every_layout_that_has_them():
    save_model()
    with_a_cache("0")
    names = {"modelopt": ("k_proj.k", "v_proj.v"), "fp8": "kv", CT: "kv"}
    for step, layout in enumerate(["modelopt", "modelopt", "fp8", CT, CT], 1):
        result = run("repack", step - 1, step, "--layout", layout)
        assert "carried" not in result.stderr
        assert ("--kv-cache-dtype fp8" in result.stdout) == (layout == "fp8")
        stored, settings = load(Path(str(step))), settings_of(str(step))
        assert [float(stored[f"{ATTENTION}.{n}_scale"]) for n in names[layout]] == [0.5, 0.25]
        if layout == CT:
            assert CACHE.items() <= settings["kv_cache_scheme"].items()
        else:
            assert settings["kv_cache_quant_algo"] == "FP8"
        assert values(step).keys() == model_tensors().keys()


def test_a_cache_that_the_layout_cannot_describe_is_refused():
    save_model()
    with_a_cache("0")
    edit("0", kv_cache_scheme=CACHE | {"strategy": "attn_head"})
    assert "KV cache" in refusal("repack", "0", OUT, "--layout=modelopt")


@pytest.mark.parametrize(
    "name", ["k_scale", "k_proj.k_scale", "o_proj.output_scale", "o_proj.scale"]
)
@pytest.mark.parametrize(
    "flags",
    ["nvfp4 --layout=modelopt", "nvfp4 --layout=modelopt --activations=dynamic",
     "fp8_block --layout=fp8", "fp8_tensor --layout=fp8", "nvfp4 --activations=dynamic"],
)  # fmt: skip
def test_a_models_own_parameter_survives(name, flags):
    own = {f"{ATTENTION}.{name}": weights(1)}
    save_folder(Path("in"), model_tensors() | own)
    run("quantize", "in", "0", "--format", *flags.split())
    run("repack", "0", "1", "--layout", CT)
    run("quantize", "1", "2", "--like=0")
    found = values("2")
    assert found.keys() == load(Path("in")).keys()
    assert_same_bits(found[f"{ATTENTION}.{name}"], own[f"{ATTENTION}.{name}"])


# ---- --like ----


def test_like_keeps_the_inputs_codes_and_scales():
    source = calibrated("0")
    save_folder(Path("base"), model_tensors(seed=50), config={"dtype": "bfloat16"})
    run("quantize", "base", "reference", "--format=nvfp4", "--activations=dynamic")
    run("quantize", "0", OUT, "--like=reference")
    stored = load(OUT)
    assert_same_bits(stored[f"{DOWN}.weight_packed"], source[f"{DOWN}.weight"])
    assert_same_bits(stored[f"{DOWN}.weight_scale"], source[f"{DOWN}.weight_scale"])
    assert stored[f"{DOWN}.input_global_scale"] == 1 / source[f"{DOWN}.input_scale"]


def test_like_keeps_the_inputs_cache():
    save_model()
    with_a_cache("0")
    with_a_cache("1", 2.0, 4.0)
    run("repack", "1", "reference", "--layout=modelopt")
    assert "carried" not in run("quantize", "0", OUT, "--like=reference").stderr
    assert load(OUT)[f"{ATTENTION}.v_proj.v_scale"] == 0.25


def test_like_makes_no_inf():
    half = {name: x.half() for name, x in model_tensors().items()}
    save_folder(Path("base"), half, config={"dtype": "float16"})
    save_folder(
        Path("in"), model_tensors() | {"model.norm.weight": torch.full((128,), 1e5).bfloat16()}
    )
    run("quantize", "base", "reference", "--format=nvfp4")
    assert "too large for the reference's F16" in refusal("quantize", "in", OUT, "--like=reference")
    assert not OUT.exists()


def test_repack_makes_no_inf():
    save_model()
    run("quantize", "in", "0", "--format=nvfp4", "--layout=modelopt")
    edit("0", {f"{DOWN}.weight_scale_2": torch.tensor(0.0)})
    assert "would not be finite" in refusal("repack", "0", OUT, "--layout", CT)


# ---- nvfp4 without a tensor scale ----


@pytest.mark.parametrize("layout", [CT, "modelopt"])
@pytest.mark.parametrize("experts", [0, 2])
def test_subnormal_scales_are_shifted_exactly_and_back(layout, experts):
    save_model(experts=experts)
    run("quantize", "in", "0", "--format=nvfp4", "--layout=mlx")
    assert (load(Path("0"))[f"{ATTENTION}.q_proj.scales"] < 8).any()
    run("repack", "0", OUT, "--layout", layout)
    stored = load(OUT)
    scales = [x.float() for name, x in stored.items() if name.endswith(".weight_scale")]
    assert min(float(x[x > 0].min()) for x in scales) >= 2**-6
    whole = "weight_global_scale" if layout == CT else "weight_scale_2"
    assert len({float(stored[f"{ATTENTION}.{p}_proj.{whole}"]) for p in "qkv"}) == 1
    assert_same_tensors(values(OUT), values("0"))
    run("repack", OUT, "back", "--layout=mlx")
    assert_same_tensors(load(Path("back")), load(Path("0")))


def test_scales_that_cannot_be_shifted_are_refused():
    x = weights(128, 128)
    x[0, 0] = 2000
    save_folder(Path("in"), {f"{DOWN}.weight": x})
    run("quantize", "in", "0", "--format=nvfp4", "--layout=mlx")
    assert "use quantize" in refusal("repack", "0", OUT, "--layout", CT)
    assert "search" in run("quantize", "0", OUT, "--format=nvfp4").stdout


# ---- --resume ----


def test_resume_tells_files_of_the_same_size_and_times_apart():
    for seed, name in enumerate("ab"):
        layers = [
            {f"model.layers.{i}.mlp.down_proj.weight": weights(8 << 6 * i, 128, seed=seed)}
            for i in (0, 1)
        ]
        save_folder(Path(name), *layers)
    files = list(Path().glob("*/*"))
    for _ in range(100):  # until the clock does not tick in between
        for path in files:
            os.utime(path, (0, 0))
        if len({path.stat().st_ctime_ns for path in files}) == 1:
            break

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192))

    run("quantize", "a", OUT, "--format=mxfp4", status=1, preexec_fn=fill_the_disk)
    assert "starting again" in run("quantize", "b", OUT, "--format=mxfp4", "--resume").stderr
    run("quantize", "b", "fresh", "--format=mxfp4")
    assert_same_tensors(load(OUT), load(Path("fresh")))
