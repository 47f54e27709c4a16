"""Loads the command's checkpoints with vLLM's own loaders, and compares each weight with that of
their dequantization.

usage: vllm_loads.py MODELS [--format NAME] [--layout NAME] [--skip GLOB] [--kv-cache] [NAME...]

MODELS holds tiny.py's models, three published ones, and calibrated.py's statistics.
Without options this runs the cases below, which must load, and then every tiny model in each
layout, and with scales for its KV cache. --kv-cache does only the last.
"""

import argparse
import re
import sys
from pathlib import Path

import children
import torch
import vllm_on_cpu
from children import Outcome, brief_cause, distance, each_in_a_child, judge_unclaimed, mxcvt
from safetensors.torch import load_file
from vllm.model_executor.layers.quantization.utils import fp8_utils

FEWEST_LOADED = 130
FORMATS = ["nvfp4", "mxfp4", "mxfp8", "fp8_tensor", "fp8_channel", "fp8_block"]
# Lists of the wide modules hold only if vLLM calls them the same, and so does the target Linear.
LISTS = ["nvfp4 --layout=modelopt", "fp8_tensor --layout=fp8", "fp8_block"]
FIXED = {("modelopt", "fp8_tensor"): " --activations=dynamic"}
SECOND_LAYER = "*[!t]?.1.*"  # and not the second of the experts
# A model, a format and flags; then a pattern for what must be quantized, and one for what must not.
CASES = {
    **{f"llama {format}": ("qkv_proj", "lm_head") for format in FORMATS},
    **{f"mixtral {format}": ("w13_weight", "gate.weight") for format in FORMATS},
    "llama nvfp4 --include=lm_head": ("lm_head", "embed"),
    "llama fp8_channel --include=lm_head": ("lm_head", "embed"),
    "llama nvfp4 --skip=*.1.self_attn.k_proj": ("2.self_attn.qkv_proj", "1.self_attn.qkv_proj"),
    "qwen3_moe fp8_channel": ("w2_weight", "gate.weight"),
    "qwen3_moe nvfp4 --skip=*down_proj*": ("qkv_proj", "w13_weight"),
    "qwen3_moe nvfp4 --only=*experts*": ("w13_weight", "qkv_proj"),
    "qwen3_5_moe+stacked nvfp4": ("w13_weight", "gate.weight"),
    "granitemoe nvfp4": ("w13_weight", "gate.weight"),
    "granitemoe nvfp4 --skip=*.1.*_linear": ("2.block_sparse_moe", "1.block_sparse_moe"),
    "gemma4_text+moe nvfp4": ("w13_weight", "router"),
    "llama4_text nvfp4": ("w13_weight", "router"),
    "llama4_text nvfp4 --skip=*layers.1.*": ("2.*w13_weight", r"\.1\."),
    "qwen3_vl_moe+transposed fp8_channel": ("w13_weight", "gate.weight"),
    "deepseek_v3 fp8_channel": ("fused_qkv_a_proj", "gate.weight"),
    "mistral4 fp8_channel": ("w13_weight", "gate.weight"),
    "gpt_oss mxfp4": ("w13_weight", "qkv_proj"),
    "gpt_oss nvfp4": ("qkv_proj", "w13_weight"),
    "all-MiniLM-L6-v2 nvfp4": ("qkv_proj", "embeddings"),
    "olmo_hybrid nvfp4": ("in_proj_qkvz", "lm_head"),
    "olmo_hybrid fp8_channel --skip=*.g_proj": ("gate_up_proj", "in_proj_qkvz"),
    "llama nvfp4 --set=*.self_attn.*=fp8_block": ("qkv_proj", "lm_head"),
    "llama mxfp8 --activations=none": ("qkv_proj", "lm_head"),
    "llama nvfp4 --layout=mlx | nvfp4": ("qkv_proj", "lm_head"),
    **{f"gpt2 {format}": ("c_attn", "lm_head") for format in FORMATS},
    "gpt2-published nvfp4 --layout=modelopt --skip=h.1.*": ("2.attn.c_attn", r"\.1\."),
    "llama mxfp4 | nvfp4": ("qkv_proj", "lm_head"),
    "llama mxfp6": ("qkv_proj", "lm_head"),
    "llama mxfp6 --activations=dynamic": ("qkv_proj", "lm_head"),
    **{
        f"{model} nvfp4 --layout={layout} {flags}": (wanted, "lm_head")
        for model, wanted in (("llama", "gate_up_proj"), ("qwen3_moe", "w13_weight"))
        for layout in ("compressed-tensors", "modelopt")
        for flags in ("--set=*.k_proj=fp8_channel --set=*.2.mlp.*=mxfp8", "--activations=dynamic")
    },
    **{
        f"{model} {format} --layout={layout} --skip=*layers.1.*{FIXED.get((layout, format), '')}": (
            f"2.*{wanted}",
            r"\.1\.|lm_head",
        )
        for model, wanted, layout, formats in (
            ("llama", "qkv_proj", "modelopt", "nvfp4 mxfp8 fp8_tensor fp8_channel fp8_block"),
            ("mixtral", "w13_weight", "modelopt", "nvfp4 mxfp8 fp8_tensor"),
            ("llama", "qkv_proj", "fp8", "fp8_tensor fp8_block"),
            ("mixtral", "w13_weight", "fp8", "fp8_tensor fp8_block"),
        )
        for format in formats.split()
    },
    "mixtral nvfp4 --activations=dynamic | nvfp4 --layout=modelopt": ("w13_weight", "lm_head"),
    **{
        f"{model} {format} --layout={layout} --calibration=STATS --activations=static": (
            wanted,
            "lm_head",
        )
        for model, wanted, layout, formats in (
            ("llama", "qkv_proj", "compressed-tensors", "nvfp4 fp8_tensor fp8_channel"),
            ("mixtral", "w13_weight", "compressed-tensors", "nvfp4 fp8_tensor"),
            ("mixtral", "w13_weight", "modelopt", "nvfp4 fp8_tensor"),
            ("mixtral", "w13_weight", "fp8", "fp8_tensor"),
        )
        for format in formats.split()
    },
    "SmolLM2-135M-Instruct nvfp4 --calibration=STATS": ("qkv_proj", "lm_head"),
    "SmolLM2-135M-Instruct mxfp4 --calibration=STATS": ("qkv_proj", "lm_head"),
    "SmolLM2-135M-Instruct nvfp4 --calibration=STATS --size=125MB": ("qkv_proj", "lm_head"),
    "SmolLM2-135M-Instruct mxfp4 --bits=6": ("qkv_proj", "lm_head"),
    **{f"qwen3_moe nvfp4 --bits={bits}": ("w13_weight", "lm_head") for bits in (5.5, 7, 9)},
    "mixtral mxfp4 --bits=7": ("w13_weight", "lm_head"),
    "mixtral nvfp4 --bits=7 --layout=modelopt --calibration=STATS": ("w13_weight", "lm_head"),
    "llama nvfp4 --bits=6 --layout=modelopt": ("qkv_proj", "lm_head"),
    "llama fp8_tensor --layout=modelopt --activations=dynamic | fp8_tensor": (
        "qkv_proj",
        "lm_head",
    ),
    "llama fp8_tensor --layout=modelopt --activations=dynamic | fp8_tensor --layout=fp8": (
        "qkv_proj",
        "lm_head",
    ),
    "llama fp8_channel | nvfp4 --skip=*.self_attn.* --skip=*.0.mlp.*": ("qkv_proj", "lm_head"),
}


