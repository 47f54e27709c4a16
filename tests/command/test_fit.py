"""--size and --bits, and the error of outputs that they and compare go by."""

import json
import math
import re
from pathlib import Path

import pytest
import torch
from command import load, refusal, run, run_json, save_folder, snapshot
from models import ATTENTION, MLP, model_tensors, save_model, settings_of
from safetensors.torch import save_file
from samples import weights
from test_calibration import collect, decoded
from test_gguf import save as save_gguf

NVFP4 = "quantize", "in", "out", "--format=nvfp4"
FLOORS = "nvfp4", "mxfp4", "mxfp6"


def save_llama(blocks=4, hidden=128, inner=256):
    shapes = dict.fromkeys((f"self_attn.{leaf}" for leaf in ATTENTION), (hidden, hidden))
    shapes |= {f"mlp.{leaf}": (inner, hidden) for leaf in MLP} | {"mlp.down_proj": (hidden, inner)}
    names = [(f"model.layers.{i}.{m}.weight", s) for i in range(blocks) for m, s in shapes.items()]
    tensors = {name: weights(*shape, seed=i) for i, (name, shape) in enumerate(names)}
    save_folder(Path("in"), tensors, config={"dtype": "bfloat16"})
    return tensors


def plan(*flags):
    return run_json(*NVFP4, "--dry-run", *flags)


def raised(report):
    tensors = (t for t in report["tensors"] if t["fate"] == "quantized")
    return {t["name"].removesuffix(".weight") for t in tensors if t["format"] not in FLOORS}


def loading(report):
    return {engine["name"] for engine in report["engines"] if engine["loads"]}


def size_of(path):
    return sum(f.stat().st_size for f in (path.glob("*.safetensors") if path.is_dir() else [path]))


def save_statistics(inputs, tokens=None):
    """From each weight's mean squares."""
    record = {name: {"input": name, "tokens": (tokens or {}).get(name, 999)} for name in inputs}
    tensors = {f"{name}.mean_squares": squares for name, squares in inputs.items()}
    save_file(tensors, "stats", {"mxcvt_statistics": json.dumps({"version": 1, "weights": record})})


def even_inputs(tensors):
    return {name: torch.ones(w.shape[1]) for name, w in tensors.items() if "layers" in name}


# ---- The size ----


