"""What a run says of each engine, and the files that make it true."""

import json
import re
from fnmatch import fnmatch
from pathlib import Path

import pytest
import torch
from command import load, refusal, run, save_folder
from safetensors.torch import save_file
from samples import weights
from test_engines import (
    OUT,
    L,
    declared,
    engines,
    experts,
    linears,
    quantize,
    quantized,
    save,
    settings,
)
from test_gguf import read as read_gguf
from test_gguf import save as save_gguf

MLP = "gate_proj up_proj down_proj"
SHARED = linears(f"{L}.mlp.shared_experts", MLP)


def line_of(result, engine):
    return re.search(f"^(loads|not) in {engine}: .*", result.stdout, re.MULTILINE)[0]


def is_listed_wide(module):
    listed = settings().get("ignore") or settings()["modules_to_not_convert"]
    return any(re.match(n[3:], module) if n[:3] == "re:" else fnmatch(module, n) for n in listed)


# ---- Loading wrongly with no error ----


@pytest.mark.parametrize("has_card", [False, True])
@pytest.mark.parametrize(
    ("kind", "flags", "engine"),
    [
        ("qwen3_moe", "mxfp4", "SGLang"),
        ("mixtral", "mxfp4", "SGLang"),
        ("qwen3_moe", "nvfp4", "transformers"),
        ("llama", "fp8_block --layout=fp8", "SGLang"),
        ("llama", "fp8_tensor --layout=fp8", "transformers"),
        ("afmoe", "fp8_channel", "SGLang"),
    ],
)
def test_the_run_and_the_card_both_warn(kind, flags, engine, has_card):
    save(experts(), model_type=kind)
    if has_card:
        Path("in/README.md").write_text("---\nlicense: mit\n---\nA model.\n")
    assert re.match("not in .* with no error", line_of(quantize(*flags.split()), engine))
    card = (OUT / "README.md").read_text()
    assert f"Do not load this model in {engine}" in card
    assert card.endswith("A model.\n") == has_card

    like = run("quantize", "in", "like", "--like", OUT)
    assert "with no error" in line_of(like, engine)
    run("dequantize", OUT, "back")
    assert "Do not load" not in Path("back/README.md").read_text()


@pytest.mark.parametrize("kind", ["deepseek_v3", "granitemoe", "qwen3_5_moe"])
def test_some_families_take_mxfp4_experts_in_sglang(kind):
    save(experts(), model_type=kind)
    assert "SGLang" in engines(quantize("mxfp4"))
    assert "Do not load this model in SGLang" not in (OUT / "README.md").read_text()


def test_fp8_block_has_the_target_that_sglang_reads():
    save(linears(f"{L}.mlp", MLP), tie_word_embeddings=True)
    quantize("nvfp4", "--set=*.o_proj=fp8_block")
    groups = {g["weights"]["strategy"]: g["targets"] for g in settings()["config_groups"].values()}
    assert ["Linear" in groups[name] for name in ("block", "tensor_group")] == [True, False]
    for unknown in ("proj_out", "lm_head", f"{L}.mlp.router", ""):  # which Linear must not match
        assert is_listed_wide(unknown)
    assert not is_listed_wide(f"{L}.self_attn.o_proj")
    assert not is_listed_wide(f"{L}.mlp.gate_up_proj")
    assert not is_listed_wide(f"{L}.mlp.up_proj.linear")  # which SGLang asks about too


@pytest.mark.parametrize(
    ("module", "rows", "is_quantized"),
    [
        ("self_attn.qkv_proj", 384, True),
        ("self_attn.qkv_proj", 256, False),
        ("mlp.gate_up_proj", 256, True),
        ("mlp.gate_up_proj", 384, False),
    ],
)
def test_the_parts_of_a_fused_weight_start_on_tiles(module, rows, is_quantized):
    save({f"{L}.{module}.weight": weights(rows, 128)})
    quantize("fp8_block")
    assert (f"{L}.{module}" in quantized()) == is_quantized
    part = f"{L}.{module}".replace("qkv_", "k_").replace("gate_up_", "up_")
    assert is_listed_wide(part) != is_quantized  # SGLang and transformers go by the parts


# ---- Sets ----


