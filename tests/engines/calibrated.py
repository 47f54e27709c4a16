"""Collects statistics for each tiny model and quantizes with them. Then it holds a published model,
as transformers loads it, to the targets for quality.

usage: calibrated.py MODELS [NAME...]

It leaves MODELS/NAME.stats, for the other engines' checks.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

import torch
import transformers
from children import Outcome, brief_cause, each_in_a_child, mxcvt

from mxcvt import calibrate
from mxcvt._language import loading
from mxcvt._language.text import cut_text
from mxcvt.calibrate._read import predict, read_passages
from mxcvt.evaluate._divergence import Reference

sys.path.append(str(Path(__file__).resolve().parents[2] / "bench"))
from divergence import TEXT, Judge, load_model
from ranks import save_with_rank

MODELS, PUBLISHED = Path(sys.argv[1]).resolve(), "SmolLM2-135M-Instruct"
FEWEST_WHOLE = 200
# The largest KL divergence, by the format and the rank.
TARGETS = {("nvfp4", 0): 0.10, ("nvfp4", 32): 0.07, ("mxfp4", 0): 0.33, ("mxfp4", 32): 0.19}


def examine(name):
    folder, stats = MODELS / name, MODELS / f"{name}.stats"
    if mxcvt("quantize", folder, "out", "--format=mxfp4", "--dry-run").returncode:
        return Outcome("skip", "refused even without statistics")
    torch.manual_seed(0)
    try:
        model = loading.load_model(str(folder), "cpu")
        passages = [*torch.randint(3, 100, (20, 32))]
        with torch.no_grad():
            predict(model, passages[0][None])
    except Exception as error:
        return Outcome("skip", f"it does not load, or run on text alone: {brief_cause(error)}")
    read_passages(model, passages, calibrate.DEFAULT_RANK).save(stats)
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
    passages = cut_text(original, loading.load_tokenizer(str(folder)), TEXT, 4096)
    loaded = transformers.AutoModelForCausalLM.from_pretrained(out)
    loaded(passages[0][None])  # which decodes its weights
    theirs = Reference(original, passages).score(torch.nn.Module.float(loaded))
    print(f"in 125 MB: KL {ours['kl']:.4f}, and {theirs.kl:.4f} as transformers loads it")
    return not (abs(ours["kl"] / theirs.kl - 1) < 0.05 and ours["bytes"] <= 125e6)


if __name__ == "__main__":
    tiny = {path.parent.name for path in MODELS.glob("*/model.safetensors")} - {PUBLISHED}
    names = sys.argv[2:] or [*sorted(tiny), PUBLISHED]
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    counts = each_in_a_child(examine, [name for name in names if name != PUBLISHED])
    torch.set_num_threads(threads)
    failed = counts["FAIL"] or (not sys.argv[2:] and counts["ok"] < FEWEST_WHOLE)
    sys.exit(bool((PUBLISHED in names and misses_targets()) or failed))
