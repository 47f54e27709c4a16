"""Loads the command's checkpoints with vLLM's own loaders, and compares each weight with that of
their dequantization.

usage: vllm_loads.py MODELS [--format NAME] [--skip GLOB] [NAME...]

MODELS holds tiny.py's models and two published ones. Without options this runs the cases
below, which must load, and then every tiny model in nvfp4.
"""

import argparse
import re
import sys
from pathlib import Path

import torch
import vllm_on_cpu
from children import Outcome, brief_cause, each_in_a_child, mxcvt

FEWEST_LOADED = 130
FORMATS = ["nvfp4", "mxfp4", "mxfp8", "fp8_tensor", "fp8_channel", "fp8_block"]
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
    "qwen3_vl_moe+transposed fp8_channel": ("w13_weight", "gate.weight"),
    "deepseek_v3 fp8_channel": ("fused_qkv_a_proj", "gate.weight"),
    "mistral4 fp8_channel": ("w13_weight", "gate.weight"),
    "gpt_oss mxfp4": ("w13_weight", "qkv_proj"),
    "gpt_oss nvfp4": ("qkv_proj", "w13_weight"),
    "all-MiniLM-L6-v2 nvfp4": ("qkv_proj", "embeddings"),
    "llama fp8_channel | nvfp4 --skip=*.self_attn.* --skip=*.0.mlp.*": ("qkv_proj", "lm_head"),
}


def distance(loaded, expected):
    if loaded is None or loaded.dim() != expected.dim():
        return float("inf")
    loaded = loaded[tuple(slice(size) for size in expected.shape)]  # without a kernel's padding
    gap = (loaded - expected).norm() / expected.norm().clamp(min=1e-9)
    return float(gap.nan_to_num(float("inf")))


def examine(models, case):
    """A case with | in it quantizes the result again."""
    name, _, commands = case.partition(" ")
    folder = models / name
    for number, command in enumerate(commands.split("|")):
        run = mxcvt(
            "quantize", folder, folder := Path(f"out{number}"), "--format", *command.split()
        )
        if run.returncode:
            return Outcome("refused", run.stderr.splitlines()[-1])
    if "loads in vLLM" not in run.stdout:
        return Outcome("elsewhere", "the command does not say that vLLM loads it")
    mxcvt("dequantize", folder, "back").check_returncode()
    try:
        expected, _ = vllm_on_cpu.loaded_weights("back")
        # What the model has and its file lacks is never initialized.
        expected = {key: x for key, x in expected.items() if not (x.is_meta or x.isnan().all())}
    except Exception as error:
        return Outcome("skip", f"not even wide: {brief_cause(error)}")
    try:
        loaded, quantized = vllm_on_cpu.loaded_weights(folder)
    except Exception as error:
        return Outcome("FAIL", brief_cause(error))

    gap, worst = max((distance(loaded.get(key), x), key) for key, x in expected.items())
    wanted, unwanted = CASES.get(case, (".", "^$"))
    found = "\n".join(quantized)
    if not re.search(wanted, found) or re.search(unwanted, found):
        return Outcome("FAIL", f"quantized {sorted(quantized)[:4]}")
    detail = f"{len(quantized)} of {len(expected)} quantized; {worst} is off by {gap:.3f}"
    return Outcome("ok" if gap < 0.01 else "FAIL", detail)


def speak(models, name):
    mxcvt("quantize", models / name, "out", "--format=nvfp4").check_returncode()
    text = vllm_on_cpu.generate("out", "The capital of France is", 6)
    return Outcome("ok" if "Paris" in text else "FAIL", repr(text))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("models", type=lambda path: Path(path).resolve())
    parser.add_argument("names", nargs="*")
    parser.add_argument("--format", default="nvfp4")
    parser.add_argument("--skip")
    options = parser.parse_intermixed_args()
    models, whole = options.models, len(sys.argv) == 2
    torch.set_num_threads(1)
    torch.use_deterministic_algorithms(True, warn_only=True)  # fills new memory with NaN

    failed = False
    if whole:
        failed |= each_in_a_child(lambda case: examine(models, case), CASES)["ok"] < len(CASES)
        failed |= not each_in_a_child(lambda n: speak(models, n), ["SmolLM2-135M-Instruct"])["ok"]
    flags = options.format + (f" --skip={options.skip}" if options.skip else "")
    names = options.names or sorted(path.parent.name for path in models.glob("*/model.safetensors"))
    counts = each_in_a_child(lambda case: examine(models, case), [f"{n} {flags}" for n in names])
    return failed or counts["FAIL"] or (whole and counts["ok"] < FEWEST_LOADED)


if __name__ == "__main__":
    sys.exit(bool(main()))
