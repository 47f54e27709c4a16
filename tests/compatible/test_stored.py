"""Whatever an earlier release's command writes opens whole."""

import os
from pathlib import Path

import pytest
from command import assert_same_tensors, launch, load, read_json, run, save_folder, snapshot
from models import model_tensors
from safetensors.torch import save_file

import mxcvt

OLD = [os.environ["MXCVT_OLD_COMMAND"]]
FORMATS = {
    "compressed-tensors": ["nvfp4", "mxfp4", "mxfp8", "fp8_tensor", "fp8_channel", "fp8_block"],
    "comfyui": ["nvfp4", "mxfp8", "fp8_tensor"],
    "mxcvt": mxcvt.FORMATS[:10],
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
        if (model, layout) != ("file", "compressed-tensors")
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
