"""Runs the command's GGUF files in llama.cpp.

usage: llama_cpp.py PROGRAMS CONVERTER MODEL

PROGRAMS is the folder of llama-perplexity, and MODEL that of SmolLM2-135M-Instruct.
"""

import argparse
import inspect
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from pydoc_data.topics import topics

import children
import gguf
import tiny
from children import Outcome, each_in_a_child, mxcvt

PROGRAMS, CONVERTER, MODEL = (Path(argument).resolve() for argument in sys.argv[1:])
FORMATS = ["nvfp4", "mxfp4"]
# The first line's get tensor scales, and the second's must not.
TINY = """llama mixtral qwen3 qwen3_moe qwen3_5_text qwen3_5_moe_text
    llama+biases qwen2 qwen2_moe granitemoe olmo2 starcoder2"""


def output_of(*words):
    done = subprocess.run([*map(str, words)], capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise RuntimeError((done.stdout + done.stderr)[-300:])
    return done.stdout + done.stderr


def convert(folder):
    """The tiny models have SmolLM2's tokenizer, which some classes would change."""
    script = (
        f"import runpy, sys; sys.path.insert(0, {str(CONVERTER.parent)!r}); "
        "import conversion.base as b; b.TextModel.get_vocab_base_pre = lambda *_: 'smollm'; "
        f"runpy.run_path({str(CONVERTER)!r}, run_name='__main__')"
    )
    output_of(sys.executable, "-c", script, folder, "--outtype=bf16", "--outfile=wide.gguf")


def divergences(base, files, chunks, context):
    """On the language reference that Python ships."""
    Path("text").write_text("\n".join(topics[topic] for topic in sorted(topics)))
    flags = [
        "-f",
        "text",
        "-c",
        context,
        "--chunks",
        chunks,
        "-t",
        1,
        "--kl-divergence-base",
        "logits",
    ]
    output_of(PROGRAMS / "llama-perplexity", "-m", base, *flags)
    reports = (
        output_of(PROGRAMS / "llama-perplexity", "-m", f, *flags, "--kl-divergence") for f in files
    )
    return [float(re.search(r"Mean +KLD: +(\S+)", report)[1]) for report in reports]


def types(file):
    tensors = gguf.GGUFReader(file).tensors
    return {t.name: t.tensor_type for t in tensors if t.name.endswith(".weight")}


def against_llama_quantize(format):
    convert(MODEL)
    mxcvt("quantize", "wide.gguf", "ours.gguf", "--format", format).check_returncode()
    same = ["--tensor-type", f"attn_|ffn_={format}"]
    output_of(PROGRAMS / "llama-quantize", *same, "wide.gguf", "theirs.gguf", "Q8_0")
    if types("ours.gguf") != types("theirs.gguf"):
        return Outcome("FAIL", "the two quantized different tensors")
    ours, theirs = divergences("wide.gguf", ["ours.gguf", "theirs.gguf"], 8, 512)
    return Outcome(
        "ok" if ours < theirs else "FAIL", f"KL {ours:.3f}, and llama-quantize's {theirs:.3f}"
    )


def in_q8_0(format):
    convert(MODEL)
    mxcvt("quantize", "wide.gguf", "ours.gguf", "--format", format).check_returncode()
    output_of(PROGRAMS / "llama-quantize", "wide.gguf", "theirs.gguf", "Q8_0")
    ours, theirs = (
        {t.name: (t.tensor_type, t.data.tobytes()) for t in gguf.GGUFReader(file).tensors}
        for file in ("ours.gguf", "theirs.gguf")
    )
    return Outcome("ok" if ours == theirs else "FAIL", f"{len(ours)} tensors, against its bytes")


def at_the_size_of(kind):
    """nvfp4's tensor scales make it 0.02% larger than Q4_0."""
    convert(MODEL)
    output_of(PROGRAMS / "llama-quantize", "wide.gguf", "theirs.gguf", kind)
    output_of("mxcvt", "calibrate", MODEL, "stats", "--tokens=2048")
    size = [f"--size={Path('theirs.gguf').stat().st_size}"] * (kind != "Q4_0")
    flags = "--format=nvfp4", "--calibration=stats", *size
    mxcvt("quantize", "wide.gguf", "ours.gguf", *flags).check_returncode()
    ours, theirs = divergences("wide.gguf", ["ours.gguf", "theirs.gguf"], 4, 512)
    share = {"Q4_0": 0.5, "Q4_K_M": 1}[kind]
    return Outcome(
        "ok" if ours < share * theirs else "FAIL", f"KL {ours:.3f}, and its {theirs:.3f}"
    )


def with_an_imatrix(form):
    """It is collected on other text: the source of a module."""
    convert(MODEL)
    Path("seen").write_text(inspect.getsource(argparse))
    flags = "-f", "seen", "--chunks", 4, "-t", 1, "--no-ppl", "--output-format", form
    output_of(PROGRAMS / "llama-imatrix", "-m", "wide.gguf", "-o", "stats", *flags)
    run = mxcvt("quantize", "wide.gguf", "with.gguf", "--format=nvfp4", "--calibration=stats")
    folder = mxcvt("quantize", MODEL, "folder", "--format=nvfp4", "--calibration=stats")
    if run.stderr or folder.stderr:
        return Outcome("FAIL", run.stderr + folder.stderr)
    mxcvt("quantize", "wide.gguf", "without.gguf", "--format=nvfp4").check_returncode()
    ours, plain = divergences("wide.gguf", ["with.gguf", "without.gguf"], 2, 512)
    return Outcome(
        "ok" if ours < 0.85 * plain else "FAIL", f"KL {ours:.3f}, and {plain:.3f} without"
    )


def in_splits(format):
    convert(MODEL)
    output_of(PROGRAMS / "llama-gguf-split", "--split-max-tensors", 140, "wide.gguf", "part")
    files = ["out-00001-of-00002.gguf", "joined.gguf"]
    for source, out in [
        *(("part-00001-of-00002.gguf", file) for file in files),
        ("wide.gguf", "whole.gguf"),
    ]:
        mxcvt("quantize", source, out, "--format", format).check_returncode()
    flags = "--format", format, "--max-shard-size=40MB"
    mxcvt("quantize", "wide.gguf", "new.gguf", *flags).check_returncode()
    worst = max(divergences("whole.gguf", [*files, "new-00001-of-00003.gguf"], 4, 64))
    return Outcome("ok" if worst < 1e-4 else "FAIL", f"KL {worst} from the whole file's")


def against_its_dequantization(name):
    """A scale that is ignored or misapplied does far more harm than rounding."""
    tiny.SIZE_OF["vocab_size"] = 49152
    tiny.SIZE_OF["moe_intermediate_size"] = 128
    tiny.SETTINGS["llama+biases"] = {"mlp_bias": True, "attention_bias": True}
    model = tiny.build(name)
    for key, parameter in model.named_parameters():
        if key.endswith(".bias"):
            parameter.data.normal_(0, 0.5)
    model.save_pretrained("tiny")
    for file in MODEL.glob("tokenizer*"):
        shutil.copy(file, "tiny")
    convert("tiny")
    mxcvt("quantize", "wide.gguf", "out.gguf", "--format=nvfp4").check_returncode()
    mxcvt("dequantize", "out.gguf", "back.gguf", "--dtype=f32").check_returncode()
    loaded, rounding = divergences("back.gguf", ["out.gguf", "wide.gguf"], 4, 64)
    scales = sum(t.name.endswith(".scale") for t in gguf.GGUFReader("out.gguf").tensors)
    detail = f"{scales} tensor scales; KL {loaded:.1e}, where rounding gives {rounding:.1e}"
    return Outcome("ok" if loaded < rounding / 4 else "FAIL", detail)


if __name__ == "__main__":
    children.SECONDS = 900
    os.environ["OMP_NUM_THREADS"] = "1"
    checks = [
        (against_its_dequantization, TINY.split()),
        (in_splits, FORMATS),
        (with_an_imatrix, ["gguf", "dat"]),
        (against_llama_quantize, FORMATS),
        (in_q8_0, ["q8_0"]),
        (at_the_size_of, ["Q4_0", "Q4_K_M"]),
    ]
    sys.exit(sum(len(cases) - each_in_a_child(check, cases)["ok"] for check, cases in checks))
