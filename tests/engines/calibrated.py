"""Collects statistics for each tiny model: in memory, block by block, and with an interruption. It
quantizes with them. Then it holds a published model, as transformers loads it, to the targets for
quality.

usage: calibrated.py MODELS [--collect] [NAME...]

It leaves MODELS/NAME.stats, for the other engines' checks. With --collect it does only that.
"""

import contextlib
import json
import re
import subprocess
import sys
from pathlib import Path

import torch
import transformers
from children import Outcome, brief_cause, check_calibrated_cache, each_in_a_child, mxcvt
from safetensors.torch import load_file

from mxcvt import Error, calibrate
from mxcvt._language import loading
from mxcvt._language.architecture import Architecture
from mxcvt._language.checkpoint import Checkpoint
from mxcvt._language.runners import ByBlock, Whole
from mxcvt._language.tensors import Tensors
from mxcvt._language.text import Request
from mxcvt._language.text import read_passages as read_text
from mxcvt._language.weights import Weights
from mxcvt.calibrate._read import predict, read_by_block, read_passages
from mxcvt.calibrate._resume import Unfinished
from mxcvt.evaluate._divergence import Reference

sys.path.append(str(Path(__file__).resolve().parents[2] / "bench"))
from divergence import TEXT, Judge, load_model
from ranks import save_with_rank

MODELS, PUBLISHED = Path(sys.argv[1]).resolve(), "SmolLM2-135M-Instruct"
NAMES, ONLY_COLLECTS = (
    [word for word in sys.argv[2:] if word != "--collect"],
    "--collect" in sys.argv,
)
FEWEST_WHOLE, FEWEST_SAME = 200, 500
# The largest KL divergence, by the format and the rank.
TARGETS = {("nvfp4", 0): 0.10, ("nvfp4", 32): 0.07, ("mxfp4", 0): 0.33, ("mxfp4", 32): 0.19}


def examine(name):
    folder, stats = MODELS / name, MODELS / f"{name}.stats"
    if mxcvt("quantize", folder, "out", "--format=mxfp4", "--dry-run").returncode:
        return Outcome("skip", "refused even without statistics")
    torch.manual_seed(0)
    try:
        model = loading.load_as_stored(Architecture(str(folder)), "cpu")
        passages = [*torch.randint(3, 100, (14, 32)), *torch.randint(3, 100, (8, 24))]
        with torch.no_grad():
            predict(model, passages[0][None])
    except Exception as error:
        return Outcome("skip", f"it does not load, or run on text alone: {brief_cause(error)}")
    read_passages(Whole(model), passages, calibrate.DEFAULT_RANK).save(stats)
    if ONLY_COLLECTS:
        return Outcome("ok")
    cache = check_calibrated_cache(
        folder, stats, "transformers", cache_scales, ["compressed-tensors"]
    )
    return {name: quantize(folder, stats), **compare_by_block(folder, passages, stats), **cache}


def cache_scales(folder, _):
    model = type(Architecture(folder).outline).from_pretrained(folder, dtype="bfloat16")
    with torch.no_grad():
        model.generate(torch.randint(3, 100, (1, 32)), max_new_tokens=2)
    state = model.state_dict()
    found = {float(x) for name, x in state.items() if name.endswith((".k_scale", ".v_scale"))}
    return found or None  # it then leaves the cache unquantized


def by_block(folder, passages, staging, interrupt=False):
    """An interruption comes once all but one of the blocks of a list are finished."""
    tensors = Tensors(Checkpoint(str(folder)))
    model = loading.load_empty(Architecture(str(folder)), tensors, None)
    staging.mkdir(exist_ok=True)
    unfinished = Unfinished(staging, {}, passages)
    finish = unfinished.finish

    def finish_and_stop(part, found):
        finish(part, found)
        stem, _, number = part.rpartition(".")
        if number.isdecimal() and int(number) == max(len(model.get_submodule(stem)) - 2, 0):
            raise KeyboardInterrupt

    unfinished.finish = finish_and_stop if interrupt else finish
    read_by_block(ByBlock(Weights(model, tensors, torch.device("cpu"))), 32, unfinished)
    unfinished.save(Path("by_block"), {})
    return load_file("by_block")


