"""What vLLM, SGLang and transformers need of a checkpoint. tests/engines runs the real loaders."""

import random
import re
from pathlib import Path

import pytest
import torch
from command import assert_same_tensors, load, read_json, refusal, run, run_json, save_folder
from samples import assert_same_bits, bits, weights

import mxcvt

L = "model.layers.0"
OUT = Path("out")


def linears(parent, names, rows=128, cols=128):
    return {
        f"{parent}.{name}.weight": weights(rows, cols, seed=i) / 2**i
        for i, name in enumerate(names.split())
    }


def experts(layer=L):
    each = (linears(f"{layer}.mlp.experts.{i}", "gate_proj up_proj down_proj") for i in range(2))
    return {name: x for one in each for name, x in one.items()}


def save(tensors, **config):
    return save_folder(Path("in"), linears(f"{L}.self_attn", "o_proj") | tensors, config=config)


def quantize(format, *flags, source="in", out=OUT):
    return run("quantize", source, out, "--format", format, "--force", *flags)


def settings(folder=OUT):
    return read_json(folder / "config.json")["quantization_config"]


def matches(entries, name):
    return any(re.match(e[3:], name) if e.startswith("re:") else e == name for e in entries)


def declared(name):
    """The weights' strategy under an engine's name for a module, or None."""
    groups = [g for g in settings()["config_groups"].values() if matches(g["targets"], name)]
    assert len(groups) <= 1
    assert not (groups and matches(settings()["ignore"], name))
    return groups[0]["weights"]["strategy"] if groups else None


def quantized():
    return {name.removesuffix(".weight_scale") for name in load(OUT) if name.endswith("t_scale")}


def activations():
    return settings()["config_groups"]["group_0"]["input_activations"]


def engines(result):
    return re.findall(r"^loads in (\w+)", result.stdout, re.MULTILINE)


# ---- What is quantized ----


@pytest.mark.parametrize(
    ("model_type", "module", "reason"),
    [
        ("llama", f"{L}.self_attn.never_seen", "not known to be a projection"),
        ("llama", "model.pooler.dense", "outside the repeated blocks"),
        ("llama", "model.speech_tower.layers.0.fc1", "a vision or audio tower"),
        ("minicpmo", "vpm.encoder.layers.0.mlp.fc1", "a vision or audio tower"),
        ("deepseek_v32", f"{L}.self_attn.indexer.wk", "an engine loads it only unquantized"),
        (
            "glm_moe_dsa",
            f"{L}.self_attn.indexer.weights_proj",
            "an engine loads it only unquantized",
        ),
        ("deepseek_v3", "model.layers.61.eh_proj", "an engine loads it only unquantized"),
        ("deepseek_v3", "model.layers.61.shared_head.head", "an engine loads it only unquantized"),
        ("deepseek_v3", f"{L}.self_attn.kv_b_proj", "an engine needs its plain shape"),
        ("deepseek_v3", f"{L}.self_attn.q_a_proj", "an engine cannot join its tensor scale"),
        ("deepseek_v4", "layers.0.attn.compressor.wkv", "an engine loads it only unquantized"),
        ("falcon_h1", f"{L}.mamba.in_proj", "an engine loads it only unquantized"),
        ("llama4", f"{L}.self_attn.q_proj", "an engine loads it only unquantized"),
        ("bloom", "h.0.self_attention.query_key_value", "an engine reorders its rows"),
        ("nomic_bert", "encoder.layers.0.attn.Wqkv", "transformers splits it"),
    ],
)
def test_what_stays_wide_is_reported_and_not_declared(model_type, module, reason):
    save({f"{module}.weight": weights(128, 128)}, model_type=model_type)
    assert re.search(f"skipped 1 .*: {reason}.*, such as {module}", quantize("nvfp4").stdout)
    assert quantized() == {f"{L}.self_attn.o_proj"}
    assert not declared(module)
    assert matches(settings()["ignore"], module)


def test_a_family_is_known_by_its_class_too():
    save(linears(f"{L}.self_attn", "W_pack"), model_type="x", architectures=["BaichuanForCausalLM"])
    assert engines(quantize("nvfp4")) == ["SGLang"]
    assert f"{L}.self_attn.W_pack" in quantized()


