"""--set, activations for nvfp4, and the layouts of MLX and the vendors."""

import fnmatch
import re
from pathlib import Path

import pytest
import torch
from command import assert_same_tensors, load, read_json, refusal, run, run_json, save_folder
from models import model_tensors, save_model, settings_of
from safetensors.torch import save_file
from samples import assert_same_bits, weights

import mxcvt

L, OUT = "model.layers.0", Path("out")


def quantize(*flags):
    return run("quantize", "in", OUT, "--force", *flags)


def formats():
    tensors = run_json("info", OUT)["tensors"]
    return {t["name"].removesuffix(".weight"): t["format"] for t in tensors}


def with_format(format):
    return {name.removeprefix("model.layers.") for name, f in formats().items() if f == format}


# ---- --set ----


def test_set_takes_whole_sets_and_the_last_one_counts():
    save_model(experts=2)
    sets = [
        "*.0.*_proj=mxfp8",
        "*.0.self_attn.k_proj=fp8_channel",
        "*.1.mlp.experts.1.up_proj=mxfp4",
    ]
    result = quantize("--format=nvfp4", *(f"--set={each}" for each in sets))
    assert with_format("fp8_channel") == {f"0.self_attn.{x}_proj" for x in "qkv"}
    assert with_format("mxfp4") == {
        f"1.mlp.experts.{i}.{x}_proj" for i in range(2) for x in ("gate", "up", "down")
    }
    assert with_format("nvfp4") == {f"1.self_attn.{x}_proj" for x in "qkvo"}
    assert "so the whole set is fp8_channel: 2 more" in result.stderr

    settings = settings_of(OUT)
    assert settings["format"] == "mixed-precision"
    strategies = {
        "nvfp4": (4, "tensor_group"),
        "mxfp4": (4, "group"),
        "mxfp8": (8, "group"),
        "fp8_channel": (8, "channel"),
    }
    for name, format in formats().items():
        groups = [
            (g["weights"]["num_bits"], g["weights"]["strategy"])
            for g in settings["config_groups"].values()
            if any(re.match(target[3:], name) for target in g["targets"])
        ]
        assert groups == ([strategies[format]] if format in strategies else []), name


def test_set_alone_leaves_the_rest_and_reaches_into_stacks():
    save_model(experts=2, stacked=True)
    quantize("--set=*.1.mlp.experts.down_proj=mxfp4", "--scale-rule=floor")
    assert len(with_format("mxfp4")) == 6
    assert {x for name, x in formats().items() if name.startswith(f"{L}.mlp.experts")} == {"BF16"}


def test_a_rule_is_for_the_formats_that_take_it():
    save_model()
    out = quantize("--format=mxfp4", "--set=*.mlp.*=nvfp4", "--scale-rule=floor").stdout
    assert "mxfp4 with the floor rule" in out
    assert "nvfp4 with the search rule" in out


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--set=lm_head=fp8_channel", "an output head); add --include"),
        ("--set=*embed_tokens=fp8_channel", "an embedding); leave that out"),
        ("--include=*embed_tokens", "an embedding); leave that out"),
        ("--only=*norm", "not a matrix"),
        ("--set=typo=mxfp8", "matches no tensor"),
        ("--include=typo", "matches no tensor"),
    ],
)
def test_a_request_without_effect_is_an_error_with_its_cause(flag, cause):
    save_model()
    assert cause in refusal("quantize", "in", OUT, "--format=nvfp4", flag)
    assert not OUT.exists()


def test_a_head_takes_its_own_format_once_it_is_included():
    save_model()
    quantize("--format=nvfp4", "--set=lm_head=fp8_channel", "--include=lm_head")
    assert formats()["lm_head"] == "fp8_channel"


# ---- Activations ----


@pytest.mark.parametrize(
    ("layout", "name", "usual", "down"),
    [("compressed-tensors", "input_global_scale", [1], [0.25]), ("modelopt", "input_scale", 1, 4)],
)
def test_nvfp4_activations(layout, name, usual, down):
    save_model(experts=2)
    result = quantize("--format=nvfp4", "--layout", layout, "--activations=dynamic")
    assert "clip above 2688, or 10752 in down projections" in result.stderr
    stored = load(OUT)
    for module in with_format("nvfp4"):
        scale = stored[f"model.layers.{module}.{name}"]
        assert (scale.dtype, scale.tolist()) == (torch.float32, down if "down" in module else usual)
    run("dequantize", OUT, "back")
    assert load(Path("back")).keys() == load(Path("in")).keys()


# ---- mxfp6 ----


def test_mxfp6_goes_to_an_engine():
    save_model()
    assert "loads in vLLM" in quantize("--format=mxfp6").stdout
    q = mxcvt.quantize(model_tensors()[f"{L}.mlp.up_proj.weight"], "mxfp6", scale_rule="even")
    assert_same_bits(load(OUT)[f"{L}.mlp.up_proj.weight_packed"], q.data)
    assert settings_of(OUT)["format"] == "mxfp6-pack-quantized"