def compare_by_block(folder, passages, stats):
    """A model may be refused, but must not get other statistics."""

    def compare(staging):
        try:
            found, expected = by_block(folder, passages, staging), load_file(stats)
        except Error as error:
            return Outcome("refused", brief_cause(error))
        wrong = [
            k for k, x in found.items() if k not in expected or not torch.equal(x, expected[k])
        ]
        wrong += expected.keys() - found.keys()
        return Outcome("FAIL", f"{len(wrong)} differ: {wrong[0]}") if wrong else Outcome("same")

    outcomes = {f"{folder.name} by block": compare(Path("once"))}
    with contextlib.suppress(KeyboardInterrupt, Error):
        by_block(folder, passages, Path("twice"), interrupt=True)
    return outcomes | {f"{folder.name} resumed": compare(Path("twice"))}


def quantize(folder, stats):
    run = mxcvt("quantize", folder, "out", "--format=mxfp4", f"--calibration={stats}")
    if run.returncode:
        return Outcome("FAIL", run.stderr.splitlines()[-1])
    lacking = re.search(r"(\d+ of \d+) matrices have no.*(such as .*)", run.stderr)
    return Outcome("partly", " ".join(lacking.groups())) if lacking else Outcome("ok")


def misses_targets():
    folder, judge, missed = MODELS / PUBLISHED, Judge(str(MODELS / PUBLISHED)), False
    files = {32: MODELS / f"{PUBLISHED}.stats", 0: MODELS / "importance.stats"}
    subprocess.run([sys.executable, "-m", "mxcvt.calibrate", folder, files[32]], check=True)
    save_with_rank(files[32], 0, files[0])
    for (format, rank), target in TARGETS.items():
        out = MODELS.parent / "calibrated"
        flags = f"--format={format}", f"--calibration={files[rank]}", "--force"
        mxcvt("quantize", folder, out, *flags).check_returncode()
        decoded = transformers.CompressedTensorsConfig(dequantize=True)
        judge.model = (
            transformers.AutoModelForCausalLM.from_pretrained(out, quantization_config=decoded)
            .float()
            .requires_grad_(False)
        )
        kl = judge.score().kl
        missed |= not kl <= target
        print(f"{format} at rank {rank}: KL {kl:.4f}, and the target is {target}", flush=True)
    return missed or fitted_model_fails(folder, files[32])


def fitted_model_fails(folder, stats):
    """transformers rounds the activations itself here, so it must agree with mxcvt evaluate."""
    out, text = MODELS.parent / "calibrated", MODELS.parent / "calibrated.txt"
    flags = "--format=nvfp4", "--size=125MB", f"--calibration={stats}", "--force"
    mxcvt("quantize", folder, out, *flags).check_returncode()
    text.write_text(TEXT)
    command = "mxcvt", "evaluate", folder, out, f"--text={text}", "--json"
    ours = json.loads(subprocess.check_output(command))
    original = load_model(str(folder))
    passages, _ = read_text(str(text), Architecture(str(folder)).load_tokenizer(), Request(4096))
    loaded = transformers.AutoModelForCausalLM.from_pretrained(out)
    loaded(passages[0][None])  # which decodes its weights
    theirs = Reference(Whole(original), passages).score(Whole(torch.nn.Module.float(loaded)))
    print(f"in 125 MB: KL {ours['kl']:.4f}, and {theirs.kl:.4f} as transformers loads it")
    return not (abs(ours["kl"] / theirs.kl - 1) < 0.05 and ours["bytes"] <= 125e6)


if __name__ == "__main__":
    tiny = {path.parent.name for path in MODELS.glob("*/model.safetensors")} - {PUBLISHED}
    names = NAMES or sorted(tiny) + [PUBLISHED] * (not ONLY_COLLECTS)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    counts = each_in_a_child(
        examine, [name for name in names if name != PUBLISHED], quiet=ONLY_COLLECTS
    )
    torch.set_num_threads(threads)
    failed = counts["FAIL"] or (
        not sys.argv[2:] and (counts["ok"] < FEWEST_WHOLE or counts["same"] < FEWEST_SAME)
    )
    sys.exit(bool((PUBLISHED in names and misses_targets()) or failed))