def test_an_unknown_family_gets_only_the_common_projections():
    save(linears(f"{L}.self_attn", "W_pack", rows=64), model_type="never_seen")
    result = quantize("nvfp4")
    assert "not known to be a projection" in result.stdout
    assert "no engine is known to have the model type never_seen" in result.stdout
    assert engines(result) == []
    assert quantize("nvfp4", "--include", "*.W_pack").stderr == ""
    assert declared(f"{L}.self_attn.W_pack")


def test_include_cannot_overrule_an_engine():
    save(linears(f"{L}.self_attn.indexer", "wk") | linears(f"{L}.mlp", "never_seen"))
    result = quantize("nvfp4", "--include", "*")
    assert "1 of the weights that --include names must stay unquantized" in result.stderr
    assert f"whether this engine can load {L}.mlp.never_seen.weight quantized" in result.stdout
    assert quantized() == {f"{L}.self_attn.o_proj", f"{L}.mlp.never_seen"}


@pytest.mark.parametrize("head", ["lm_head", "output"])
def test_an_included_head_is_a_target(head):
    save({f"{head}.weight": weights(128, 128)})
    assert "vLLM" in engines(quantize("fp8_channel", "--include", head))
    assert declared(head) == declared("language_model.lm_head") == "channel"


def test_a_head_that_its_family_ties_stays_wide():
    save({"lm_head.weight": weights(128, 128)}, model_type="gemma2")
    assert "a tied output head" in refusal(
        "quantize", "in", OUT, "--format=nvfp4", "--include=lm_head"
    )
    quantize("nvfp4")
    assert not declared("lm_head")


def test_fp8_block_needs_whole_tiles():
    short = linears(f"{L}.linear_attn", "in_proj_b in_proj_a", rows=32)
    last = linears(f"{L}.attn", "q_a_proj") | linears(f"{L}.attn", "kv_a_proj_with_mqa", rows=192)
    save(short | last | linears(f"{L}.mlp", "down_proj", cols=192), model_type="qwen3_5")
    quantize("fp8_block")
    assert quantized() == {f"{L}.self_attn.o_proj", *(n.removesuffix(".weight") for n in last)}


def test_fp8_block_without_any_whole_tile_is_for_transformers():
    save(linears(f"{L}.self_attn", "o_proj", cols=192))
    result = quantize("fp8_block")
    assert (engines(result), activations()) == (["transformers"], None)
    assert "warning: vLLM will not load this" in result.stderr


@pytest.mark.parametrize("model_type", ["mamba", "t5", "bart", "llama"])
def test_transformers_is_told_to_decode_where_it_reads_weights(model_type):
    save({}, model_type=model_type, is_encoder_decoder=model_type == "bart")
    quantize("nvfp4")
    assert settings().get("dequantize", False) == (model_type != "llama")


# ---- Sets ----


@pytest.mark.parametrize(
    ("model_type", "names"),
    [
        ("bert", "query key value"),
        ("llama", "wq wk wv"),
        ("llama", "to_q to_k to_v"),
        ("deepseek_v4", "wq_a wkv"),
        ("kimi_linear", "q_proj k_proj v_proj b_proj f_a_proj"),
        ("exaone", "c_fc_0 c_fc_1"),
        ("qwen", "w1 w2"),
        ("qwen4_exp", "q_proj indexer.index_qk_proj"),
    ],
)
def test_what_an_engine_joins_shares_a_scale(model_type, names):
    save(
        linears(f"{L}.self_attn", names) | {f"{L}.self_attn.o_proj.weight": weights(128, 128) * 9},
        model_type=model_type,
    )
    quantize("nvfp4")
    stored = load(OUT)
    scales = {bits(stored[f"{L}.self_attn.{n}.weight_global_scale"]) for n in names.split()}
    assert len(scales) == 1
    assert bits(stored[f"{L}.self_attn.o_proj.weight_global_scale"]) not in scales