@pytest.mark.parametrize(
    ("model_type", "tensors"),
    [
        ("openai-gpt", {"h.0.mlp.c_fc.weight": weights(32, 32)}),
        ("qwen3_moe", model_tensors(2)),
        ("llama", {"a.0.b.weight": weights(2, 32)}),
    ],
)
def test_mxfp6_needs_our_layout_where_no_engine_would_load_it_all(model_type, tensors):
    save_folder(Path("in"), tensors, config={"model_type": model_type})
    assert "--layout mxcvt" in refusal("quantize", "in", OUT, "--format=mxfp6")
    assert not OUT.exists()
    quantize("--format=mxfp6", "--layout=mxcvt")
    assert run_json("info", OUT)["layout"] == "mxcvt"


# ---- The vendors' ----


@pytest.mark.parametrize(
    ("layout", "format", "algorithm", "scale_name", "shape"),
    [
        ("modelopt", "nvfp4", "W4A16_NVFP4", "weight_scale", (384, 16)),
        ("modelopt", "mxfp8", "MXFP8", "weight_scale", (384, 8)),
        ("modelopt", "fp8_tensor", "FP8", "weight_scale", ()),
        ("modelopt", "fp8_channel", "FP8_PER_CHANNEL_PER_TOKEN", "weight_scale", (384,)),
        ("modelopt", "fp8_block", "FP8_PB_WO", "weight_scale", (3, 1, 2, 1)),
        ("fp8", "fp8_block", None, "weight_scale_inv", (3, 2)),
        ("fp8", "fp8_tensor", None, "weight_scale", ()),
    ],
)
def test_a_vendors_tensors(layout, format, algorithm, scale_name, shape):
    save_model(rows=384, cols=256)
    rule = "floor" if format == "mxfp8" else "amax"
    fixed = ["--activations=dynamic"] if algorithm == "FP8" else []
    result = quantize("--format", format, "--layout", layout, "--scale-rule", rule, *fixed)
    assert ("clip above 448" in result.stderr) == (algorithm == "FP8")
    name, stored = f"{L}.mlp.down_proj", load(OUT)
    q = mxcvt.quantize(load(Path("in"))[f"{name}.weight"], format)
    assert_same_bits(stored[f"{name}.weight"], q.data)
    assert_same_bits(stored[f"{name}.{scale_name}"], q.scales)
    assert stored[f"{name}.{scale_name}"].shape == shape
    assert settings_of(OUT).get("quant_algo") == algorithm
    if algorithm:
        assert read_json(OUT / "hf_quant_config.json")["quantization"]["quant_algo"] == algorithm
    assert formats()[name] == format
    run("dequantize", OUT, "back")
    assert torch.equal(load(Path("back"))[f"{name}.weight"], mxcvt.dequantize(q))
    assert sorted(path.name for path in Path("back").glob("*.[!m]*")) == [
        "config.json",
        "model.safetensors",
    ]


def test_modelopts_list_excludes_just_the_wide_modules():
    """vLLM looks for each entry within a name, and also takes it for a glob."""
    more = [f"{L}.mlp.gate", "visual.blocks.0.attn.q_proj", "proj"]
    save_folder(Path("in"), model_tensors() | {f"{name}.weight": weights(32, 32) for name in more})
    quantize("--format=nvfp4", "--layout=modelopt", "--skip=*.1.self_attn.k_proj")
    joined = {f"model.layers.{i}.self_attn.qkv_proj": f for i, f in enumerate(["nvfp4", "BF16"])}
    others = {f"{L}.mlp.gate_up_proj": "nvfp4", "visual.layers.0.attention.qkv": "BF16"}
    for name, format in (formats() | joined | others).items():
        excluded = any(e in name or fnmatch.fnmatch(name, e) for e in settings_of(OUT)["ignore"])
        assert excluded == (format == "BF16") or name == "model.norm", name


def test_lists_of_names_are_only_for_engines_that_read_them_so():
    tensors = {f"model.layers.{i}.self_attn.q_b_proj.weight": weights(32, 32) for i in range(2)}
    save_folder(Path("in"), tensors, config={"model_type": "deepseek_v3"})
    assert "loads in SGLang" in quantize("--format=nvfp4", "--layout=modelopt").stdout
    assert "not in SGLang" in quantize("--format=nvfp4", "--layout=modelopt", "--skip=*.1.*").stdout
    save_folder(Path("bert"), tensors, config={"model_type": "bert"})
    assert "only list names" in refusal(
        "quantize", "bert", "x", "--format=fp8_tensor", "--layout=fp8"
    )