def examine(models, case):
    """A case with | in it quantizes the result again."""
    name, _, commands = case.partition(" ")
    folder = models / name
    for number, command in enumerate(commands.split("|")):
        flags = [word.replace("STATS", f"{models / name}.stats") for word in command.split()]
        run = mxcvt("quantize", folder, folder := Path(f"out{number}"), "--format", *flags)
        if run.returncode:
            return Outcome("refused", run.stderr.splitlines()[-1])
    said = re.search("^(loads|not) in vLLM: (.*)", run.stdout, re.MULTILINE)
    if not said:
        return Outcome("elsewhere", "the command does not name vLLM")
    mxcvt("dequantize", folder, "back").check_returncode()
    try:
        expected, *_ = vllm_on_cpu.loaded_weights("back")
        # What the model has and its file lacks is never initialized.
        expected = {key: x for key, x in expected.items() if not (x.is_meta or x.isnan().all())}
    except Exception as error:
        return Outcome("skip", f"not even wide: {brief_cause(error)}")
    if said[1] == "not":
        return judge_unclaimed("vLLM", said[2], folder, lambda: compare(case, folder, expected, []))
    try:
        return compare(case, folder, expected, flags_of(said[2]))
    except Exception as error:
        return Outcome("FAIL", brief_cause(error))


