"""mxcvt evaluate, and how the command runs the package's tools."""

import json
import math
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import gguf
import pytest
import torch
import transformers
from command import COMMAND, launch, load, read_json, refusal, run
from huggingface_hub import ModelCard
from safetensors.torch import save_file
from samples import weights
from tiny_models import save_tokenizer, tiny_model

import mxcvt
from mxcvt import calibrate
from mxcvt._language import setup
from mxcvt._language.checkpoint import Checkpoint
from mxcvt.evaluate import __main__ as tool
from mxcvt.evaluate._configs import USUAL, reader_for
from mxcvt.evaluate._divergence import standard_error
from mxcvt.evaluate._rounding import E2M1, E2M3, E3M2, E4M3, INT8, TENSOR, TOKEN, Rounding

WORDS = torch.randint(2, 50, (2, 256), generator=torch.Generator().manual_seed(0))
CALIBRATED = "--calibration=stats", "--activations=static"


def save(kind="llama", folder="in", **settings):
    tiny_model(kind, initializer_range=0.1, **settings).bfloat16().save_pretrained(folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    save_tokenizer(folder)
    Path("text").write_text(" ".join(f"w{word}" for word in WORDS.flatten()))
    with calibrate.collect(model, rank=0) as statistics, torch.no_grad():
        model(WORDS)
    statistics.save("stats")
    return model


def quantize(out, *flags):
    run("quantize", "in", out, *flags)
    return out


@pytest.fixture
def evaluate(capsys):
    def call(*words, text=("--text=text",)):
        capsys.readouterr()
        tool.run(tool.parse_arguments([*words, *text, "--tokens=512"]))
        out = capsys.readouterr().out
        return [*map(json.loads, out.splitlines())] if "--json" in words else out

    return call


def kl_of(evaluate, *quantized):
    return [result["kl"] for result in evaluate("in", *quantized, "--json")]


@torch.no_grad()
def by_hand(original, other):
    p, q = (model(WORDS).logits[:, :-1].double().log_softmax(2) for model in (original, other))
    losses = (-each.gather(2, WORDS[:, 1:, None]).mean() for each in (p, q))
    return {
        "kl": float((p.exp() * (p - q)).sum(2).mean()),
        "top1": float((p.argmax(2) == q.argmax(2)).double().mean()),
        **dict(zip(("original_perplexity", "perplexity"), map(math.exp, losses), strict=True)),
    }


def dequantized(folder):
    run("dequantize", folder, "back", "--force")
    return transformers.AutoModelForCausalLM.from_pretrained("back", dtype=torch.float32)


# ---- The figures ----


def test_the_figures_are_those_of_their_definitions(evaluate):
    model, out = save(), quantize("out", "--format=mxfp4")
    found, same = evaluate("in", out, "in", "--json")
    expected = by_hand(model, dequantized(out))
    assert {key: found[key] for key in expected} == pytest.approx(expected, rel=3e-3)
    assert found["kl"] / 100 < found["kl_error"] < found["kl"] / 5
    size = Path("out/model.safetensors").stat().st_size
    assert [found[key] for key in ("model", "bytes", "tokens")] == ["out", size, 510]
    assert (same["kl"], same["top1"], same["perplexity"]) == (0, 1, same["original_perplexity"])


def test_the_standard_error_counts_passages_and_is_never_less_than_by_tokens():
    assert standard_error([torch.full((9,), x) for x in (1.0, 2, 3)]) == pytest.approx(3**-0.5)
    values = torch.tensor([1.0, 2, 3])
    assert standard_error([values, values]) == pytest.approx((0.8 / 6) ** 0.5)
    assert standard_error([values]) == pytest.approx(3**-0.5)


def test_the_same_codes_score_alike_in_every_layout(evaluate):
    save()
    first = quantize("first", "--format=nvfp4", "--activations=none")
    for layout, out in {"modelopt": "a", "comfyui": "b", "mxcvt": "c.safetensors"}.items():
        run("repack", first, out, f"--layout={layout}", "--activations=none")
    run("dequantize", first, "d.safetensors")
    mlx = quantize("e", "--format=nvfp4", "--layout=mlx")
    *alike, other = kl_of(evaluate, first, "a", "b", "c.safetensors", "d.safetensors", mlx)
    assert alike == pytest.approx([alike[0]] * 5, rel=1e-3)
    assert other == pytest.approx(alike[0], rel=0.3)
    assert evaluate(first, "c.safetensors", "--json")[0]["kl"] < 1e-5


def test_its_own_text_is_not_the_collectors(evaluate, monkeypatch):
    model, written = save(), []
    write = setup.write_text
    monkeypatch.setattr(setup, "write_text", lambda *a: written.append(write(*a)) or written[-1])
    assert "510 tokens that the original wrote" in evaluate("in", "in", text=())
    collectors = write(model, transformers.AutoTokenizer.from_pretrained("in"), 512, 256, 0)
    assert (torch.stack(written[0]) == torch.stack(collectors)).float().mean() < 0.2


# ---- Activations ----


@pytest.mark.parametrize(
    ("name", "element"), [("e4m3", E4M3), ("e2m3", E2M3), ("e3m2", E3M2), ("e2m1", E2M1)]
)
def test_elements_round_as_the_librarys_do(name, element):
    x = torch.arange(2**16, dtype=torch.int32).short().view(torch.bfloat16).float()
    x = x[x.isfinite()].view(-1, 32)
    ones = torch.full((len(x), 1), 127, dtype=torch.uint8)
    q = mxcvt.quantize(x, f"mxfp8,element={name}", scale_rule="given", scales=ones)
    assert torch.equal(element.nearest(x), mxcvt.dequantize(q))


@pytest.mark.parametrize(
    ("format", "changes", "rule"),
    [
        ("nvfp4", "", "amax"),
        ("mxfp4", "", "even"),
        ("mxfp8", "", "rceil"),
        ("fp8_tensor", "", "amax"),
        ("fp8_channel", "", "amax"),
        ("fp8_block", ",block=1x128", "amax"),
    ],
)
def test_formats_round_as_the_librarys_do(format, changes, rule):
    x = weights(40, 200, dtype=torch.float32)
    x[3] = 0
    expected = mxcvt.dequantize(mxcvt.quantize(x, format + changes, scale_rule=rule))
    assert USUAL[format](x).isclose(expected, rtol=1e-5, atol=0).float().mean() > 0.999


@pytest.mark.parametrize(
    "flags",
    [
        ("--format=nvfp4", *CALIBRATED),
        ("--format=fp8_tensor", *CALIBRATED),
        ("--format=fp8_channel", "--activations=dynamic"),
        ("--format=nvfp4", "--bits=7"),  # in which only some of the FP8 has them
    ],
)
def test_activations_are_rounded_as_compressed_tensors_rounds_them(evaluate, flags):
    model, out = save(intermediate_size=128), quantize("out", *flags)
    theirs = transformers.AutoModelForCausalLM.from_pretrained(out, dtype=torch.bfloat16)
    theirs(WORDS)  # which decodes its weights
    [found] = evaluate("in", out, "--json")
    assert found["rounds_activations"]
    assert found["kl"] == pytest.approx(
        by_hand(model, torch.nn.Module.float(theirs))["kl"], rel=0.03
    )
    assert found["kl"] > 1.08 * by_hand(model, dequantized(out))["kl"]


@pytest.mark.parametrize(
    ("kind", "only"),
    [
        ("mixtral", "*.experts.*"),
        ("granitemoe", "*.experts.*"),
        ("llama4_text", "*.experts.*"),
        ("gpt2", "*"),
    ],
)
def test_they_are_rounded_however_transformers_stores_the_weight(evaluate, kind, only):
    save(kind, **{} if kind == "gpt2" else {"num_local_experts": 2, "num_experts_per_tok": 1})
    out = quantize("out", "--format=fp8_channel", "--activations=dynamic", f"--only={only}")
    run("dequantize", out, "back")
    rounded, plain = kl_of(evaluate, out, "back")
    assert 1.5 < rounded / plain < 2.7  # they have about the error that the weights have


def test_stored_scales_mean_the_same_in_every_layout(evaluate):
    save()
    for format, layouts in {
        "nvfp4": ["modelopt", "comfyui"],
        "fp8_tensor": ["modelopt", "fp8"],
    }.items():
        quantize(format, f"--format={format}", *CALIBRATED)
        for layout in layouts:
            run("repack", format, format + layout, f"--layout={layout}")
        first, *others = kl_of(evaluate, format, *(format + layout for layout in layouts))
        assert others == pytest.approx([first] * 2, rel=0.02)

    tensors = load(Path("fp8_tensor"))
    clipping = {name: x / 100 for name, x in tensors.items() if name.endswith("input_scale")}
    save_file(tensors | clipping, "fp8_tensor/model.safetensors")
    assert kl_of(evaluate, "fp8_tensor")[0] > 20 * first


def group(**inputs):
    only = {"targets": ["Linear"], "weights": {"num_bits": 8}, "input_activations": inputs}
    return {"config_groups": {"only": only}}


def quark(inputs, **layers):
    return {"global_quant_config": {"input_tensors": inputs}, "layer_quant_config": layers}


MX = {"dtype": "fp4", "qscheme": "per_group", "group_size": 32}


@pytest.mark.parametrize(
    ("layout", "settings", "format", "expected"),
    [
        ("compressed-tensors", group(), "int8", None),
        (
            "compressed-tensors",
            group(type="int", num_bits=8, strategy="token"),
            "int8",
            Rounding(INT8, TOKEN),
        ),
        (
            "compressed-tensors",
            group(type="int", num_bits=4, strategy="token"),
            "int8",
            mxcvt.Error,
        ),
        ("modelopt", {"quant_algo": "W4A8_MXFP4_FP8"}, "mxfp4", Rounding(E4M3, TENSOR)),
        ("modelopt", {"quant_algo": "W4A16_NVFP4"}, "nvfp4", None),
        ("fp8", {}, "mxfp4", Rounding(E4M3, 128)),
        ("quark", quark(MX), "mxfp4", Rounding(E2M1, 32, "e8m0")),
        ("quark", quark(MX, **{"*.up": {"input_tensors": None}}), "mxfp4", None),
        ("auto-round", {"act_bits": 8}, "mxfp4", Rounding(E4M3, 32, "e8m0")),
        ("auto-round", {"act_bits": 16}, "mxfp4", None),
        ("gpt-oss", {}, "mxfp4", None),
    ],
)
def test_other_tools_configs(layout, settings, format, expected):
    Path("config.json").write_text(json.dumps({"quantization_config": settings}))
    checkpoint = Checkpoint.__new__(Checkpoint)
    checkpoint.name, checkpoint.path, checkpoint.layout = "in", Path(), layout
    source = {"name": "layers.0.up.weight", "format": format, "input_scale": None}
    if expected is mxcvt.Error:
        with pytest.raises(mxcvt.Error, match="dequantize it first"):
            reader_for(checkpoint)(source)
    else:
        assert reader_for(checkpoint)(source) == expected


# ---- The command line ----


def test_the_table_and_the_plot_through_the_command():
    save()
    names = quantize("$a_^$", "--format=nvfp4"), quantize("b\x1b", "--format=mxfp8")
    alone = os.environ | {"PATH": os.defpath}
    out = run("evaluate", "in", *names, "--text=text", "--plot=p.svg", env=alone).stdout
    header, original, first, second, *guide = out.splitlines()
    assert header.split() == ["size", "KL", "same", "top", "perplexity", "model"]
    assert [len(line.split()) for line in (original, first)] == [4, 8]
    assert second.endswith("'b\\x1b', with its activations rounded")
    assert float(first.split()[2]) > float(second.split()[2]) > 0
    assert "Lower is better" in guide[-1]
    assert "<!-- $a_^$ -->" in Path("p.svg").read_text()


def test_gguf_gets_the_commands_that_score_it(evaluate):
    for name in ("a b.gguf", "q.gguf"):
        writer = gguf.GGUFWriter(name, "llama")
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.close()
    first, second = map(shlex.split, evaluate("a b.gguf", "q.gguf").splitlines()[1:])
    assert first[:5] == ["llama-perplexity", "-m", "a b.gguf", "-f", "text"]
    assert second == [*first[:2], "q.gguf", *first[3:], "--kl-divergence"]
    save()
    [found] = evaluate("in", "q.gguf", "--json")
    assert found["kl"] is None
    assert found["commands"][0].startswith("convert_hf_to_gguf.py in ")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("in absent.safetensors", "no such file or folder"),
        ("in text", "text: "),
        ("in/model.safetensors in", "must be a model's folder"),
        ("in in --plot=absent/p.png", "cannot be written"),
        ("in vocabulary", "another vocabulary"),
        ("in partial.safetensors", "partial.safetensors cannot be scored: .* no values for 1"),
        ("in misshapen.safetensors", "no values for 1 weights, such as model.norm"),
        ("in nan.safetensors", "predicts NaN"),
        ("encoder in", "does not predict the next token"),
    ],
)
def test_refusals(evaluate, words, message):
    model, norm = save(), "model.norm.weight"
    tensors = load(Path("in"))
    save_file({name: x for name, x in tensors.items() if name != norm}, "partial.safetensors")
    save_file(tensors | {norm: torch.ones(3)}, "misshapen.safetensors")
    save_file(tensors | {norm: tensors[norm] * math.nan}, "nan.safetensors")
    shutil.copytree("in", "encoder")
    model.model.save_pretrained("encoder")
    assert read_json(Path("encoder/config.json"))["architectures"] == ["LlamaModel"]
    model.resize_token_embeddings(60, mean_resizing=False)
    model.save_pretrained("vocabulary")
    with pytest.raises(mxcvt.Error, match=message):
        evaluate(*words.split())


