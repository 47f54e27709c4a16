"""Loads the command's checkpoints with SGLang's own loaders, as the printed command says to, and
compares each parameter with that of their dequantization.

usage: sglang_loads.py MODELS [--kv-cache | CASE...]

MODELS is as for vllm_loads.py, with tiny.py's aligned models in a subfolder. A case is a model's
name, which may be followed by a format and flags. Without any, this runs the cases below, which
must load, and then every aligned model that SGLang has, in each layout and format, and with scales
for its KV cache. --kv-cache does only the last.
"""

import json
import math
import re
import shutil
import sys
import tempfile
from pathlib import Path

import children
import sglang_on_cpu
import torch
from children import Outcome, brief_cause, distance, each_in_a_child, judge_unclaimed, mxcvt

FEWEST_LOADED = 1050
# Layers by their numbers, and not experts. A hybrid model has each kind of layer in one of these.
ODD_LAYERS, EVEN_LAYERS = "--skip=*[!t]?.[13].*", "--skip=*[!t]?.[02].*"
SWEEP = [
    *("nvfp4", "mxfp4", "fp8_tensor", "fp8_channel", "fp8_block"),
    f"nvfp4 --activations=dynamic {ODD_LAYERS}",
    f"fp8_block {EVEN_LAYERS}",
    f"nvfp4 --layout=modelopt {ODD_LAYERS}",
    f"nvfp4 --layout=modelopt --activations=dynamic {EVEN_LAYERS}",
    "fp8_tensor --layout=modelopt --activations=dynamic",
    f"fp8_block --layout=fp8 {ODD_LAYERS}",
    f"fp8_tensor --layout=fp8 {EVEN_LAYERS}",
    "fp8_tensor --layout=fp8",
    "nvfp4 --set=*experts*=fp8_channel",
    "nvfp4 --bits=7",
    "nvfp4 --layout=modelopt --skip=*experts*",
    "nvfp4 --layout=modelopt --activations=dynamic --set=*att*=fp8_tensor",
    "fp8_block --skip=*att*",
]
MIXTURES = [
    "nvfp4 --set=*.self_attn.*=fp8_channel",
    "nvfp4 --set=*.self_attn.*=fp8_block",
    "fp8_block --set=*.2.mlp.*=nvfp4",
    "nvfp4 --layout=modelopt --set=*.self_attn.*=fp8_tensor --activations=dynamic",
    *(f"nvfp4 --bits={bits}" for bits in (5.5, 7, 9)),
    "nvfp4 --bits=7 --layout=modelopt --activations=dynamic",
]
# These must load, on one GPU and as the second of two.
CASES = [
    *(f"{model} {flags}" for model in ("llama", "qwen3_moe") for flags in MIXTURES),
    *(f"{m} {f}" for m in ("llama", "qwen3_moe", "deepseek_v3") for f in ("nvfp4", "fp8_block")),
    *(
        f"{model} fp8_channel --activations=dynamic --{flag}"
        for model in ("glm4_moe", "deepseek_v3", "qwen3_next")
        for flag in (
            "skip=*shared_expert*",
            "set=*shared_expert*=fp8_tensor",
            "only=*.experts.*",
            "skip=*.experts.*",
        )
    ),
    "deepseek_v3 mxfp4",
    "granitemoe mxfp4",
    "gpt_oss mxfp4",
    "llama fp8_channel --include=lm_head",
    "llama nvfp4 --layout=mlx | --layout=compressed-tensors",
    "qwen3_moe nvfp4 --layout=mlx | --layout=modelopt",
    "llama fp8_tensor --calibration=STATS --activations=static",
    "mixtral nvfp4 --calibration=STATS --activations=static",
    "mixtral fp8_tensor --layout=fp8 --calibration=STATS --activations=static",
    *(
        f"gpt2-published {f} --skip=h.1.*"
        for f in ("nvfp4", "nvfp4 --layout=modelopt", "fp8_block")
    ),
    "SmolLM2-135M-Instruct mxfp4",
    "SmolLM2-135M-Instruct nvfp4",
    "SmolLM2-135M-Instruct nvfp4 --calibration=STATS --size=125MB",
]

