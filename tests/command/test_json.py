"""--json for quantize, repack and dequantize."""

import json
import os
import re
from pathlib import Path

import pytest
from command import load, run, run_json, save_folder
from models import save_model
from samples import weights

OUT, L = Path("out"), "model.layers.0"
ROOT = Path(__file__).resolve().parents[2]


def by_name(report):
    return {tensor.pop("name").removesuffix(".weight"): tensor for tensor in report["tensors"]}


def test_a_dry_run_says_what_the_run_then_does():
    save_model(experts=2, stacked=True)
    Path("in/pytorch_model.bin").touch()
    arguments = "quantize", "in", OUT, "--format=nvfp4", "--skip=*.o_proj"
    planned = run_json(*arguments, "--dry-run")
    assert not OUT.exists()
    report = run_json(*arguments)
    assert report == planned
    assert report["bytes"] == (OUT / "model.safetensors").stat().st_size
    assert report["input_bytes"] == Path("in/model.safetensors").stat().st_size
    assert (report["layout"], report["not_copied"]) == ("compressed-tensors", ["pytorch_model.bin"])
    tensors = by_name(report)
    assert sum(t["bytes"] for t in tensors.values()) == sum(x.nbytes for x in load(OUT).values())
    assert tensors[f"{L}.mlp.experts.1.up_proj"] == {
        "shape": [128, 128],
        "fate": "quantized",
        "format": "nvfp4",
        "bytes": 8192 + 1024 + 4,
        "reason": None,
        "explanation": None,
    }
    skipped = tensors[f"{L}.self_attn.o_proj"]
    assert (skipped["fate"], skipped["format"], skipped["reason"]) == ("copied", "BF16", "skipped")
    assert tensors["lm_head"]["reason"] == "output_head"


def test_engines_have_their_commands_or_their_reasons():
    save_model(experts=2)
    report = run_json("quantize", "in", "my out", "--format=nvfp4")
    vllm, _, transformers = report["engines"]
    assert (vllm["name"], vllm["loads"], vllm["command"]) == ("vllm", True, "vllm serve 'my out'")
    assert transformers == {
        "name": "transformers",
        "loads": False,
        "command": None,
        "remarks": [],
        "reason": "transformers_nvfp4_experts",
        "explanation": "it drops the tensor scales of nvfp4 experts",
        "silent": True,
    }


@pytest.mark.parametrize(
    ("arguments", "fate", "format", "reason"),
    [
        ("repack --layout=modelopt", "repacked", "nvfp4", None),
        ("dequantize --dtype=f32", "dequantized", "F32", None),
        ("quantize --set=*.o_proj=mxfp8", "repacked", "nvfp4", "kept_quantized"),
    ],
)
def test_the_other_fates(arguments, fate, format, reason):
    save_model()
    run("quantize", "in", "fp4", "--format=nvfp4")
    found = by_name(run_json(*arguments.split(), "fp4", OUT))[f"{L}.mlp.up_proj"]
    assert (found["fate"], found["format"], found["reason"]) == (fate, format, reason)


def test_a_shape_is_the_models_even_where_the_layout_transposes_it():
    save_folder(
        Path("in"), {"h.0.mlp.c_fc.weight": weights(32, 128)}, config={"model_type": "gpt2"}
    )
    assert run_json("quantize", "in", OUT, "--format=mxfp4")["tensors"][0]["shape"] == [32, 128]


def test_any_name_gives_valid_json_and_a_failure_gives_none():
    name = 'a"\\\x1b[2J\u009b.weight'
    save_folder(Path("in"), {name: weights(2, 32)})
    text = run(
        "quantize", "in", os.fsdecode(b"\xff"), "--format=mxfp4", "--json", "--dry-run"
    ).stdout
    assert text.isascii()
    assert json.loads(text)["tensors"][0]["name"] == name
    assert run("repack", "in", OUT, "--layout=mlx", "--json", status=1).stdout == ""


def test_no_reason_loses_its_name():
    names = re.findall(r"X\((\w+),", (ROOT / "cli/weights/reason.h").read_text())
    assert set((ROOT / "tests/frozen/reasons.txt").read_text().split()) <= {
        n.lower() for n in names
    }
