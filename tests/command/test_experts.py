"""Experts that a model stores as stacks."""

import json
import re
from pathlib import Path

import pytest
import torch
from command import assert_same_tensors, load, read_json, refusal, run, run_json, save_folder
from safetensors.torch import save_file
from samples import assert_same_bits, weights

import mxcvt

BLOCK = "model.layers.0.block_sparse_moe"
USUAL = ("experts.gate_up_proj", "experts.down_proj")
ATTENTION = {"model.layers.0.self_attn.o_proj.weight": weights(32, 32)}
OUT, BACK = Path("out"), Path("back")


def parts(hidden, inner):
    shapes = {"gate": (inner, hidden), "up": (inner, hidden), "down": (hidden, inner)}
    return {name: weights(3, *shape, seed=i) for i, (name, shape) in enumerate(shapes.items())}


def stacked(gate, up, down, names=USUAL, transposed=False):
    stacks = zip(names, (torch.cat([gate, up], 1), down), strict=True)
    return {f"{BLOCK}.{name}": x.mT.contiguous() if transposed else x for name, x in stacks}


def rounded(x):
    return mxcvt.dequantize(mxcvt.quantize(x, "mxfp4"))


def to_mxfp4(source, out, *flags):
    return run("quantize", source, out, "--format", "mxfp4", "--scale-rule", "floor", *flags)


@pytest.mark.parametrize(
    ("model_type", "names", "transposed", "hidden", "inner"),
    [
        ("qwen3_5_moe", USUAL, False, 1120, 1056),
        ("llama4_text", USUAL, True, 1120, 1056),
        # With one stack square, only the other tells the orientation.
        ("qwen3_vl_moe", USUAL, True, 64, 32),
        ("qwen3_vl_moe", USUAL, False, 64, 64),
        ("gemma4", USUAL, False, 96, 32),
        ("mistral4", USUAL, True, 96, 32),
        ("granitemoe", ("input_linear.weight", "output_linear.weight"), False, 96, 32),
    ],
)
def test_stacks_are_split_and_joined_again(model_type, names, transposed, hidden, inner):
    matrices = parts(hidden, inner)
    tensors = stacked(**matrices, names=names, transposed=transposed)
    save_folder(Path("in"), tensors, config={"model_type": model_type})
    to_mxfp4("in", OUT)
    stored = load(OUT)
    for name, stack in matrices.items():
        for i, x in enumerate(stack):
            packed = stored[f"{BLOCK}.experts.{i}.{name}_proj.weight_packed"]
            assert_same_bits(packed, mxcvt.quantize(x, "mxfp4").data)
    report = run_json("compare", "in", OUT)
    assert report["not_compared"] == {}
    assert report["changed"]["snr_db"] == pytest.approx(18.8, abs=0.5)

    to_mxfp4(OUT, "again")
    run("dequantize", "again", BACK)
    assert_same_tensors(load(BACK), stacked(*map(rounded, matrices.values()), names, transposed))


@pytest.mark.parametrize("flags", [[], ["--skip", "mtp.*"], ["--skip", "*.experts"]])
def test_experts_that_were_never_stacked_stay_apart(flags):
    apart = {
        f"mtp.layers.0.mlp.experts.{i}.{name}_proj.weight": x.clone()
        for name, stack in parts(64, 32).items()
        for i, x in enumerate(stack)
    }
    tensors = stacked(**parts(64, 32)) | apart
    save_folder(Path("in"), tensors, config={"model_type": "qwen3_5_moe"})
    to_mxfp4("in", OUT, *flags)
    run("dequantize", OUT, BACK)
    assert load(BACK).keys() == tensors.keys()


