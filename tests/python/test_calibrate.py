"""Calibrated rounding from Python, and the collector."""

import json
import multiprocessing
import resource
import signal
import subprocess
import sys
from pathlib import Path

import accelerate
import numpy as np
import pytest
import torch
from command import refusal, run, run_json
from safetensors.torch import load_file, save_file
from samples import assert_same_bits, correlated, weights
from tiny_models import save_text, save_tokenizer, tiny_model
from torch import nn

import mxcvt
from mxcvt import calibrate
from mxcvt._language.widening import Widening
from mxcvt.calibrate import __main__ as collector

FP4 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], dtype=torch.float64)


def statistics_of(x, rank=calibrate.DEFAULT_RANK, batch=256):
    layer = nn.Linear(x.shape[1], 1)
    with calibrate.collect(layer, rank) as found:
        for part in x.split(batch):
            layer(part)
    return found["weight"]


def output_error(x, w, format, **options):
    rounded = mxcvt.dequantize(mxcvt.quantize(w, format, **options), torch.float32)
    return float((x @ (rounded - w).T).square().mean())


def by_a_dense_solver(w, s, scales, block):
    """numerics.md's model of the inputs and its order, with the inverse of the whole matrix."""
    squares, u = s.mean_squares.double(), s.factors.double()
    typical = s.mean_squares.view(torch.int32).double().mean().int().view(torch.float32)
    h = (
        torch.diag((squares - u.square().sum(1)).clamp(min=0) + squares / 10 + typical / 10)
        + u @ u.T
    )
    blocks = squares.view(-1, block)
    within = blocks.argsort(1, descending=True) + torch.arange(0, len(squares), block)[:, None]
    order = within[blocks.amax(1).argsort(descending=True)].flatten()
    w = w.double()
    for turn, col in enumerate(order):
        rest = order[turn:]
        scaled = w[:, col] / scales[:, col // block]
        nearest = FP4[(scaled.abs()[:, None] - FP4).abs().argmin(1)] * scaled.sign()
        inverse = torch.linalg.inv(h[rest][:, rest])[0]
        error = w[:, col] - nearest * scales[:, col // block]
        w[:, rest] -= error[:, None] * inverse / inverse[0]
    return w


@pytest.mark.parametrize(("format", "block"), [("nvfp4", 16), ("mxfp4", 32)])
def test_feedback_is_what_a_dense_solver_finds(format, block):
    s, w = statistics_of(correlated(1024, 96), rank=7), weights(100, 96, dtype=torch.float32)
    q = mxcvt.quantize(w, format, calibration=s)
    scales = q.scales.double() * q.tensor_scale if block == 16 else 2 ** (q.scales.double() - 127)
    same = (mxcvt.dequantize(q) - by_a_dense_solver(w, s, scales, block)).abs().amax(1) < 1e-7
    assert same.sum() >= 98  # one close call changes the rest of a row


@pytest.mark.parametrize("format", ["nvfp4", "mxfp4", "mxfp6"])
def test_it_helps_on_inputs_that_were_not_seen(format):
    seen, unseen = correlated(4096, 256).chunk(2)
    s, w = statistics_of(seen), weights(64, 256, dtype=torch.float32)
    blind = {"scale_rule": "even" if format == "mxfp6" else "search"}
    unrelated = unseen * weights(*unseen.shape).sign()
    for x, known, gain in ((unrelated, mxcvt.Statistics(s.mean_squares), 1), (unseen, s, 3)):
        assert gain * output_error(x, w, format, calibration=known) < output_error(
            x, w, format, **blind
        )


def test_numpy_strides_and_threads_change_nothing():
    s, w = (
        statistics_of(correlated(512, 1024)),
        weights(2, 200, 1100, dtype=torch.float16)[..., :1024],
    )
    expected = mxcvt.quantize(w.contiguous(), "nvfp4", calibration=s, threads=1)
    on_numpy = mxcvt.Statistics(
        s.mean_squares.double().numpy(), np.asfortranarray(s.factors.float())
    )
    q = mxcvt.quantize(w.numpy(), "nvfp4", calibration=on_numpy, threads=3)
    assert_same_bits(q.data, expected.data)
    assert_same_bits(q.scales, expected.scales)


@pytest.mark.parametrize(
    ("format", "calibration", "kind", "message"),
    [
        ("nvfp4", torch.ones(64), TypeError, "must be a Statistics"),
        ("nvfp4", mxcvt.Statistics(torch.ones(32)), mxcvt.Error, r"shape \(64,\)"),
        ("nvfp4", mxcvt.Statistics(torch.ones(64), torch.ones(4, 64)), mxcvt.Error, "rank"),
        ("nvfp4", mxcvt.Statistics(torch.ones(64) / 0), mxcvt.Error, "finite"),
        ("mxfp8", mxcvt.Statistics(torch.ones(64)), mxcvt.Error, "FP4 and FP6"),
    ],
)
def test_refusals(format, calibration, kind, message):
    with pytest.raises(kind, match=message):
        mxcvt.quantize(weights(4, 64), format, calibration=calibration)


# ---- Collecting ----


@pytest.mark.parametrize("batch", [1, 100, 5000])
def test_a_stream_gives_the_leading_correlations(batch):
    x = correlated(5000 if batch > 1 else 600, 128)
    s, moments = statistics_of(x, 8, batch), x.T @ x / len(x)
    assert (s.tokens, s.amax) == (len(x), float(x.abs().max()))
    torch.testing.assert_close(s.mean_squares, moments.diag(), rtol=1e-4, atol=0)
    sizes = moments.diag().sqrt()
    correlations, u = moments / sizes / sizes[:, None], s.factors.float() / sizes[:, None]
    least = torch.linalg.eigvalsh(correlations)[:-8].norm()
    assert (correlations - u @ u.T).norm() < 1.02 * least


class Siblings(nn.Module):
    def __init__(self):
        super().__init__()
        self.q, self.k, self.v, self.unused = (nn.Linear(32, 32) for _ in range(4))

    def forward(self, x, other=None):
        return self.q(x) + self.k(input=x.clone()) + self.v(x if other is None else other)


def test_siblings_share_while_they_read_the_same():
    model, x = Siblings(), correlated(600, 32)
    with calibrate.collect(model) as found:
        model(x)
        model(x)
        model(x, 3 * x)
    assert found["q.weight"] is found["k.weight"]
    assert found["q.weight"].tokens == 1800
    assert found["v.weight"].amax == pytest.approx(3 * found["q.weight"].amax)
    assert found.starved == {"unused.weight": 0}


@pytest.mark.parametrize(
    ("handler", "status"), [(signal.SIG_IGN, 1), (signal.SIG_DFL, -signal.SIGXFSZ)]
)
def test_a_full_disk_or_a_kill_leaves_the_older_statistics(handler, status):
    model = Siblings()
    with calibrate.collect(model) as found:
        model(correlated(600, 32))
    Path("stats").write_bytes(b"old")

    def save():
        signal.signal(signal.SIGXFSZ, handler)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
        found.save("stats")

    child = multiprocessing.get_context("fork").Process(target=save)
    child.start()
    child.join()
    assert (child.exitcode, Path("stats").read_bytes()) == (status, b"old")
    assert len([*Path().glob("*.partial")]) == (status < 0)


@pytest.mark.parametrize(
    "mode", [torch.enable_grad, torch.inference_mode, lambda: torch.autocast("cpu")]
)
def test_the_model_runs_as_it_would_unwatched(mode):
    model, x = Siblings(), correlated(600, 32)
    with mode():
        expected, noise = model(x), torch.get_rng_state()
        with calibrate.collect(model) as found:
            assert torch.equal(model(x), expected)
    assert torch.equal(torch.get_rng_state(), noise)
    assert not model.q._forward_pre_hooks
    assert_same_bits(found["q.weight"].factors, statistics_of(x, batch=600).factors)


def test_inputs_that_are_not_finite_are_refused():
    with pytest.raises(mxcvt.Error, match="inputs of weight are not finite"):
        statistics_of(correlated(64, 32) / 0)


@pytest.mark.parametrize(
    ("kind", "implementation"),
    [
        ("mixtral", "eager"),
        ("mixtral", "grouped_mm"),
        ("gpt_oss", "eager"),
        ("gpt_oss", "grouped_mm"),
        ("llama4_text", "eager"),
    ],
)
def test_each_expert_has_its_own_tokens(kind, implementation):
    model = tiny_model(kind, num_local_experts=4, num_experts_per_tok=2)
    model.set_experts_implementation(implementation)
    with torch.no_grad(), calibrate.collect(model) as found:
        model(torch.randint(50, (8, 100)))
    for leaf, cols in (("gate_up_proj", 64), ("down_proj", 96)):
        experts = [s for name, s in found.items() if f"experts.{leaf}[" in name]
        assert [len(s.mean_squares) for s in experts] == [cols] * 4
        assert sum(s.tokens for s in experts) == 2 * 800
        assert all((s.factors is None) == (s.tokens < 512) for s in experts)


def test_experts_that_are_offloaded_to_the_disk_are_seen():
    model, tokens = (
        tiny_model("mixtral", num_local_experts=4, num_experts_per_tok=2),
        torch.randint(50, (8, 100)),
    )
    model.set_experts_implementation("eager")
    with torch.no_grad(), calibrate.collect(model) as expected:
        model(tokens)
    accelerate.disk_offload(model, "offloaded", torch.device("cpu"))
    with torch.no_grad(), calibrate.collect(model) as found:
        model(tokens)
    assert found.keys() == expected.keys()
    assert all(
        torch.equal(found[name].mean_squares, s.mean_squares) for name, s in expected.items()
    )
    with calibrate.collect(model) as idle:
        pass
    assert idle.starved.keys() == expected.keys()


def test_few_tokens_fall_back_and_are_reported():
    model = nn.ModuleList(nn.Linear(32, 8) for _ in range(3))
    with calibrate.collect(model) as found:
        for layer, tokens in zip(model, (31, 511, 512), strict=True):
            layer(correlated(tokens, 32))
    assert {name: s.factors is None for name, s in found.items()} == {
        "1.weight": True,
        "2.weight": False,
    }
    first, second = found.shortfalls()
    assert first.endswith("no error feedback, such as 1.weight")
    assert second.endswith("without statistics, such as 0.weight")


# ---- mxcvt calibrate ----


@pytest.mark.parametrize("tokens", [1, 32, 100])
@pytest.mark.parametrize("has_bias", [False, True])
def test_a_widened_product_is_that_of_f32(tokens, has_bias):
    """The weight takes three pieces, of which the last is short."""
    x, weight = weights(2, tokens, 2048).half(), weights(1100, 2048, seed=1).half()
    bias = weights(1100, seed=2).half() if has_bias else None
    with Widening():
        found = nn.functional.linear(x, weight, bias)
    expected = x.double() @ weight.double().T + (bias if has_bias else 0)
    torch.testing.assert_close(found, expected.half())


@pytest.fixture
def folder():
    tiny_model("mixtral", num_local_experts=2, num_experts_per_tok=1).bfloat16().save_pretrained(
        "in"
    )
    save_tokenizer("in")
    return "in"


def collect(*arguments):
    collector.run(collector.parse_arguments([*map(str, arguments)]))


def test_the_model_writes_its_own_text(folder):
    command = [sys.executable, "-m", "mxcvt.calibrate", folder, "stats", "--tokens=768", "--rank=4"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout.startswith("stats: statistics for 9 weights from 768 tokens"), done.stderr
    assert "get no error feedback, such as model.layers.0.mlp.experts." in done.stderr
    assert calibrate.load("stats")["model.layers.0.self_attn.q_proj.weight"].factors.shape == (
        64,
        4,
    )

    first = Path("stats").read_bytes()
    collect(folder, "stats", "--tokens=768", "--rank=4")
    assert Path("stats").read_bytes() == first


@pytest.mark.parametrize("words", [700, 70000])
def test_the_users_text_in_any_usual_encoding(folder, words):
    text = "\n".join(f"w{i * i % 47 + 2}" for i in range(words))
    results = set()
    for encoding, newline in (("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")):
        Path("text").write_text(text, encoding, newline=newline)
        collect(folder, "stats", "--text=text", "--tokens=1024")
        results.add(Path("stats").read_bytes())
    assert len(results) == 1
    assert calibrate.load("stats")["lm_head.weight"].tokens == min(words, 1024)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in/model.safetensors", "add --force"),
        ("nowhere/stats", "cannot be written"),
        ("stats --text=latin", "not UTF-8"),
        ("stats --text=empty", "no text"),
    ],
)
def test_the_collector_refuses(folder, arguments, message):
    Path("latin").write_bytes("déjà".encode("latin-1"))
    Path("empty").write_text(" \n")
    with pytest.raises(mxcvt.Error, match=message):
        collect(folder, *arguments.split())
    assert not list(Path().glob("stats*"))


def test_a_model_that_loads_with_random_weights_is_refused(folder):
    tensors = load_file("in/model.safetensors")
    del tensors["model.layers.0.self_attn.v_proj.weight"]
    save_file(tensors, "in/model.safetensors")
    with pytest.raises(mxcvt.Error, match=r"no values for 1 weights, such as .*v_proj"):
        collect(folder, "stats")
    assert not Path("stats").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in stats --device=cuda:99", "--device cuda:99 cannot be used"),
        ("in stats --device=gpu", "--device gpu cannot be used"),
        ("in stats --device=meta", "--device meta cannot be used"),
        ("in stats --memory=lots", "a size such as 2GB"),
        ("in stats --memory=0", "a size such as 2GB"),
        ("in stats --tokens=0", "a whole number from 1 up"),
        ("in stats --tokens=8k", "a whole number from 1 up"),
        ("in stats --length=1", "a whole number from 8 up"),
        ("in stats --length=1000000", "reads at most 131072 tokens"),
        ("in stats --seed=x", "--seed"),
        ("in stats --rank=129", "--rank takes 0 to 128"),
        ("in stats --column=text", "--column needs --text"),
        ("in stats --text=", "--text is empty"),
        ("in stats --text=in/model.safetensors", "not UTF-8"),
        ("in/model.safetensors stats", "in/model.safetensors"),
        ("a/b/c stats", "no such file or folder"),
    ],
)
def test_a_mistake_gives_a_message(folder, monkeypatch, capsys, arguments, message):
    monkeypatch.setattr(sys, "argv", ["mxcvt-calibrate", *arguments.split()])
    with pytest.raises(SystemExit) as raised:
        collector.main()
    said = f"{capsys.readouterr().err} {raised.value.code}"
    assert message in said
    assert "PYTHONDEVMODE" not in said  # which is for failures that nothing foresaw
    assert not Path("stats").exists()