# What published configs have and SGLang reads, but transformers no longer writes.
DEEPSEEK = {"moe_layer_freq": 1, "topk_method": "noaux_tc", "scoring_func": "sigmoid"}
PUBLISHED = {
    "deepseek_v2": {"moe_layer_freq": 1, "scoring_func": "softmax", "topk_method": "greedy"},
    "deepseek_v3 deepseek_v32 glm_moe_dsa glm4_moe_lite": DEEPSEEK,
    "exaone4": {"sliding_window_pattern": "LLLG"},
    "gemma2": {"hidden_act": "gelu_pytorch_tanh"},
    "hy_v3": {"route_norm": True},
    "mamba2": {"intermediate_size": 256},
    "qwen3_next qwen3_5 qwen3_5_text qwen3_5_moe qwen3_5_moe_text": {"full_attention_interval": 4},
}


def config_of(folder):
    return json.loads((folder / "config.json").read_text())


def as_published(folder):
    copy, config = Path(tempfile.mkdtemp(dir=".")), config_of(folder)
    text = config.get("text_config") or config
    for kinds, settings in PUBLISHED.items():
        text |= settings if config["model_type"] in kinds.split() else {}
    if kinds := text.get("mlp_layer_types"):
        text["first_k_dense_replace"] = kinds.count("dense")
        text["is_moe_layer"] = [kind != "dense" for kind in kinds]
    for file in folder.glob("*.safetensors"):
        (copy / file.name).symlink_to(file)
    (copy / "config.json").write_text(json.dumps(config))
    return copy


def gaps(loaded, expected):
    """Each parameter's error, as a multiple of what is allowed."""
    for name, x in expected.items():
        # What the model has and its file lacks is never initialized.
        if name in loaded and not x.isnan().any():
            # SGLang itself rounds latent attention's FP8 again, under one scale.
            yield (
                distance(loaded[name], x) / (0.05 if name.endswith(("w_kc", "w_vc")) else 0.01),
                name,
            )
    # Some layers are fused only when unquantized. Those must hold the same values.
    ours, theirs = (
        [x.flatten() for n, x in a.items() if n not in b and re.search(r"\.(w\d+_)?weight$", n)]
        for a, b in ((loaded, expected), (expected, loaded))
    )
    if theirs:
        ours, theirs = (torch.cat([torch.zeros(0), *each]).sort().values for each in (ours, theirs))
        yield distance(ours, theirs) / 0.01 if len(ours) == len(theirs) else math.inf, "the rest"


def compare(work, fuse, **settings):
    loaded = sglang_on_cpu.load(work / "out", fuse, **settings)
    expected = sglang_on_cpu.load(work / "back", loaded.fuses_shared_experts, **settings).weights
    gap, worst = max(gaps(loaded.weights, expected))
    if gap < 1 and loaded.quantized and loaded.fuses_shared_experts:
        outcome = compare(work, False, **settings)
        return outcome._replace(detail=f"fused and not; {outcome.detail}")
    detail = f"{len(loaded.quantized)} quantized; {worst} has {gap:.2f} of the error allowed"
    return Outcome("ok" if gap < 1 and loaded.quantized else "FAIL", detail)


def run_command(work, command="", tensor_parallel=1):
    words = command.partition("#")[0].split()
    given = {"dtype": "--dtype", "moe_runner_backend": "--moe-runner-backend"}
    settings = {key: words[words.index(flag) + 1] for key, flag in given.items() if flag in words}
    fuse = "--disable-shared-experts-fusion" not in words
    return compare(work, fuse, tensor_parallel=tensor_parallel, **settings)