def compare(case, folder, expected, flags):
    loaded, quantized, input_scales = vllm_on_cpu.loaded_weights(folder, flags)
    gap, worst = max((distance(loaded.get(key), x), key) for key, x in expected.items())
    wanted, unwanted = CASES.get(case, (".", "^$"))
    found = "\n".join(quantized)
    if not re.search(wanted, found) or re.search(unwanted, found):
        return Outcome("FAIL", f"quantized {sorted(quantized)[:4]}")
    # Each is the command's fixed scale, or its reciprocal. One that was never loaded is zero.
    has_inputs = re.search("nvfp4.*=dynamic|fp8_tensor --layout=modelopt", case)
    if "=static" in case:
        has_inputs, are_right = True, len(input_scales) > 3 and min(input_scales) > 0
    else:
        are_right = 1 in input_scales and input_scales <= {1, 4, 1 / 4}
    if has_inputs and not are_right:
        return Outcome("FAIL", f"the scales of activations are {input_scales}")
    detail = f"{len(quantized)} of {len(expected)} quantized; {worst} is off by {gap:.3f}"
    return Outcome("ok" if gap < 0.01 else "FAIL", detail)


def flags_of(command):
    return command.partition("#")[0].split()[3:]


def cache_scales(folder, report):
    flags = flags_of(re.search("^loads in vLLM: (.*)", report, re.MULTILINE)[1])
    modules = vllm_on_cpu.loaded_model(folder, flags).modules()
    in_fp8 = [m for m in modules if str(getattr(m, "kv_cache_dtype", "")).startswith("fp8")]
    return {float(x) for m in in_fp8 if hasattr(m, "_k_scale") for x in (m._k_scale, m._v_scale)}


def check_caches(models, names):
    def check(stats):
        return children.check_calibrated_cache(stats.with_suffix(""), stats, "vLLM", cache_scales)

    files = [models / f"{name}.stats" for name in names]
    counts = each_in_a_child(check, [file for file in files if file.exists()])
    return counts["FAIL"] or not counts["ok"]


def survives_deep_gemm(models, name):
    """It rounds FP8 tiles again under scales that are powers of two."""
    mxcvt("quantize", models / name, "out", "--format=fp8_block", "--layout=fp8").check_returncode()
    stored, changed = load_file("out/model.safetensors"), []
    for key in (key.removesuffix("_scale_inv") for key in stored if key.endswith("_scale_inv")):
        codes, scales = stored[key].clone(), stored[f"{key}_scale_inv"].clone()
        before = vllm_on_cpu.decode(codes, scales, tiled=True)
        fp8_utils.requant_weight_ue8m0_inplace(codes, scales)
        changed.append(not torch.equal(vllm_on_cpu.decode(codes, scales, tiled=True), before))
    detail = f"{sum(changed)} of {len(changed)} weights change"
    return Outcome("ok" if changed and not any(changed) else "FAIL", detail)


def speak(models, name):
    flags = "--format=nvfp4", f"--calibration={models / name}.stats"
    mxcvt("quantize", models / name, "out", *flags).check_returncode()
    text = vllm_on_cpu.generate("out", "The capital of France is", 6)
    return Outcome("ok" if "Paris" in text else "FAIL", repr(text))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("models", type=lambda path: Path(path).resolve())
    parser.add_argument("names", nargs="*")
    parser.add_argument("--format", default="nvfp4")
    parser.add_argument("--layout")
    parser.add_argument("--skip")
    parser.add_argument("--kv-cache", action="store_true")
    options = parser.parse_intermixed_args()
    models, whole = options.models, len(sys.argv) == 2
    torch.set_num_threads(1)
    torch.use_deterministic_algorithms(True, warn_only=True)  # fills new memory with NaN

    failed = False
    if whole:
        failed |= each_in_a_child(lambda case: examine(models, case), CASES)["ok"] < len(CASES)
        failed |= each_in_a_child(
            lambda case: children.check_cache(models / "llama", case, cache_scales),
            children.CACHE_CASES,
        )["ok"] < len(children.CACHE_CASES)
        failed |= not each_in_a_child(lambda n: survives_deep_gemm(models, n), ["llama"])["ok"]
        failed |= not each_in_a_child(lambda n: speak(models, n), ["SmolLM2-135M-Instruct"])["ok"]
    given = {"layout": options.layout, "skip": options.skip}
    flags = options.format + "".join(f" --{flag}={value}" for flag, value in given.items() if value)
    names = options.names or sorted(path.parent.name for path in models.glob("*/model.safetensors"))
    if options.kv_cache:
        return check_caches(models, names)
    failed |= whole and check_caches(models, names)
    counts = each_in_a_child(lambda case: examine(models, case), [f"{n} {flags}" for n in names])
    for listed in LISTS if whole else ():
        cases = [f"{name} {listed} --skip={SECOND_LAYER}" for name in names]
        failed |= each_in_a_child(lambda case: examine(models, case), cases)["FAIL"] > 0
    return failed or counts["FAIL"] or (whole and counts["ok"] < FEWEST_LOADED)


if __name__ == "__main__":
    sys.exit(bool(main()))