OWN_CODE = """
import pathlib, transformers

pathlib.Path("ran").touch()

class Config(transformers.LlamaConfig):
    model_type = "acme"

class Acme(transformers.LlamaForCausalLM):
    config_class = Config
"""


def test_a_models_own_code_runs_only_if_it_is_trusted(monkeypatch):
    tiny_model("llama").save_pretrained("in")
    save_tokenizer("in"), save_text("text", 600)
    collect("in", "expected", "--text=text")
    classes = {"AutoConfig": "acme.Config", "AutoModelForCausalLM": "acme.Acme"}
    own = {"model_type": "acme", "architectures": ["Acme"], "auto_map": classes}
    config = Path("in/config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | own))
    Path("in/acme.py").write_text(OWN_CODE)
    monkeypatch.setenv("HF_MODULES_CACHE", str(Path("modules").absolute()))

    words = "calibrate", "in", "stats", "--text=text"
    assert refusal(*words).endswith("add --trust-remote-code to run it")
    assert not Path("ran").exists()
    run(*words, "--trust-remote-code")
    assert Path("stats").read_bytes() == Path("expected").read_bytes()


def test_statistics_say_where_they_came_from(folder):
    Path("data").mkdir()
    name = 'data/"a"\x1b.jsonl'
    Path(name).write_text(json.dumps({"body": "w2 w3 w4 " * 200}))
    collect(Path(folder).absolute(), "stats", f"--text={name}", "--seed=7", "--length=100")
    source = {"model": "in", "data": name[5:], "column": "body"}
    source |= {"tokens": 600, "length": 100, "seed": 7}
    assert calibrate.load("stats").source == source
    assert run_json("info", "stats")["calibration"] == source
    words = "quantize", folder, "out", "--format=nvfp4", "--calibration=stats", "--dry-run"
    assert run_json(*words)["calibration"] == source
    for said in (run(*words).stdout, run("info", "stats").stdout):
        assert '600 tokens of "a"' in said
        assert ".jsonl, collected from in with seed 7" in said
        assert "\x1b" not in said

    collect(folder, "stats", "--tokens=256")
    assert "256 tokens of text that the model wrote, collected" in run("info", "stats").stdout
