"""Whatever an earlier release's command or package writes opens whole."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from command import assert_same_tensors, launch, load, read_json, run, save_folder, snapshot
from models import model_tensors
from safetensors.torch import save_file
from tiny_models import tiny_model

import mxcvt
from mxcvt import calibrate

PACKAGE = Path(os.environ["MXCVT_OLD_PACKAGE"])  # where pip install --target put it
OLD = [PACKAGE / "bin/mxcvt"]
IS_FIRST = not (PACKAGE / "mxcvt/calibrate").exists()
FORMATS = {
    "compressed-tensors": ["nvfp4", "mxfp4", "mxfp8", "fp8_tensor", "fp8_channel", "fp8_block"],
    "comfyui": ["nvfp4", "mxfp8", "fp8_tensor"],
    "mxcvt": mxcvt.FORMATS[:10],
}
if not IS_FIRST:
    FORMATS |= {
        "modelopt": ["nvfp4", "mxfp8", "fp8_tensor", "fp8_channel", "fp8_block"],
        "fp8": ["fp8_tensor", "fp8_block"],
        "gpt-oss": ["mxfp4"],
        "mlx": ["nvfp4", "mxfp4", "mxfp8"],
    }


def dense():
    return save_folder(Path("in"), model_tensors(), config={"dtype": "bfloat16"})


def in_shards():
    tensors = [*model_tensors(experts=2).items()]
    shards = dict(tensors[::2]), dict(tensors[1::2])
    return save_folder(Path("in"), *shards, config={"model_type": "qwen3_moe"})


def stacked(kind, transposed):
    tensors = model_tensors(experts=2, stacked=True, rows=256, cols=256)
    if transposed:
        tensors |= {name: x.mT.contiguous() for name, x in tensors.items() if x.ndim == 3}
    sizes = dict.fromkeys(["hidden_size", "intermediate_size", "moe_intermediate_size"], 256)
    return save_folder(Path("in"), tensors, config={"model_type": kind} | sizes)


def one_ragged_file():
    tensors = {name: x.half() for name, x in model_tensors(rows=50, cols=96).items()}
    save_file(tensors, "in.safetensors")
    return Path("in.safetensors")


MODELS = {
    "dense": dense,
    "shards": in_shards,
    "file": one_ragged_file,
    "qwen3_5_moe": lambda: stacked("qwen3_5_moe", False),
    "llama4": lambda: stacked("llama4", True),
    "gpt_oss": lambda: stacked("gpt_oss", True),
}


@pytest.mark.parametrize(
    ("model", "layout", "format"),
    [
        (model, layout, format)
        for model in MODELS
        for layout in FORMATS
        for format in FORMATS[layout]
        if model != "file" or layout in ("comfyui", "mxcvt")
    ],
)
def test_a_checkpoint(model, layout, format):
    source = MODELS[model]()
    old, theirs, ours = (Path(name + source.suffix) for name in ("old", "a", "b"))
    flags = ["--format", format, "--layout", layout]
    written = launch(["quantize", source, old, *flags], OLD)
    if written.returncode == 1:
        pytest.skip(f"that release writes no such file: {written.stderr.splitlines()[-1]}")
    written.check_returncode()
    launch(["dequantize", old, theirs], OLD, check=True)
    before = snapshot(Path())

    run("info", old)
    run("compare", theirs, old)
    run("dequantize", old, ours)
    assert_same_tensors(load(ours), load(theirs))
    if source.is_dir():
        assert read_json(ours / "config.json") == read_json(theirs / "config.json")
    assert snapshot(Path()).items() >= before.items()


def in_the_old_package(code):
    check = f"import torch, mxcvt\nassert mxcvt.__version__ != {mxcvt.__version__!r}\n"
    environment = os.environ | {"PYTHONPATH": str(PACKAGE)}
    subprocess.run([sys.executable, "-c", check + code], env=environment, check=True)


def test_saved_tensors():
    in_the_old_package("""
x = torch.randn(3, 128, 256, generator=torch.Generator().manual_seed(0)).bfloat16()
saved = {format: mxcvt.quantize(x, format) for format in mxcvt.FORMATS}
saved["cublas"] = mxcvt.quantize(x, "nvfp4", scale_layout="cublas", packing="high_first")
torch.save({name: (q, mxcvt.dequantize(q)) for name, q in saved.items()}, "saved.pt")
""")
    saved = torch.load("saved.pt")
    assert len(saved) == 11
    for q, values in saved.values():
        assert torch.equal(mxcvt.dequantize(q), values)


@pytest.mark.skipif(IS_FIRST, reason="that release has no statistics")
@pytest.mark.parametrize("kind", ["llama", "qwen3_moe"])
def test_statistics(kind):
    settings = {"num_experts": 2, "num_experts_per_tok": 2} if "moe" in kind else {}
    tiny_model(kind, **settings).bfloat16().save_pretrained("in")
    in_the_old_package("""
import transformers, mxcvt.calibrate
model = transformers.AutoModelForCausalLM.from_pretrained("in")
with mxcvt.calibrate.collect(model) as statistics:
    model(torch.randint(50, (4, 256), generator=torch.Generator().manual_seed(0)))
statistics.save("stats")
read = mxcvt.calibrate.load("stats")
torch.save({name: (x.mean_squares, x.factors) for name, x in read.items()}, "read.pt")
""")
    ours, theirs = calibrate.load("stats"), torch.load("read.pt")
    assert ours.keys() == theirs.keys()
    for name, (mean_squares, factors) in theirs.items():
        assert torch.equal(ours[name].mean_squares, mean_squares)
        assert torch.equal(ours[name].factors, factors)
    flags = ["--format=nvfp4", "--calibration=stats", "--activations=static"]
    launch(["quantize", "in", "a", *flags], OLD, check=True)
    assert "error feedback" in run("quantize", "in", "b", *flags).stdout
    assert_same_tensors(load(Path("b")), load(Path("a")))