@pytest.mark.parametrize(
    ("model_type", "tensors", "flags", "reason"),
    [
        ("mixtral", stacked(**parts(64, 32)), "nvfp4", "known to load"),
        ("llama4", {f"{BLOCK}.experts.down_proj": weights(2, 64, 32)}, "nvfp4", "known to load"),
        (
            "jetmoe",
            {"model.layers.0.mlp.input_linear.weight": weights(2, 64, 32)},
            "nvfp4",
            "matrix",
        ),
        ("gpt_oss", stacked(**parts(64, 32), transposed=True), "nvfp4", "only in mxfp4"),
        ("gemma4", stacked(**parts(64, 32)), "fp8_channel --activations none", "activations"),
    ],
)
def test_stacks_that_no_engine_takes_stay_wide(model_type, tensors, flags, reason):
    dense = {"model.layers.0.mlp.shared.down_proj.weight": weights(32, 32)}
    save_folder(Path("in"), tensors | dense, config={"model_type": model_type})
    result = run("quantize", "in", OUT, "--format", *flags.split())
    assert re.search(f"stays unquantized; the main reason: .*{reason}", result.stderr)
    assert_same_tensors({name: load(OUT)[name] for name in tensors}, tensors)
    settings = read_json(OUT / "config.json")["quantization_config"]
    [target] = settings["config_groups"]["group_0"]["targets"]
    patterns = [entry[3:] for entry in settings["ignore"] if entry.startswith("re:")]
    for name in (f"{BLOCK}.experts.0.{leaf}" for leaf in ("w1", "gate_proj", "down_proj")):
        assert not re.match(target[3:], name)
        assert any(re.match(pattern, name) for pattern in patterns)


def save_gpt_oss(layers=1):
    stacks = {"gate_up_proj": weights(2, 1120, 1088), "down_proj": weights(2, 544, 1120, seed=1)}
    stacks["gate_up_proj_bias"] = weights(2, 1088)
    tensors = ATTENTION | {
        f"model.layers.{i}.mlp.experts.{name}": x.clone()
        for name, x in stacks.items()
        for i in range(layers)
    }
    save_folder(Path("in"), tensors, config={"model_type": "gpt_oss"})
    return tensors


def test_gpt_oss_gets_its_own_layout():
    tensors = save_gpt_oss()
    assert "loads in SGLang" in to_mxfp4("in", OUT).stdout
    assert read_json(OUT / "config.json")["quantization_config"]["quant_method"] == "mxfp4"
    stored = load(OUT)
    for name in [name for name, x in tensors.items() if x.dim() == 3]:
        q = mxcvt.quantize(tensors[name].mT.contiguous(), "mxfp4")
        assert stored[f"{name}_blocks"].shape == (*q.scales.shape, 16)
        assert_same_bits(stored[f"{name}_blocks"], q.data)
        assert torch.equal(stored[f"{name}_scales"], q.scales.view(torch.uint8))
        tensors[name] = mxcvt.dequantize(q).mT
    run("dequantize", OUT, BACK)
    assert_same_tensors(load(BACK), tensors)


def test_gpt_oss_with_experts_skipped():
    save_gpt_oss(layers=2)
    result = to_mxfp4("in", OUT, "--skip", "*.1.*.down_proj")
    assert re.findall(r"loads in (\w+)", result.stdout) == ["transformers"]
    assert "model.layers.1.mlp.experts.gate_up_proj" in load(OUT)
    assert "compressed-tensors layout" in to_mxfp4("in", "wide", "--skip", "*experts*").stdout
    save_folder(Path("llama"), ATTENTION)
    assert "no other model" in refusal(
        "quantize", "llama", "x", "--format=mxfp4", "--layout=gpt-oss"
    )


def test_a_newer_record_of_stacks_is_refused():
    save_folder(Path("in"), stacked(**parts(64, 32)), config={"model_type": "gemma4"})
    to_mxfp4("in", OUT)
    save_file(load(OUT), OUT / "model.safetensors", {"mxcvt_stacks": json.dumps({"version": 2})})
    assert "newer mxcvt" in refusal("dequantize", OUT, BACK)