@pytest.mark.parametrize(
    ("model_type", "tensors", "glob"),
    [
        ("bert", linears("encoder.layer.0.attention.self", "query key value"), "*.key"),
        ("kimi_linear", linears(f"{L}.attn", "q_proj k_proj v_proj b_proj"), "*.b_proj"),
        ("qwen3_moe", experts(), "*.1.down_proj"),
    ],
)
def test_skipping_one_of_a_set_takes_all(model_type, tensors, glob):
    save(tensors, model_type=model_type)
    result = quantize("nvfp4", "--skip", glob)
    assert f"the whole set is skipped: {len(tensors) - 1} more" in result.stderr
    assert quantized() == {f"{L}.self_attn.o_proj"}


# ---- Targets ----


def test_targets_hold_under_the_engines_names():
    text = linears(f"{L}.self_attn", "q_proj k_proj v_proj") | linears(f"{L}.feed_forward", "w1 w3")
    save(text | experts("model.layers.1") | linears("vision_model.layers.0.self_attn", "qkv_proj"))
    quantize("nvfp4", "--skip", "*.feed_forward.*")
    for name in ("0.self_attn.qkv_proj", "0.attn.q_proj", "1.moe.experts.0.w1"):
        assert declared(f"language_model.layers.{name}"), name
    for name in ("visual.blocks.0.attn.qkv_proj", f"{L}.mlp.gate_up_proj"):
        assert not declared(name)
        assert matches(settings()["ignore"], name)  # or SGLang stops


def test_a_container_named_like_a_leaf_is_no_target():
    save(linears(f"{L}.attention", "output") | linears(f"{L}.output", "dense"), model_type="led")
    quantize("nvfp4")
    assert declared(f"{L}.attention.output")
    assert not declared(f"{L}.output")


def test_a_layer_that_an_engine_does_not_name_is_a_target():
    save(linears(f"{L}.self_attn", "q_a_proj"), model_type="minicpm3")
    quantize("mxfp4")
    assert declared("")


@pytest.mark.parametrize("seed", range(20))
def test_any_selection_is_declared_exactly(seed):
    draw = random.Random(seed)
    stacks = ["model.layers", "layers", "mtp.layers", "talker2.model.layers", "encoder.block"]
    parents = ["mlp", "mlp.shared_experts", "mlp.experts.0", "mlp.experts.1", "self_attn.1", "x(+"]
    names = [
        f"{stack}.{block}.{parent}.{leaf}"
        for stack in draw.sample(stacks, 3)
        for block in (0, 1, 10)
        for parent in draw.sample(parents, 3)
        for leaf in ("gate_proj", "down_proj", "o_proj")
    ]
    save({f"{name}.weight": weights(1, 32) for name in names})
    quantize("mxfp4", *(f"--skip={name}" for name in draw.sample(names, 12)))
    packed = quantized()
    assert 10 < len(packed) < len(names)
    for name in names:
        assert bool(declared(name)) == (name in packed), name
        assert matches(settings()["ignore"], name) == (name not in packed), name


# ---- Activations, and what a run says ----


@pytest.mark.parametrize(
    ("format", "dense", "with_experts", "loaders"),
    [
        ("nvfp4", False, False, "vLLM SGLang"),
        ("mxfp4", False, False, "vLLM transformers"),
        ("mxfp8", True, True, "vLLM"),
        ("fp8_tensor", False, True, "vLLM SGLang transformers"),
        ("fp8_channel", False, True, "vLLM SGLang transformers"),
        ("fp8_block", True, True, "vLLM SGLang"),
    ],
)
def test_activations_are_quantized_only_where_needed(format, dense, with_experts, loaders):
    save(experts(), model_type="qwen3_moe")
    with_wide_experts = engines(quantize(format, "--skip", "*experts*"))
    lacking = "transformers" if "fp4" in format else "SGLang" if format == "mxfp8" else None
    assert with_wide_experts == [e for e in ("vLLM", "SGLang", "transformers") if e != lacking]
    assert bool(activations()) == dense
    result = quantize(format)
    assert (bool(activations()), engines(result), result.stderr) == (
        with_experts,
        loaders.split(),
        "",
    )
    result = quantize(format, "--activations", "none")
    assert activations() is None
    assert ("warning: SGLang will not load this" in result.stderr) == with_experts