@pytest.mark.parametrize("kind", ["glm4_moe", "deepseek_v3", "qwen3_next"])
@pytest.mark.parametrize(
    ("flag", "strategy"),
    [
        ("--skip=*.shared_experts.up_proj", None),
        ("--skip=*.experts.*", None),
        ("--set=*.shared_experts.*=fp8_tensor", "tensor"),
        ("--set=*.experts.1.*=fp8_tensor", "tensor"),
        ("--only=*.experts.*", "channel"),
    ],
)
def test_shared_experts_go_with_the_routed_ones(kind, flag, strategy):
    save(experts() | SHARED, model_type=kind)
    result = quantize("fp8_channel", flag)
    assert declared(f"{L}.mlp.shared_experts.down_proj") == strategy
    assert declared(f"{L}.mlp.experts.0.down_proj") == strategy
    assert "fusion" not in result.stdout


def test_shared_experts_that_no_engine_fuses_stand_alone():
    save(experts() | SHARED, model_type="ernie4_5_moe")
    quantize("nvfp4", "--skip=*.shared_experts.*")
    assert declared(f"{L}.mlp.experts.0.up_proj")


def test_wide_shared_experts_are_declared_under_each_loaders_name():
    dense = linears("model.layers.9.mlp", MLP)
    save(dense | linears(f"{L}.mlp.shared_mlp", MLP), model_type="hy_v3")
    quantize("nvfp4", "--skip=*.shared_mlp.*")
    assert declared(f"{L}.mlp.shared_experts.up_proj") is None
    assert declared("model.layers.9.mlp.up_proj")


def test_a_dense_w2_is_declared_as_down_proj_too():
    dense = linears("model.layers.9.feed_forward", "w1 w2 w3")
    save(dense | linears(f"{L}.feed_forward.experts.0", "w1 w2 w3"), model_type="lfm2_moe")
    quantize("nvfp4", "--set=*.experts.*=fp8_channel")
    assert declared("model.layers.9.feed_forward.down_proj") == "tensor_group"


def test_repack_keeps_wide_shared_experts_and_says_not_to_fuse_them():
    save(experts() | SHARED, model_type="ernie4_5_moe")
    quantize("nvfp4", "--layout=modelopt", "--skip=*.shared_experts.*", out="published")
    config = Path("published/config.json")
    config.write_text(config.read_text().replace("ernie4_5_moe", "glm4_moe"))
    result = run("repack", "published", OUT, "--layout=compressed-tensors")
    assert "--disable-shared-experts-fusion" in line_of(result, "SGLang")
    assert f"{L}.mlp.experts.0.up_proj" in quantized()


@pytest.mark.parametrize(
    ("kind", "parent", "leaves"),
    [
        ("olmo_hybrid", "linear_attn", "q_proj k_proj v_proj g_proj"),
        ("jet_nemotron", "self_attn", "q_proj k_proj v_proj a_proj b_proj g_proj"),
        ("ernie5_5_moe", "self_attn", "linear_q_up_proj gate_proj"),
        ("ernie5_5_moe", "self_attn", "linear_q_down_proj linear_kv_proj"),
        ("kimi_linear", "self_attn", "f_b_proj g_b_proj"),
    ],
)
def test_what_an_engine_fuses_is_one_set(kind, parent, leaves):
    save(linears(f"{L}.{parent}", leaves), model_type=kind)
    quantize("nvfp4")
    scales = {
        float(load(OUT)[f"{L}.{parent}.{leaf}.weight_global_scale"]) for leaf in leaves.split()
    }
    assert len(scales) == 1
    quantize("nvfp4", f"--skip=*.{leaves.split()[-1]}")
    assert quantized() == {f"{L}.self_attn.o_proj"}


@pytest.mark.parametrize(("kind", "tower"), [("minicpmv", "vpm"), ("minicpmo", "apm")])
def test_a_tower_that_a_method_builds_stays_wide(kind, tower):
    save(linears(f"{tower}.encoder.layers.0.self_attn", "q_proj out_proj"), model_type=kind)
    quantize("nvfp4")
    assert quantized() == {f"{L}.self_attn.o_proj"}


@pytest.mark.parametrize("format", ["nvfp4", "fp8_channel"])
def test_projections_with_a_row_for_each_head_stay_wide(format):
    save(linears(f"{L}.linear_attn", "in_proj_a in_proj_b", rows=32), model_type="qwen3_5")
    assert "SGLang" in engines(quantize(format))
    assert quantized() == {f"{L}.self_attn.o_proj"}


# ---- Declaring what is wide ----

LAYOUTS = ["nvfp4", "nvfp4 --layout=modelopt", "fp8_block --layout=fp8"]


