"""mxcvt calibrate and mxcvt evaluate, on a model that does not fit in memory."""

import collections
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from command import INDEX, assert_same_tensors, load, peak_megabytes, refusal, run
from safetensors.torch import load_file, save_file
from tiny_models import save_text, save_tokenizer, tiny_model

import mxcvt
from mxcvt import calibrate
from mxcvt._language import memory
from mxcvt._language.tensors import Tensors
from mxcvt.calibrate import __main__ as collector
from mxcvt.calibrate import _resume
from mxcvt.evaluate import __main__ as evaluator

EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
KINDS = {
    "llama": {"tie_word_embeddings": True},
    "mixtral": EXPERTS,
    "gpt_oss": EXPERTS,
    "gpt2": {},
}
PARTIAL = Path("stats.mxcvt-partial")


def save(kind="llama", blocks=3, folder="in", shard_size="100KB", **settings):
    model = tiny_model(kind, num_hidden_layers=blocks, **KINDS.get(kind, {}) | settings)
    model.bfloat16().save_pretrained(folder, max_shard_size=shard_size)
    save_tokenizer(folder)
    save_text("text", 1700)  # which makes three batches, of two lengths


@pytest.fixture
def too_large(monkeypatch):
    """After this is called, no model fits in memory whole."""
    needs = memory.Needs(whole=2**60, by_block=0)
    return lambda: monkeypatch.setattr(memory, "estimate", lambda *_: needs)


def collect(*words, stats="stats", model="in"):
    collector.run(collector.parse_arguments([model, stats, "--text=text", *words]))
    return load_file(stats)


def evaluate(capsys, *words):
    capsys.readouterr()
    evaluator.run(evaluator.parse_arguments([*words, "--text=text", "--json"]))
    return capsys.readouterr()


# ---- The same results ----


@pytest.mark.parametrize(
    ("kind", "format"),
    [*((kind, None) for kind in KINDS), ("mixtral", "fp8_block"), ("gpt_oss", "mxfp4")],
)
def test_the_statistics_are_those_from_memory(too_large, capsys, kind, format):
    save(kind, **{"hidden_size": 128, "intermediate_size": 128, "head_dim": 64} if format else {})
    if format:
        run("quantize", "in", "release", f"--format={format}", *["--layout=fp8"] * ("8" in format))
    model = "release" if format else "in"
    expected = collect(stats="whole", model=model)
    assert "left" not in capsys.readouterr().err
    too_large()
    assert_same_tensors(collect(model=model), expected)
    assert len(re.findall(r"reading: \d+%, and [\d:]+ left", capsys.readouterr().err)) == 3
    ours, theirs = calibrate.load("stats"), calibrate.load("whole")
    assert (ours.signs, ours.source) == (theirs.signs, theirs.source)
    assert "statistics" not in run("compare", "in", "in", "--calibration=stats").stderr
    assert not PARTIAL.exists()


def test_each_weight_is_read_once(too_large, monkeypatch):
    save("mixtral")
    counts, opened = collections.Counter(), Tensors.opened
    monkeypatch.setattr(
        Tensors, "opened", lambda self, names: counts.update(names) or opened(self, names)
    )
    too_large()
    collect()
    assert counts == dict.fromkeys(load(Path("in")), 1)


@pytest.mark.parametrize("kind", ["llama", "mixtral"])
def test_the_divergence_is_that_from_memory(too_large, capsys, kind):
    save(kind, initializer_range=0.1)
    collect()
    flags = "--format=nvfp4", "--calibration=stats", "--activations=static", "--kv-cache=fp8"
    run("quantize", "in", "out", *flags)
    expected = json.loads(evaluate(capsys, "in", "out").out)
    too_large()
    found = evaluate(capsys, "in", "out")
    assert json.loads(found.out) == expected
    assert expected["kl"] > 0
    assert expected["rounds_activations"]
    assert "out: 100%" in found.err


# ---- Memory ----