@pytest.mark.parametrize(
    ("flags", "eight_bits"),
    [
        ("", "fp8_channel"),
        ("--format=mxfp4 --activations=dynamic", "fp8_channel"),
        ("--format=mxfp6", "fp8_channel"),
        ("--layout=modelopt", "fp8_channel"),
        ("--layout=modelopt --activations=dynamic", "fp8_tensor"),
        ("--layout=mlx", "mxfp8"),
        ("--layout=comfyui", "fp8_tensor"),
        ("--layout=mxcvt", "mxint8"),
    ],
)
def test_it_never_passes_the_size_and_leaves_less_than_a_group(flags, eight_bits):
    save_llama()
    least, most = (plan(*flags.split(), *more)["bytes"] for more in ([], ["--bits=9"]))
    largest_group = 2 * 256 * 128 // 2
    for size in (least, least + 30000, (least + most) // 2, most - 1, most):
        report = run_json(*NVFP4, *flags.split(), f"--size={size}", "--force")
        assert size - largest_group < size_of(Path("out")) == report["bytes"] <= size
    assert {tensor["format"] for tensor in report["tensors"]} == {eight_bits}


def test_the_last_byte_can_be_used():
    save_llama(inner=1024)
    attention = plan("--set=*.self_attn.*=fp8_channel")
    assert plan(f"--size={attention['bytes']}") == attention
    assert plan(f"--bits={attention['bits'] + 1e-6}") == attention
    assert len(raised(plan(f"--size={attention['bytes'] - 1}"))) == len(raised(attention)) - 1


def test_bits_are_never_passed():
    save_llama()
    for bits in (4.7, 5.5, 6.3, 7.7, 8):
        quantized = plan(f"--bits={bits}")["tensors"]
        mean = (
            8 * sum(t["bytes"] for t in quantized) / sum(math.prod(t["shape"]) for t in quantized)
        )
        assert bits - 0.4 < mean <= bits
        assert plan(f"--bits={bits}")["bits"] == pytest.approx(mean)


def test_a_size_that_cannot_be_reached_is_refused_with_the_least_that_can():
    save_llama()
    least = plan()["bytes"]
    assert f"the least is --size {least} (" in refusal(*NVFP4, f"--size={least - 1}")
    assert refusal(*NVFP4, "--bits=4.49").endswith("the least is --bits 4.5")
    assert not Path("out").exists()
    assert plan("--bits=4.5") == plan()
    bits = refusal(*NVFP4, "--bits=4.5", "--set=*.mlp.*=fp8_channel").split()[-1]
    assert plan(f"--bits={bits}", "--set=*.mlp.*=fp8_channel")["bits"] > float(bits) - 0.01


@pytest.mark.parametrize(
    ("typed", "size"),
    [
        ("500000", 500000),
        ("500kB", 500000),
        ("0.5 mb", 500000),
        (".0005G", 500000),
        ("440KiB", 450560),
        ("500000B", 500000),
    ],
)
def test_units(typed, size):
    save_llama()
    assert plan(f"--size={typed}") == plan(f"--size={size}") != plan(f"--size={size - 20000}")


@pytest.mark.parametrize(
    "flags",
    [
        *(
            f"--format=nvfp4 --size={typed}"
            for typed in ("", "0", "-1", "GB", "1,5GB", "2GBs", "1e99")
        ),
        *(f"--format=nvfp4 --bits={typed}" for typed in ("", "0", "nan", "5,2", "52")),
        "--format=nvfp4 --size=1GB --bits=5",
        "--set=*=nvfp4 --bits=5",
        "--like=in --size=1GB",
    ],
)
def test_mistakes(flags):
    assert re.search("--(size|bits)", refusal("quantize", "in", "out", *flags.split(), status=2))


def test_gguf_raises_single_tensors_to_q8_0():
    leaves = "attn_q", "attn_k", "attn_v", "ffn_up"
    names = [f"blk.{i}.{leaf}.weight" for i in range(3) for leaf in leaves]
    save_gguf({name: weights(64, 64, dtype=torch.float16).numpy() for name in names})
    command = "quantize", "in.gguf", "out.gguf", "--format=nvfp4"
    size = run_json(*command, "--dry-run")["bytes"] + 5 * 2048
    report = run_json(*command, f"--size={size}")
    assert size - 2048 < size_of(Path("out.gguf")) <= size
    assert raised(report) == {
        *(f"blk.{i}.attn_v" for i in range(3)),
        "blk.0.ffn_up",
        "blk.2.ffn_up",
    }
    run("quantize", "in.gguf", "again.gguf", "--like=out.gguf")
    assert Path("again.gguf").read_bytes() == Path("out.gguf").read_bytes()


# ---- The choice ----


def test_it_raises_whole_groups_and_says_which():
    save_llama()
    lines = run(*NVFP4, "--bits=6.7").stdout.splitlines()
    assert lines[2:6] == [
        "to fit in 6.7 bits, 8 of 16 groups of weights get 8 bits, chosen by their place in the "
        "model; the mean is 6.67 bits",
        "  model.layers.N.mlp.down_proj to fp8_channel, for N = 0, 3",
        "  model.layers.N.mlp.{gate_proj,up_proj} to fp8_channel, for N = 0, 3",
        "  model.layers.N.self_attn.{k_proj,q_proj,v_proj} to fp8_channel, for N = 0-3",
    ]


def test_the_result_is_that_of_naming_the_same_weights_and_like_repeats_it():
    collect(save_llama())
    flags = "--calibration=stats", "--activations=static"
    chosen = raised(run_json(*NVFP4, "--bits=6", *flags, "--threads=3"))
    settings = [f"--set={module}=fp8_channel" for module in chosen]
    run("quantize", "in", "named", "--format=nvfp4", *settings, *flags)
    run("quantize", "in", "again", "--like=out", "--calibration=stats")
    cards = {"README.md": "differ, since each has its command"}
    assert snapshot(Path("named")) | cards == snapshot(Path("out")) | cards
    assert settings_of("again") == settings_of("out")
    torch.testing.assert_close(decoded("again"), decoded("out"), rtol=0, atol=0)


def test_set_and_skip_win():
    save_llama()
    report = plan("--bits=9", "--set=*.0.self_attn.v_proj=nvfp4", "--skip=*.1.mlp.up_proj")
    formats = {t["name"].split(".", 2)[2][:-7]: t["format"] for t in report["tensors"]}
    others = {name: format for name, format in formats.items() if format != "fp8_channel"}
    assert others == {f"0.self_attn.{letter}_proj": "nvfp4" for letter in "qkv"} | {
        f"1.mlp.{leaf}_proj": "BF16" for leaf in ("gate", "up")
    }


def test_statistics_find_the_weight_whose_error_a_few_huge_inputs_magnify():
    """Its outputs are huge too, so their plain signal to noise is no worse than the others'."""
    inputs, delicate = even_inputs(save_llama()), "model.layers.2.mlp.down_proj"
    inputs[f"{delicate}.weight"][::16] = 1e3
    inputs["model.layers.1.mlp.down_proj.weight"] *= 1e6  # a scale alone means nothing
    save_statistics(inputs)
    assert raised(plan("--bits=4.7", "--calibration=stats")) == {delicate}
    assert delicate not in raised(plan("--bits=6"))
    assert len(raised(plan("--bits=9", "--calibration=stats"))) == 28


@pytest.mark.parametrize("busy", [0, 1])
def test_an_expert_counts_by_the_tokens_that_it_sees(busy):
    inputs = even_inputs(load(save_model(experts=2)))
    delicate = [f"model.layers.{i}.mlp.experts.0.down_proj.weight" for i in range(2)]
    for name in delicate:
        inputs[name][::16] = 1e3
    save_statistics(inputs, {delicate[1 - busy]: 40})
    chosen = raised(plan("--bits=6.5", "--calibration=stats", "--skip=*.self_attn.*"))
    assert chosen == {f"model.layers.{busy}.mlp.experts.{i}.{m}" for i in range(2) for m in MLP}


def test_codes_that_are_kept_are_not_raised():
    save_llama()
    run(*NVFP4)
    result = run("quantize", "out", "again", "--format=nvfp4", "--bits=6")
    assert "no weight can get 8 bits" in result.stdout
    assert size_of(Path("again")) == size_of(Path("out"))


def test_a_weight_that_is_not_finite_is_still_refused():
    tensors = model_tensors()
    tensors["model.layers.1.mlp.up_proj.weight"][0, 0] = math.nan
    save_folder(Path("in"), tensors)
    save_statistics(even_inputs(tensors))
    assert "up_proj.weight holds NaN" in refusal(*NVFP4, "--bits=6", "--calibration=stats")


# ---- The engines ----


def dynamic_modules():
    groups = settings_of("out")["config_groups"].values()
    targets = [t[3:] for group in groups if group["input_activations"] for t in group["targets"]]
    modules = {name.rpartition(".")[0] for name in load(Path("out"))}
    return {module for module in modules if any(re.match(t, module) for t in targets)}


def test_only_shapes_that_need_them_get_quantized_activations():
    """SGLang has no kernel for weight-only FP8 of 192 x 192."""
    save_llama(hidden=192)
    report = run_json(*NVFP4, "--bits=7")
    assert loading(report) == {"vllm", "sglang", "transformers"}
    attention = {module for module in raised(report) if "self_attn" in module}
    assert set() < dynamic_modules() == attention < raised(report)

    result = run(*NVFP4, "--bits=7", "--activations=none", "--json", "--force")
    assert "8 of 16 groups of weights stay in nvfp4" in result.stderr
    assert loading(json.loads(result.stdout)) == loading(report)
    assert not dynamic_modules()


@pytest.mark.parametrize("stacked", [False, True])
def test_experts_get_quantized_activations_and_attention_does_not(stacked):
    save_model(experts=2, stacked=stacked)
    report = run_json(*NVFP4, "--bits=7.5")
    assert loading(report) == loading(plan("--force")) == {"vllm", "sglang"}
    experts = {module for module in raised(report) if "experts" in module}
    assert dynamic_modules() == experts < raised(report)
    assert len(experts) == 12


def test_sglang_gets_no_stack_beside_experts_that_were_raised():
    """It does not load this family's experts in mxfp4, but it does in FP8."""
    save_folder(Path("in"), model_tensors(2, stacked=True), config={"model_type": "qwen3_moe"})
    report = plan("--format=mxfp4", "--bits=9", "--skip=*.0.mlp.experts*")
    assert "sglang" in loading(report)
    assert max(len(tensor["shape"]) for tensor in report["tensors"]) == 2


def test_attention_that_an_engine_builds_without_names_keeps_one_format():
    save_folder(Path("in"), model_tensors(), config={"model_type": "falcon_h1"})
    report = plan("--bits=7")
    assert "sglang" in loading(report)
    assert {module.split(".")[3] for module in raised(report)} == {"mlp"}
    assert "sglang" in loading(plan("--set=*.self_attn.*=fp8_channel"))
    assert loading(plan("--set=*.o_proj=fp8_channel")) == loading(report) - {"sglang"}


def test_an_engine_that_takes_no_mixture_is_named_and_the_last_is_never_lost():
    save_model(experts=2)
    flags = "--format=mxfp4", "--bits=6", "--dry-run"
    assert "warning: transformers does not load this model with some" in run(*NVFP4, *flags).stderr

    only = {"version": 1, "models": {"qwen3_moe": {"engines": ["transformers"]}}}
    Path("models.json").write_text(json.dumps(only))
    report = plan(*flags, "--models=models.json")
    assert (raised(report), loading(report)) == (set(), {"transformers"})


# ---- compare --calibration ----


@pytest.mark.parametrize("rank", [0, 4, 40])
def test_compare_ranks_by_the_error_of_outputs(rank):
    tensors = load(save_model(rows=200))
    found = collect(tensors, rank=rank)
    run(*NVFP4)
    rounded, expected = decoded(), {}
    for name, s in found.items():
        u = s.factors.double() if rank else torch.zeros(128, 0).double()
        moments = torch.diag((s.mean_squares - u.square().sum(1)).clamp(min=0)) + u @ u.T
        weight, error = tensors[name].double(), (rounded[name] - tensors[name]).double()
        noise, signal = ((x @ moments * x).sum() for x in (error, weight))
        typical = weight.square().sum() * s.mean_squares.sort().values[64]
        expected[name] = [10 * math.log10(each / noise) for each in (typical, signal)]

    listed = run_json("compare", "in", "out", "--calibration=stats")["tensors"]
    assert [t["name"] for t in listed[:14]] == sorted(expected, key=expected.get)
    for t in listed:
        figures = [t["typical_output_snr_db"], t["output_snr_db"]]
        assert figures == pytest.approx(expected.get(t["name"], [None, None]), abs=1e-3)
    first = run("compare", "in", "out", "--calibration=stats").stdout.splitlines()[1].split()
    assert [*map(float, first[:2])] == pytest.approx(expected[first[-1]], abs=0.01)


def test_compare_refuses_another_models_statistics():
    save_model()
    collect(model_tensors(seed=99))
    assert "another model's" in refusal("compare", "in", "in", "--calibration=stats")