@pytest.mark.parametrize("flags", LAYOUTS)
@pytest.mark.parametrize(
    "stack", ["mlp.experts.w13", "moe.up_proj.weight", "mlp.experts.down_proj"]
)
def test_a_wide_stack_is_declared(flags, stack):
    save({f"{L}.{stack}": weights(2, 128, 128)}, model_type="qwen3_moe")
    quantize(*flags.split())
    assert is_listed_wide(f"{L}.{stack.removesuffix('.weight')}")
    assert is_listed_wide(f"{L}.mlp.experts") or is_listed_wide(f"{L}.mlp.experts.0.up_proj")


def test_wide_attention_is_declared_under_each_loaders_name():
    save(linears(f"{L}.attn", "Wo") | linears(f"{L}.mlp", "Wo"), model_type="modernbert")
    quantize("nvfp4", "--skip=*attn*")
    assert declared(f"{L}.attention.out_proj") is None
    assert declared(f"{L}.mlp.down_proj")


def test_sglang_is_not_claimed_for_a_mixture_whose_names_it_lacks():
    save(linears(f"{L}.mlp", MLP), model_type="hy_v3")
    flags = "--layout=modelopt", "--activations=dynamic"
    assert "SGLang" in engines(quantize("nvfp4", *flags))
    assert "with no error" in line_of(
        quantize("nvfp4", *flags, "--set=*attn*=fp8_tensor"), "SGLang"
    )


def test_olmo_hybrids_gates_are_listed_under_vllms_names():
    save(linears(f"{L}.linear_attn", "b_proj"), model_type="olmo_hybrid")
    quantize("fp8_tensor", "--layout=fp8", "--skip=*.b_proj")
    assert is_listed_wide(f"{L}.linear_attn.in_proj_ba.b_proj")


def test_vllm_needs_all_of_zambas_layers_alike():
    layers = [linears(f"model.layers.{i}.mamba", "out_proj") for i in (0, 1)]
    save(layers[0] | layers[1], model_type="zamba2")
    assert "vLLM" in engines(quantize("nvfp4"))
    assert "with no error" in line_of(quantize("nvfp4", "--skip=*.1.*"), "vLLM")


@pytest.mark.parametrize("flags", LAYOUTS[1:])
def test_a_list_has_the_name_that_engines_give_mamba(flags):
    layers = [linears(f"model.layers.{i}.mamba", "out_proj") for i in (0, 1)]
    save(layers[0] | layers[1], model_type="granitemoehybrid")
    quantize(*flags.split(), "--skip=*.1.*")
    assert [is_listed_wide(f"model.layers.{i}.mixer.out_proj") for i in (0, 1)] == [False, True]


@pytest.mark.parametrize("flags", LAYOUTS[1:])
def test_a_list_has_the_name_that_engines_give_a_nested_model(flags):
    layers = [linears(f"model.language_model.layers.{i}.mlp", "down_proj") for i in (0, 1)]
    save_folder(Path("in"), layers[0] | layers[1], config={"model_type": "glm4v"})
    quantize(*flags.split(), "--skip=*.1.*")
    assert [is_listed_wide(f"model.layers.{i}.mlp.down_proj") for i in (0, 1)] == [False, True]


@pytest.mark.parametrize("flags", LAYOUTS)
@pytest.mark.parametrize("block", ["model.layers.2", "mtp.layers.0"])
def test_a_file_that_the_index_omits_is_part_of_the_model(flags, block):
    shards = [linears(f"model.layers.{i}.mlp", "down_proj") for i in (0, 1)]
    save_folder(Path("in"), *shards, config={"model_type": "glm4_moe"})
    extra = linears(f"{block}.mlp", "down_proj") | linears(block, "eh_proj")
    save_file(extra, "in/mtp.safetensors")
    save_file(linears("codec.layers.0.mlp", "down_proj"), "in/codec.safetensors")
    quantize(*flags.split())
    assert any(name.startswith(f"{block}.mlp.down_proj.weight_scale") for name in load(OUT))
    assert is_listed_wide(f"{block}.eh_proj")
    assert "mtp.safetensors" not in (OUT / "model.safetensors.index.json").read_text()
    assert (OUT / "codec.safetensors").read_bytes() == Path("in/codec.safetensors").read_bytes()
    run("dequantize", OUT, "back")
    assert load(Path("back/mtp.safetensors")).keys() == extra.keys()


# ---- One engine, one family ----

QKV = f"{L}.self_attn.qkv_proj"