def save_large(folder, kind, blocks, **settings):
    """Each block has the same values, so that making it takes little memory."""
    save(kind, 1, folder, "1GB", hidden_size=1024, **settings)
    single, weight_map = Path(folder, "model.safetensors"), {}
    tensors = load_file(single)
    for block in range(blocks):
        shard = {
            name.replace(".layers.0.", f".layers.{block}."): tensor
            for name, tensor in tensors.items()
            if ".layers." in name or block == 0
        }
        save_file(shard, Path(folder, f"model-{block}.safetensors"))
        weight_map |= dict.fromkeys(shard, f"model-{block}.safetensors")
    single.unlink()
    Path(folder, INDEX).write_text(json.dumps({"metadata": {}, "weight_map": weight_map}))
    config = Path(folder, "config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"num_hidden_layers": blocks}))
    return sum(path.stat().st_size for path in Path(folder).glob("*.safetensors")) / 1e6


def test_a_model_runs_within_a_bound_that_it_exceeds():
    size = save_large("in", "llama", 36, intermediate_size=4096)
    words = "calibrate", "in", "stats", "--text=text", "--tokens=256"
    asked = re.search(r"about (\d+)MB even block by block", refusal(*words, "--memory=1MB"))
    assert (bound := int(asked[1])) < size
    assert peak_megabytes(*words, f"--memory={bound}MB") * 2**20 < bound * 1e6
    assert len(calibrate.load("stats")) == 36 * 7 + 1
    shutil.rmtree("in")


# It runs a tool on a model that never fits, and prints the most memory that was resident.
PEAK = r"""
import importlib, re, sys
from pathlib import Path
from mxcvt._language import memory

memory.estimate = lambda *_: memory.Needs(2**60, 0)
for words in map(str.split, sys.argv[1:]):
    tool = importlib.import_module(f"mxcvt.{words[0]}.__main__")
    tool.run(tool.parse_arguments([*words[1:], "--text=text", "--tokens=256"]))
    print(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1], file=sys.stderr)
"""


def test_memory_does_not_grow_with_the_blocks_of_a_mixture_of_experts():
    def peaks(*commands):
        done = subprocess.run(
            [sys.executable, "-c", PEAK, *commands], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return [int(line) / 1000 for line in done.stderr.splitlines() if line.isdecimal()]

    few, many = (save_large(f"in{n}", "mixtral", n, intermediate_size=512) for n in (3, 27))
    assert many - few > 300
    first, second = peaks("calibrate in3 3.stats", "calibrate in27 27.stats")
    assert second - first < 40
    for n in (3, 27):
        run("quantize", f"in{n}", f"out{n}", "--format=nvfp4", f"--calibration={n}.stats")
    first, second = peaks("evaluate in3 out3", "evaluate in27 out27")
    assert second - first < 40
    shutil.rmtree("in27")


@pytest.mark.parametrize("tool", [collector, evaluator])
def test_text_is_asked_for_before_any_weight_is_read(too_large, monkeypatch, tool):
    save()
    too_large()
    monkeypatch.delattr(Tensors, "opened")
    with pytest.raises(mxcvt.Error, match=r"to write its own text, .* add --text FILE"):
        tool.run(tool.parse_arguments(["in", "in" if tool is evaluator else "stats"]))


def test_weights_that_only_transformers_reads_must_fit(too_large):
    save()
    expected = collect(stats="expected")
    torch.save(load(Path("in")), "in/pytorch_model.bin")
    for path in Path("in").glob("*.safetensors*"):
        path.unlink()
    assert_same_tensors(collect(), expected)
    too_large()
    with pytest.raises(mxcvt.Error, match="does not fit, and cannot be read block by block"):
        collect()


# ---- Resuming ----


def interrupt(monkeypatch, after="model.layers.1"):
    finish = _resume.Unfinished.finish

    def finish_and_stop(self, part, found):
        finish(self, part, found)
        if part == after:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(_resume.Unfinished, "finish", finish_and_stop)
        with pytest.raises(KeyboardInterrupt):
            collect()


@pytest.mark.parametrize("kind", ["llama", "mixtral"])
def test_an_interrupted_run_goes_on_without_its_finished_blocks(
    too_large, monkeypatch, capsys, kind
):
    save(kind, blocks=4)
    expected = collect(stats="whole")
    too_large()
    interrupt(monkeypatch)
    assert "run the command again with --resume" in capsys.readouterr().err
    assert not Path("stats").exists()

    names, opened = [], Tensors.opened
    monkeypatch.setattr(Tensors, "opened", lambda self, n: names.extend(n) or opened(self, n))
    assert_same_tensors(collect("--resume"), expected)
    assert {name.split(".")[2] for name in names if ".layers." in name} == {"2", "3"}
    assert calibrate.load("stats").source == calibrate.load("whole").source
    assert not PARTIAL.exists()


@pytest.mark.parametrize("last", [0, 2, 4])
def test_blocks_that_share_keys_and_values_are_run_again(too_large, monkeypatch, last):
    """Blocks 4 and 5 read the keys and values of blocks 2 and 3."""
    save(
        "gemma4_text",
        blocks=6,
        layer_types=["sliding_attention", "full_attention"] * 3,
        num_kv_shared_layers=2,
        global_head_dim=16,
        vocab_size_per_layer_input=50,
        hidden_size_per_layer_input=16,
    )
    expected = collect(stats="whole")
    too_large()
    interrupt(monkeypatch, f"model.layers.{last}")
    names, opened = [], Tensors.opened
    monkeypatch.setattr(Tensors, "opened", lambda self, n: names.extend(n) or opened(self, n))
    assert_same_tensors(collect("--resume"), expected)
    blocks = {int(name.split(".")[2]) for name in names if ".layers." in name}
    assert blocks == {*range(min(last + 1, 2), 6)}


# It is killed just before the rename that it is told the number of.
KILLED = """
import itertools, os, pathlib, signal, sys
from mxcvt._language import memory
from mxcvt.calibrate import __main__ as tool, _run

memory.estimate = lambda *_: memory.Needs(2**60, 0)
for step in itertools.count():
    if os.fork() == 0:
        count, replace = itertools.count(), pathlib.Path.replace
        pathlib.Path.replace = lambda *paths: (
            os.kill(os.getpid(), signal.SIGKILL) if next(count) == step else replace(*paths)
        )
        tool.run(tool.parse_arguments(["in", f"{step}.stats", "--text=text", "--tokens=256"]))
        os._exit(0)
    if os.wait()[1] != signal.SIGKILL:
        sys.exit(print(step))
"""


def test_a_run_that_is_killed_at_any_step_goes_on():
    save(blocks=2)
    done = subprocess.run([sys.executable, "-c", KILLED], capture_output=True, text=True)
    steps, expected = int(done.stdout.split()[-1]), collect("--tokens=256")
    assert steps > 8, done.stderr
    for step in range(steps):
        assert not Path(f"{step}.stats").exists()
        assert_same_tensors(collect("--tokens=256", "--resume", stats=f"{step}.stats"), expected)
    assert not [*Path().glob("*partial")]


@pytest.mark.parametrize(
    ("change", "flags", "name"),
    [
        (None, ["--rank=8"], "--rank"),
        (None, ["--tokens=300"], "--tokens"),
        ("text", [], "--text"),
        ("in/config.json", [], "model"),
    ],
)
def test_another_run_is_not_resumed(too_large, monkeypatch, change, flags, name):
    save()
    too_large()
    interrupt(monkeypatch)
    if change:
        Path(change).write_text(Path(change).read_text() + " ")
    with pytest.raises(mxcvt.Error, match=f"had another {name};"):
        collect("--resume", *flags)
    with pytest.raises(mxcvt.Error, match="holds an unfinished run; add --resume"):
        collect(*flags)
    assert_same_tensors(collect("--force", *flags), collect(*flags, stats="fresh"))


def test_two_runs_do_not_share_a_folder(too_large):
    save()
    too_large()
    with _resume.staging(Path("stats")), pytest.raises(mxcvt.Error, match="another mxcvt"):
        collect()
