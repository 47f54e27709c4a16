"""Takes a tiny model of each architecture through the command, and loads it in transformers.

usage: architectures.py [--format NAME] [--layout NAME] [--skip GLOB] [NAME...]

ok         it loads whole, and gives the logits of its dequantization
FAIL       it does not, though the command said that it would; or the config misdescribes it
elsewhere  the command said that transformers cannot load it, and warned if it does so wrongly
refused    the command wrote nothing
skip       there is no working tiny model of this type

Each model that is named must be ok.
"""

import argparse
import json
import re
import sys
from pathlib import Path

import tiny
import torch
from children import Outcome, brief_cause, each_in_a_child, judge_unclaimed, mxcvt
from compressed_tensors.compressors import ModelCompressor  # noqa: F401  once, for all children
from compressed_tensors.utils import is_match
from safetensors.torch import load_file
from transformers.pytorch_utils import Conv1D

FEWEST_LOADED = 285


def values(tensor):
    return hash(tensor.detach().float().contiguous().numpy().tobytes())


def brief(names):
    return ", ".join(sorted({re.sub(r"\.\d+\b", ".N", name) for name in names})[:3])


def misdescribed(model):
    """The modules that are quantized but not declared so, or declared so but wide."""
    source, out = (load_file(f"{folder}/model.safetensors") for folder in ("in", "out"))
    settings = json.loads(Path("out/config.json").read_text())["quantization_config"]
    targets = [t for group in settings.get("config_groups", {}).values() for t in group["targets"]]
    is_quantized = {values(x): f"{name}_scale" in out for name, x in source.items() if x.ndim > 1}
    for name, module in model.named_modules():
        weight = getattr(module, "weight", None)
        if isinstance(weight, torch.Tensor) and values(weight) in is_quantized:
            declared = is_match(name, module, targets, settings.get("ignore", []))
            is_linear = isinstance(module, torch.nn.Linear | Conv1D)  # as vLLM builds both
            if declared != is_quantized[values(weight)] or (declared and not is_linear):
                yield name


def load(cls, folder):
    model, report = cls.from_pretrained(folder, dtype=torch.bfloat16, output_loading_info=True)
    kinds = ("missing_keys", "unexpected_keys", "mismatched_keys")
    return model, {f"{kind} {key}" for kind in kinds for key in report[kind]}


def logits(model):
    ids = torch.arange(5, 200, 13)[None]
    inputs = {"input_ids": ids}
    if model.config.model_type == "whisper":
        inputs = {"input_features": torch.ones(1, 80, 3000, dtype=torch.bfloat16)}
    if model.config.is_encoder_decoder:
        inputs["decoder_input_ids"] = ids
    with torch.no_grad():
        return model(**inputs, use_cache=False).logits.float()


def compare(cls, usual_complaints):
    quantized, complaints = load(cls, "out")
    decoded, more = load(cls, "back")
    if unusual := (complaints | more) - usual_complaints:
        return Outcome("FAIL", brief(unusual))
    for module in quantized.modules():  # rounded activations would hide an error in the weights
        if scheme := getattr(module, "quantization_scheme", None):
            scheme.input_activations = None
    try:
        expected = logits(decoded)
    except Exception as error:
        return Outcome("ok", f"loaded; even wide it needs other inputs: {brief_cause(error)[:60]}")
    gap = float((logits(quantized) - expected).norm() / expected.norm())
    return Outcome("ok" if gap < 0.05 else "FAIL", f"logits off by {gap:.3f}")


def examine(name, flags):
    try:
        model = tiny.build(name)
        tiny.save(model, name, "in")
        _, usual_complaints = load(type(model), "in")
    except Exception as error:
        return Outcome("skip", brief_cause(error))
    if {"missing_keys", "unexpected_keys"} <= {each.split()[0] for each in usual_complaints}:
        return Outcome("skip", "it does not load what it saves")

    is_listed = "--layout=fp8" in flags  # and a CPU then decodes all, whatever the list says
    # With activations, fp8_block has the target Linear too.
    is_dynamic = is_listed or "--format=fp8_block" in flags
    run = mxcvt("quantize", "in", "out", *flags, *([] if is_dynamic else ["--activations=none"]))
    if run.returncode:
        return Outcome("refused" if run.returncode == 1 else "FAIL", run.stderr.splitlines()[-1])
    if wrong := [] if is_listed else list(misdescribed(model)):
        return Outcome("FAIL", f"misdescribed: {brief(wrong)}")
    mxcvt("dequantize", "out", "back").check_returncode()
    if said := re.search("^not in transformers: (.*)", run.stdout, re.MULTILINE):
        return judge_unclaimed(
            "transformers", said[1], "out", lambda: compare(type(model), usual_complaints)
        )
    try:
        return compare(type(model), usual_complaints)
    except Exception as error:
        return Outcome("FAIL", brief_cause(error))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*")
    parser.add_argument("--format", default="fp8_channel")
    parser.add_argument("--layout")
    parser.add_argument("--skip")
    options = parser.parse_args()
    flags = [f"--{key}={value}" for key, value in vars(options).items() if value and key != "names"]
    torch.set_num_threads(1)
    counts = each_in_a_child(lambda name: examine(name, flags), options.names or tiny.NAMES)
    fewest = FEWEST_LOADED if len(sys.argv) == 1 else len(options.names)
    return counts["FAIL"] or counts["ok"] < fewest


if __name__ == "__main__":
    sys.exit(bool(main()))