@pytest.mark.parametrize("name", ["calibrate", "evaluate"])
def test_a_tool_says_what_to_install(name):
    assert f"mxcvt {name} " in run("--help").stdout
    assert run(name, "--help").stdout.startswith(f"usage: mxcvt {name}")
    assert "required" in refusal(name, status=2)
    assert refusal("--json", name, status=2).endswith(f"put {name} before its options")

    shutil.copy(COMMAND, "mxcvt")
    alone = launch([name], program=["./mxcvt"], env={"PATH": os.defpath})
    assert (alone.returncode, f"pip install 'mxcvt[{name}]'" in alone.stderr) == (1, True)
    on_the_path = launch([name, "-h"], program=["./mxcvt"], env={"PATH": str(Path(COMMAND).parent)})
    assert on_the_path.stdout.startswith("usage: ")

    Path("in").mkdir()
    Path("in/config.json").write_text("{}")
    save_file({"weight": weights(2, 2)}, "in/model.safetensors")
    hiding = "import runpy, sys; sys.modules['torch'] = None"
    module = f"{hiding}; runpy.run_module('mxcvt.{name}', run_name='__main__')"
    done = subprocess.run(
        [sys.executable, "-c", module, "in", "in"], capture_output=True, text=True
    )
    assert done.stderr == f"mxcvt {name}: it needs torch; pip install 'mxcvt[{name}]'\n"