def test_the_command_to_serve_keeps_a_path_as_text():
    save({})
    result = run("quantize", "--format", "nvfp4", "--", "in", "-it's $x")
    assert "loads in vLLM: vllm serve './-it'\\''s $x'\n" in result.stdout
    assert (
        'loads in transformers: from_pretrained("-it\'s $x", dtype="bfloat16")\n' in result.stdout
    )


# ---- Weights that are quantized already ----


@pytest.mark.parametrize("first", ["nvfp4", "mxfp8", "fp8_tensor"])
@pytest.mark.parametrize("layout", ["compressed-tensors", "comfyui", "mxcvt"])
def test_skip_keeps_a_quantized_weight(layout, first):
    save(linears(f"{L}.self_attn", "q_proj k_proj v_proj", rows=1100, cols=256))
    quantize(first, "--layout", layout, out="first")
    second = "mxfp8" if first == "nvfp4" else "nvfp4"
    result = quantize(second, "--layout", layout, "--skip", "*.[qkv]_proj", source="first")
    assert "skipped 3 (98.1%): kept quantized as it is" in result.stdout
    assert result.stderr == ""
    before, after = (
        {name: bits(x) for name, x in load(folder).items() if "o_proj" not in name}
        for folder in (Path("first"), OUT)
    )
    assert after == before
    assert {*run_json("info", OUT)["formats"]} == {first, second}


@pytest.mark.parametrize("layout", ["compressed-tensors", "mxcvt"])
def test_skip_keeps_codes_in_another_layout(layout):
    q = mxcvt.quantize(weights(256, 128), "fp8_block", scale_type="bf16")
    kept = "model.layers.1.self_attn.o_proj"
    tensors = {f"{kept}.weight": q.data, f"{kept}.weight_scale_inv": q.scales}
    save(tensors, quantization_config={"quant_method": "fp8"})
    quantize("nvfp4", "--layout", layout, "--only", "*.0.*")
    assert_same_bits(load(OUT)[f"{kept}.weight"], q.data)
    errors = {t["name"]: t["max_error"] for t in run_json("compare", "in", OUT)["tensors"]}
    assert errors[f"{kept}.weight"] == 0
    if layout == "compressed-tensors":
        assert settings()["format"] == "mixed-precision"
        assert (declared(f"{L}.self_attn.o_proj"), declared(kept)) == ("tensor_group", "block")


@pytest.mark.parametrize("layout", ["mxcvt", "comfyui"])
def test_what_an_engine_cannot_keep_is_decoded(layout):
    """The first has a tensor scale for each of the set, and the second another packing."""
    save(linears(f"{L}.mlp", "gate_proj up_proj"))
    quantize("nvfp4", "--layout", layout, out="first")
    result = quantize("mxfp4", "--skip", "*.mlp.*", source="first")
    assert "cannot keep 2 of the skipped weights" in result.stderr
    run("dequantize", "first", "back")
    name = f"{L}.mlp.up_proj.weight"
    assert_same_tensors({name: load(OUT)[name]}, {name: load(Path("back"))[name]})


def test_another_layout_does_not_vouch_for_a_name():
    save(linears(f"{L}.mlp", "never_seen"))
    quantize("mxfp8", "--layout", "mxcvt", out="first")
    quantize("nvfp4", "--skip", "*.mlp.*", source="first")
    assert quantized() == {f"{L}.self_attn.o_proj"}


def test_no_projection_at_all_is_refused_with_the_way_out():
    save_folder(Path("in"), {"blocks.0.never_seen.weight": torch.ones(32, 32)})
    message = refusal("quantize", "in", "out", "--format", "nvfp4")
    assert re.search("not known to be a projection.*--include", message)
    assert not OUT.exists()


def test_experts_that_only_transformers_has_load_or_are_refused():
    save(experts(), model_type="jamba")
    message = refusal("quantize", "in", "out", "--format", "nvfp4")
    assert re.search("no engine would load it .transformers: .*another --format", message)
    assert not OUT.exists()
    assert engines(quantize("mxfp8")) == ["transformers"]
    assert quantized() == {f"{L}.self_attn.o_proj"}
