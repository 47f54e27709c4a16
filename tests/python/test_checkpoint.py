"""mxcvt.quantize_checkpoint, and fake_quantize beside what it writes."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import hub
import pytest
import torch
from command import load, run, run_json, small_model, snapshot
from huggingface_hub import ModelCard
from models import save_model

import mxcvt
from mxcvt import _command
from mxcvt.torch import fake_quantize

OUT = Path("out")


def test_it_gives_the_commands_files_and_report():
    save_model()
    flags = "--format=nvfp4 --bits=6.5 --set=*.0.mlp.*=mxfp8 --skip=*.0.self_attn.* --skip=-x"
    more = "--base-model=a/b --max-shard-size=50000 --layout=mlx"
    expected = run_json("quantize", "in", OUT, *flags.split(), *more.split())
    files = snapshot(OUT)
    report = mxcvt.quantize_checkpoint(
        Path("in"),
        OUT,
        "nvfp4",
        bits=6.5,
        set={"*.0.mlp.*": "mxfp8"},
        skip=["*.0.self_attn.*", "-x"],
        base_model="a/b",
        max_shard_size=50_000,
        layout="mlx",
        force=True,
    )
    assert report == expected
    assert snapshot(OUT).keys() == files.keys()
    assert [name for name, x in snapshot(OUT).items() if x != files[name]] in ([], ["README.md"])


def test_it_has_every_option_of_the_command():
    options = {*re.findall(r"^ +--([a-z-]+)", run("quantize", "--help").stdout, re.M)}
    keywords = {
        name.replace("_", "-") for name in inspect.signature(mxcvt.quantize_checkpoint).parameters
    }
    assert options - keywords == {"json", "dtype", "extract"}
    assert keywords - options == {"source", "out", "revision"}


def test_paths_that_look_like_options():
    save_model("-in")
    mxcvt.quantize_checkpoint("-in", "--force", format="mxfp4", only="*.mlp.*")
    report = mxcvt.quantize_checkpoint("-in", OUT, like="--force", dry_run=True)
    assert {tensor["format"] for tensor in report["tensors"]} == {"mxfp4", "BF16"}
    assert not OUT.exists()


@pytest.mark.parametrize("progress", [False, True])
def test_progress_and_warnings_go_to_pythons_stderr(capsys, progress):
    small_model(Path("in"))
    mxcvt.quantize_checkpoint("in", OUT, "nvfp4", max_shard_size=1, progress=progress)
    out, err = capsys.readouterr()
    assert not out
    assert re.fullmatch("mxcvt: warning: .*\n" + "(\rmxcvt: \\d+% .*)+\n" * progress, err)
    assert ("100% done" in err) == progress


def test_a_failure_raises_its_message_after_its_advice(capsys):
    small_model(Path("in")).joinpath("adapter_config.json").write_text("{}")
    with pytest.raises(mxcvt.Error, match=r"^in: holds a LoRA adapter"):
        mxcvt.quantize_checkpoint("in", OUT, "nvfp4")
    assert "merge_and_unload" in capsys.readouterr().err
    with pytest.raises(mxcvt.Error, match="quantize needs --format"):
        mxcvt.quantize_checkpoint("in", OUT)
    with pytest.raises(mxcvt.Error, match="revision is only for"):
        mxcvt.quantize_checkpoint("in", OUT, "nvfp4", revision="main")


def test_an_engine_that_would_misread_the_model_is_a_warning():
    save_model(experts=2)
    with pytest.warns(UserWarning, match="transformers may load this model wrongly"):
        mxcvt.quantize_checkpoint("in", OUT, "nvfp4")


def test_an_interrupt_ends_the_command(monkeypatch):
    Path("mxcvt").write_text("#!/bin/sh\necho $$ >&2\nexec sleep 100\n")
    Path("mxcvt").chmod(0o755)
    children = []

    def interrupted(lines):
        children.append(Path("/proc", next(lines).strip()))
        raise KeyboardInterrupt

    monkeypatch.setattr(_command, "_find", lambda: "./mxcvt")
    monkeypatch.setattr(_command, "_relay", interrupted)
    with pytest.raises(KeyboardInterrupt):
        mxcvt.quantize_checkpoint(Path("in"), OUT, "nvfp4")
    assert not children[0].exists()


FROM_THE_HUB = """
import mxcvt