def test_the_fp8_layout_lists_wide_modules_under_the_engines_names_too():
    other = {"model.layers.1.mlp.vision_experts.0.up_proj.weight": weights(128, 128)}
    save_folder(Path("in"), model_tensors(2) | other, config={"model_type": "qwen3_moe"})
    quantize(
        "--format=fp8_block", "--layout=fp8", "--skip=*layers.0.*.up_proj", "--skip=*.1.*q_proj"
    )
    wide = settings_of(OUT)["modules_to_not_convert"]
    assert {"lm_head", f"{L}.mlp.experts", "model.layers.1.self_attn.qkv_proj"} <= {*wide}
    assert not any("layers.0.self_attn" in name or "1.mlp.experts" in name for name in wide)


def test_transformers_is_not_promised_short_tiles():
    for rows, verdict in ((256, "loads"), (192, "not")):
        save_folder(Path(verdict), {f"{L}.mlp.down_proj.weight": weights(rows, 128)})
        result = run("quantize", verdict, OUT, "--format=fp8_block", "--layout=fp8", "--force")
        assert f"{verdict} in transformers" in result.stdout


# ---- MLX ----


@pytest.mark.parametrize(
    ("format", "bits", "group", "options"),
    [
        ("mxfp4", 4, 32, {"scale_rule": "even"}),
        ("mxfp8", 8, 32, {"scale_rule": "rceil"}),
        ("nvfp4", 4, 16, {"scale_rule": "search_subnormal", "tensor_scale": 1}),
    ],
)
def test_mlx(format, bits, group, options):
    save_model(experts=3)
    assert "loads in mlx-lm" in quantize("--format", format, "--layout=mlx").stdout
    mode = {"group_size": group, "bits": bits, "mode": format}
    assert read_json(OUT / "config.json")["quantization"] == mode

    source, stored = load(Path("in")), load(OUT)
    ups = [f"{L}.mlp.experts.{i}.up_proj.weight" for i in range(3)]
    q = mxcvt.quantize(torch.stack([source[name] for name in ups]), format, **options)
    data, scales = (stored[f"{L}.mlp.switch_mlp.up_proj.{part}"] for part in ("weight", "scales"))
    assert (data.dtype, data.shape) == (torch.uint32, (3, 128, 4 * bits))
    assert (scales.dtype, scales.shape) == (torch.uint8, (3, 128, 128 // group))
    assert_same_bits(data, q.data)
    assert_same_bits(scales, q.scales)

    run("dequantize", OUT, "back")
    back = load(Path("back"))
    assert back.keys() == source.keys()
    assert_same_tensors(
        {name: back[name] for name in ups}, dict(zip(ups, mxcvt.dequantize(q), strict=True))
    )
    assert read_json(Path("back/config.json")) == read_json(Path("in/config.json"))


def test_mlx_lists_the_modules_in_other_formats():
    save_model()
    quantize("--format=mxfp4", "--layout=mlx", "--set=*.0.mlp.down_proj=mxfp8")
    mxfp8 = {"group_size": 32, "bits": 8, "mode": "mxfp8"}
    assert settings_of(OUT) == {
        "group_size": 32,
        "bits": 4,
        "mode": "mxfp4",
        f"{L}.mlp.down_proj": mxfp8,
    }


def test_a_weight_too_large_for_nvfp4_without_a_tensor_scale():
    save_folder(Path("in"), {"a.weight": torch.full((2, 32), 3000.0)})
    assert "ends at 2688" in refusal("quantize", "in", OUT, "--format=nvfp4", "--layout=mlx")


@pytest.mark.parametrize(
    ("model_type", "moves"), [("llama", True), ("qwen3_next", False), ("gemma4_text", False)]
)
def test_what_mlx_saved_moves_only_if_it_left_the_tensors_alone(model_type, moves):
    save_folder(Path("in"), {}, config={"model_type": model_type})
    save_file(model_tensors(), "in/model.safetensors", {"format": "mlx"})
    quantize("--format=mxfp4", "--layout=mlx")
    result = run("repack", OUT, "other", "--layout=compressed-tensors", status=not moves)
    assert ("MLX changed" in result.stderr) != moves


@pytest.mark.parametrize(
    ("flags", "formats"),
    [
        ([], ["BF16", "BF16"]),
        (["--include=*embed_tokens", "--include=lm_head"], ["mxfp8", "mxfp8"]),
        (["--include=*", "--set=lm_head=nvfp4"], ["mxfp8", "nvfp4"]),
    ],
)
def test_mlx_gives_included_embeddings_and_heads_eight_bits(flags, formats):
    run("quantize", save_model(), "out", "--format=nvfp4", "--layout=mlx", *flags)
    found = {tensor["name"]: tensor["format"] for tensor in run_json("info", "out")["tensors"]}
    assert [found["model.embed_tokens.weight"], found["lm_head.weight"]] == formats
    assert found["model.layers.0.mlp.up_proj.weight"] == "nvfp4"


def test_only_gguf_has_q8_0():
    assert "only GGUF" in refusal("quantize", save_model(), "out", "--format=q8_0", status=2)