@pytest.mark.parametrize("flags", ["fp8_channel", "mxfp8", "fp8_tensor --layout=fp8", "nvfp4"])
def test_mimos_fused_projection_is_quantized_only_as_vllm_reads_it(flags):
    save({f"{QKV}.weight": weights(2176, 128)}, model_type="mimo_v2", num_key_value_heads=2)
    assert "vLLM" not in engines(quantize(*flags.split()))
    assert load(OUT)[f"{QKV}.weight"].dtype == torch.bfloat16
    assert "vLLM" in engines(quantize("fp8_block", "--layout=fp8"))
    assert f"{QKV}.weight_scale_inv" in load(OUT)


def test_llama_cpp_takes_a_tied_embedding_in_mxfp4_alone():
    table = weights(64, 128, dtype=torch.float32).numpy()
    save_gguf({"token_embd.weight": table, "blk.0.ffn_up.weight": table}, path=Path("in.gguf"))
    command = "quantize", "in.gguf", "out.gguf", "--force", "--include=token_embd"
    assert "tied to the output" in refusal(*command, "--format=nvfp4")
    run(*command, "--format=mxfp4")
    assert read_gguf("out.gguf")["token_embd.weight"].tensor_type.name == "MXFP4"


@pytest.mark.parametrize("beside_its_base", [False, True])
def test_an_adapter_is_refused_with_the_lines_that_merge_it(beside_its_base):
    folder = save({}) if beside_its_base else Path("in")
    folder.mkdir(exist_ok=True)
    (folder / "adapter_config.json").write_text(json.dumps({"peft_type": "LORA"}))
    save_file(
        linears(f"base_model.model.{L}.self_attn.o_proj", "lora_A"), "in/adapter_model.safetensors"
    )
    said = run("quantize", "in", OUT, "--format=nvfp4", status=1).stderr
    assert 'from_pretrained("in"' in said
    assert "merge_and_unload()" in said
    assert not OUT.exists()


# ---- The command that is printed ----


@pytest.mark.parametrize(
    ("dtype", "asks"), [("bfloat16", False), ("float16", True), ("float32", True)]
)
def test_mx_formats_are_served_in_bf16(dtype, asks):
    save({}, dtype=dtype)
    result = quantize("mxfp4")
    assert ["--dtype bfloat16" in line_of(result, e) for e in ("vLLM", "SGLang")] == [asks] * 2
    result = quantize("nvfp4")
    assert "--dtype" not in result.stdout
    assert ('dtype="bfloat16"' in line_of(result, "transformers")) == asks


def test_the_command_keeps_activations_unquantized():
    save(experts(), model_type="qwen3_moe")
    switch = "--quantization-config.linear.activation null"
    assert switch in line_of(quantize("mxfp4"), "vLLM")
    assert switch not in quantize("mxfp4", "--activations=dynamic").stdout
    switch = "--moe-runner-backend marlin"
    assert switch in line_of(quantize("nvfp4", "--layout=modelopt"), "SGLang")
    assert switch not in quantize("nvfp4", "--layout=modelopt", "--activations=dynamic").stdout


@pytest.mark.parametrize(
    ("format", "inner", "in_vllm", "in_sglang"),
    [
        ("fp8_block", 1024, None, None),
        ("fp8_block", 768, "1 or 2", "1 or 2"),
        ("fp8_block", 384, "1", "1"),
        ("nvfp4", 256, None, "1, 2 or 4"),
        ("mxfp4", 128, "1, 2 or 4", "1, 2 or 4"),
    ],
)
def test_tensor_parallel_sizes(format, inner, in_vllm, in_sglang):
    expert = f"{L}.mlp.experts.0"
    tensors = linears(expert, "gate_proj up_proj", rows=inner) | linears(
        expert, "down_proj", cols=inner
    )
    save_folder(Path("in"), tensors, config={"model_type": "deepseek_v3", "num_attention_heads": 8})
    result = quantize(format)
    for engine, sizes in (("vLLM", in_vllm), ("SGLang", in_sglang)):
        found = re.search("--tensor-parallel-size must be ([^;]*)", line_of(result, engine))
        assert (found and found[1]) == sizes


def test_a_shape_that_sglangs_weight_only_kernel_lacks_has_a_way_out():
    save(linears(f"{L}.mlp", "down_proj", rows=96))
    assert "--activations dynamic" in line_of(quantize("fp8_channel"), "SGLang")
    assert "SGLang" in engines(quantize("fp8_channel", "--activations=dynamic"))