mxcvt.quantize_checkpoint("some/model", "out", format="nvfp4", revision="v2")
try:
    mxcvt.quantize_checkpoint("other/model", "other", format="nvfp4")
except mxcvt.Error as error:
    print(error)
"""


def test_a_model_on_the_hub():
    parts = {"LICENSE": b"l", "tokenizer.model": b"t", "2_Dense/pytorch_model.bin": b"d"}
    copies = dict.fromkeys(["pytorch_model.bin", "onnx/config.json", "original/x.pth"], b"c")
    files = snapshot(save_model()) | parts | copies | {"README.md": b"---\nlicense: mit\n---\n"}
    with hub.serving({"some/model": files}) as (environment, requests):
        command = [sys.executable, "-c", FROM_THE_HUB]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("other/model: no such file or folder, and the Hub gave no")
    assert any(path.endswith("/v2") for path in requests)
    assert not [path for path in requests if path.partition(hub.COMMIT + "/")[2] in copies]
    assert snapshot(OUT).items() >= parts.items()
    data = ModelCard.load(OUT / "README.md").data
    assert (data.base_model, data.license) == ("some/model", "mit")


# The rows of the table in docs/python.md.
@pytest.mark.parametrize(
    ("format", "layout", "same", "rule", "shares"),
    [
        ("nvfp4", "compressed-tensors", "nvfp4", "search", True),
        ("nvfp4", "modelopt", "nvfp4", "search", True),
        ("mxfp4", "compressed-tensors", "mxfp4", "even", False),
        ("mxfp6", "compressed-tensors", "mxfp6", "even", False),
        ("mxfp8", "compressed-tensors", "mxfp8", "rceil", False),
        ("fp8_tensor", "compressed-tensors", "fp8_tensor,scale_type=bf16", "amax", True),
        ("fp8_channel", "compressed-tensors", "fp8_channel,scale_type=bf16", "amax", False),
        ("fp8_block", "compressed-tensors", "fp8_block,scale_type=e8m0", "rceil", False),
    ],
)
def test_training_can_see_the_weights_that_ship(format, layout, same, rule, shares):
    original = load(save_model())
    mxcvt.quantize_checkpoint("in", OUT, format, layout=layout)
    run("dequantize", OUT, "back")
    stored, shipped = load(OUT), load(Path("back"))
    for fused in (
        ["q_proj", "k_proj", "v_proj"],
        ["gate_proj", "up_proj"],
        ["o_proj"],
        ["down_proj"],
    ):
        names = [name for name in original if name.split(".")[-2] in fused and ".0." in name]
        assert len(names) == len(fused)
        amax = max(original[name].abs().max() for name in names) if shares else None
        for name in names:
            q = mxcvt.quantize(original[name], same, scale_rule=rule, amax=amax and float(amax))
            codes = stored.get(name, stored.get(f"{name}_packed"))
            assert torch.equal(q.data.view(torch.uint8), codes.view(torch.uint8))
            seen = fake_quantize(original[name], same, scale_rule=rule, amax=amax)
            assert torch.equal(seen, shipped[name]), name


@pytest.mark.parametrize("experts", [0, 2])
@pytest.mark.parametrize(("layout", "tolerance"), [("modelopt", 0), ("compressed-tensors", 2**-7)])
def test_the_recipe_in_the_docs(experts, layout, tolerance):
    """The reciprocal of a tensor scale can move a value by the last bit of its bf16."""
    page = (Path(__file__).resolve().parents[2] / "docs/python.md").read_text()
    names = {"torch": torch, "fake_quantize": fake_quantize}
    exec(re.search(r"def as_shipped.*?\n\n", page, re.DOTALL)[0], names)
    original = load(save_model(experts=experts))
    run("quantize", "in", OUT, "--format=nvfp4", f"--layout={layout}")
    run("dequantize", OUT, "back")
    sets, shipped = {}, load(Path("back"))
    for name in filter(lambda name: name.endswith("_proj.weight"), original):
        sets.setdefault(re.sub(r"\b([qkv]|gate|up)_proj", "", name), []).append(name)
    for fused in sets.values():
        for name, seen in zip(fused, names["as_shipped"](*map(original.get, fused)), strict=True):
            torch.testing.assert_close(seen, shipped[name], rtol=tolerance, atol=0)
            assert not torch.equal(fake_quantize(original[name], "nvfp4"), seen)