def test_the_card_gets_the_latest_figures_and_no_path(evaluate):
    save()
    text = Path("text").rename("`my` <b>text").absolute()
    Path("in/README.md").write_text("---\nlicense: mit\n---\nThe original's.\n")
    card = Path(quantize("out", "--format=nvfp4"), "README.md")
    files, before = {*Path("out").iterdir()}, ModelCard.load(card)
    evaluate("in", "out", "--card", text=())
    (result,) = evaluate(
        str(Path("in").absolute()), "out", "--card", "--json", text=[f"--text={text}"]
    )
    after = ModelCard.load(card)
    assert after.data.to_dict() == before.data.to_dict()
    assert after.text.count("## Quality") == 1
    assert f"| {result['kl']:.4f} ± {result['kl_error']:.4f} |" in after.text
    assert f"with `in`, on {result['tokens']} tokens of `` `my` <b>text ``" in after.text
    assert after.text.endswith("The original's.\n")
    assert Path.cwd().name not in after.text
    assert {*Path("out").iterdir()} == files

    card.write_text("Another tool's card")
    evaluate("in", "out", "--card", text=())
    assert card.read_text().startswith("Another tool's card\n\n<!-- mxcvt -->")
    run("quantize", "out", "again", "--format=mxfp4")
    assert "## Quality" not in Path("again/README.md").read_text()


def test_a_card_needs_a_folder(evaluate):
    for name in ("out.safetensors", "some/model"):
        with pytest.raises(mxcvt.Error, match="--card needs a folder"):
            evaluate("in", name, "--card")
