"""GPT-2's Conv1D layers, which are Linears that are stored transposed."""

from pathlib import Path

import pytest
import torch
from command import assert_same_tensors, load, refusal, run, save_folder
from samples import weights

SHAPES = {"attn.c_attn": (128, 384), "attn.c_proj": (128, 128), "mlp.c_fc": (128, 1280)}
TENSORS = {f"h.0.{m}.weight": weights(*s, seed=s[1]) for m, s in SHAPES.items()}
TENSORS["h.0.mlp.c_proj.weight"] = weights(1280, 128)
CASES = [
    *(f"{format} compressed-tensors" for format in ("nvfp4", "mxfp6", "mxfp8", "fp8_channel")),
    *("nvfp4 modelopt", "fp8_block fp8", "mxfp4 mlx"),
]


def save(folder="in", tensors=TENSORS, **config):
    return save_folder(Path(folder), tensors, config={"model_type": "gpt2"} | config)


def quantize(source, out, case, *flags):
    format, layout = case.split()
    return run("quantize", source, out, "--format", format, "--layout", layout, *flags)


@pytest.mark.parametrize("case", CASES)
def test_engines_get_a_linears_tensors_once_they_transpose_the_weight(case):
    save()
    save("linears", {k: x.T.contiguous() for k, x in TENSORS.items()})
    Path("linear.json").write_text('{"version": 1, "models": {"gpt2": {"conv1d": ["!*"]}}}')
    for source, flags in (("in", []), ("linears", ["--models=linear.json"])):
        quantize(source, f"{source}-out", case, *flags)
        run("dequantize", f"{source}-out", f"{source}-back", *flags)

    def loaded(folder, transposes):
        for name, x in load(Path(folder)).items():
            x = x.T if transposes and name.endswith(".weight") else x
            yield name, x.contiguous().flatten().view(torch.uint8)

    for stage in ("out", "back"):
        ours, linears = dict(loaded(f"in-{stage}", True)), dict(loaded(f"linears-{stage}", False))
        assert_same_tensors(ours, linears)
    assert {k: x.shape for k, x in load(Path("in-back")).items()} == {
        k: x.shape for k, x in TENSORS.items()
    }


def test_its_codes_move_between_layouts_and_are_imitated():
    save()
    quantize("in", "mlx", "nvfp4 mlx")
    run("repack", "mlx", "modelopt", "--layout=modelopt")
    run("repack", "modelopt", "packed", "--layout=compressed-tensors")
    run("quantize", "modelopt", "like", "--like=packed")
    for folder in ("mlx", "packed", "like"):
        run("dequantize", folder, f"{folder}-back")
        assert_same_tensors(load(Path(f"{folder}-back")), load(Path("mlx-back")))


def test_transformers_is_warned_against_and_is_not_enough():
    save()
    said = quantize("in", "out", "nvfp4 compressed-tensors").stdout
    assert "loads in vLLM" in said
    assert "not in transformers: it does not decode Conv1D layers (warning" in said
    save("first", model_type="openai-gpt")
    assert "--layout mxcvt" in refusal("quantize", "first", "x", "--format=nvfp4")


@pytest.mark.parametrize("model_type", ["gpt3", "gpt_bigcode"])
def test_an_output_remembers_that_its_model_was_taken_for_gpt2(model_type):
    save()
    save("new", model_type=model_type)
    for source, flags in (("in", []), ("new", ["--family=gpt2"])):
        quantize(source, f"{source}-out", "nvfp4 compressed-tensors", *flags)
        run("dequantize", f"{source}-out", f"{source}-back")
    assert_same_tensors(load(Path("new-back")), load(Path("in-back")))