def check_claim(work, command, on_two):
    def on(gpus):
        try:
            return run_command(work, command, gpus)
        except Exception as error:
            return Outcome("FAIL", brief_cause(error))

    outcome, sizes = on(1), re.search("--tensor-parallel-size must be ([^;]*)", command)
    if outcome.status != "ok" or not on_two:
        return outcome
    outcome = on(2)
    if sizes and "2" not in sizes[1]:
        return Outcome("FAIL" if outcome.status == "ok" else "ok", f"on two: {outcome.detail}")
    return outcome


def examine(source, commands, on_two):
    """After a |, the result is quantized again, or repacked."""
    work, folder = Path(tempfile.mkdtemp(dir=".")), source
    for number, command in enumerate(commands.split("|")):
        words = command.split()
        verb = ["repack"] if words[0].startswith("--") else ["quantize", "--format", words.pop(0)]
        run = mxcvt(*verb, *words, folder, folder := work / str(number))
        if run.returncode:
            return Outcome("refused", run.stderr.splitlines()[-1].split(": ", 2)[-1])
    folder.rename(work / "out")
    mxcvt("dequantize", work / "out", work / "back").check_returncode()
    said = re.search("^(loads|not) in SGLang: (.*)", run.stdout, re.MULTILINE)
    if not said:
        return Outcome("elsewhere", "the command does not name SGLang")
    if said[1] == "loads":
        outcome = check_claim(work, said[2], on_two)
    else:
        outcome = judge_unclaimed("SGLang", said[2], work / "out", lambda: run_command(work))
    shutil.rmtree(work)
    return outcome


def examine_model(models, case):
    name, _, commands = case.partition(" ")
    source = as_published(next(f for f in (models / "aligned" / name, models / name) if f.exists()))
    try:
        weights = sglang_on_cpu.load(source, fuse=True).weights
    except Exception as error:
        return Outcome("skip", f"not even unquantized: {brief_cause(error)}")
    for key, x in weights.items():
        if (
            re.search(r"\.\d+\..*weight$", key)
            and x.dim() > 1
            and x.isnan().any()
            and "vis" not in key
        ):
            return Outcome("skip", f"even unquantized, it does not find {key}")
    commands = commands.replace("STATS", f"{models / name}.stats")
    cases = [commands] if commands else SWEEP
    on_two = bool(commands) and config_of(source).get("num_attention_heads", 2) % 2 == 0
    return {f"{name} {each}": examine(source, each, on_two) for each in cases}


def cache_scales(folder, _):
    weights = sglang_on_cpu.load(folder, fuse=False).weights
    return {float(x) for name, x in weights.items() if name.endswith((".k_scale", ".v_scale"))}


def check_caches(folders):
    def check(folder):
        stats = Path(f"{folder}.stats")
        return children.check_calibrated_cache(as_published(folder), stats, "SGLang", cache_scales)

    counts = each_in_a_child(
        check, [folder for folder in folders if Path(f"{folder}.stats").exists()]
    )
    return counts["FAIL"] or not counts["ok"]


def main(models, *cases):
    models = Path(models).resolve()
    children.SECONDS = 600
    torch.set_num_threads(1)
    torch.use_deterministic_algorithms(True, warn_only=True)  # fills new memory with NaN

    def run(cases):
        return each_in_a_child(lambda case: examine_model(models, case), cases)

    known = sglang_on_cpu.ModelRegistry.models
    folders = sorted(path.parent for path in models.glob("aligned/*/model.safetensors"))
    folders = [folder for folder in folders if config_of(folder)["architectures"][0] in known]
    if cases:
        return check_caches(folders) if cases == ("--kv-cache",) else run(cases)["FAIL"]
    caches = each_in_a_child(
        lambda case: children.check_cache(models / "aligned/llama", case, cache_scales),
        children.CACHE_CASES,
    )
    named, swept = (
        run(CASES),
        run(folder.name for folder in folders),
    )
    failed = caches["ok"] < len(children.CACHE_CASES) or named["ok"] < len(CASES)
    return check_caches(folders) or failed or swept["FAIL"] or swept["ok"] < FEWEST_LOADED


if __name__ == "__main__":
    sys.exit(bool(main(*sys.argv[1:])))
