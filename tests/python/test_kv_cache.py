"""An FP8 KV cache: the ranges that are collected, the scales that are stored, and its rounding."""

import json
from pathlib import Path

import pytest
import torch
import transformers
from command import load, read_json, refusal, run, run_json
from models import settings_of
from safetensors.torch import save_file
from tiny_models import save_tokenizer, tiny_model

from mxcvt import calibrate
from mxcvt.evaluate import __main__ as evaluator

WORDS = torch.randint(2, 50, (2, 256), generator=torch.Generator().manual_seed(0))
FLAGS = "--kv-cache=fp8", "--calibration=stats"
FROZEN = Path(__file__).resolve().parents[1] / "frozen/stored"


def save(kind="llama", **settings):
    """Gives the model, and the cache that transformers itself keeps of the text."""
    tiny_model(
        kind, num_hidden_layers=2, initializer_range=0.2, **settings
    ).bfloat16().save_pretrained("in")
    save_tokenizer("in")
    Path("text").write_text(" ".join(f"w{word}" for word in WORDS.flatten()))
    model = transformers.AutoModelForCausalLM.from_pretrained("in", dtype=torch.float32)
    with calibrate.collect(model, rank=0) as statistics, torch.no_grad():
        cache = model(WORDS, use_cache=True).past_key_values
    statistics.save("stats")
    return model, cache.layers


@pytest.mark.parametrize("kind", ["llama", "qwen3", "gpt_neox", "gpt2"])
def test_the_ranges_are_those_of_the_models_cache(kind):
    _, layers = save(kind)
    expected = [(float(c.keys.abs().max()), float(c.values.abs().max())) for c in layers]
    assert [*calibrate.load("stats").cache_ranges.values()] == expected


@pytest.mark.parametrize(
    ("format", "layout", "names"),
    [
        ("nvfp4", "compressed-tensors", ("k_scale", "v_scale")),
        ("fp8_channel", "compressed-tensors", ("k_scale", "v_scale")),
        ("nvfp4", "modelopt", ("k_proj.k_scale", "v_proj.v_scale")),
        ("fp8_tensor", "fp8", ("k_scale", "v_scale")),
    ],
)
def test_the_scales_leave_room_for_twice_the_range(format, layout, names):
    _, layers = save()
    run("quantize", "in", "out", f"--format={format}", f"--layout={layout}", *FLAGS)
    tensors = load(Path("out"))
    for number, cache in enumerate(layers):
        for name, x in zip(names, (cache.keys, cache.values), strict=True):
            scale = tensors[f"model.layers.{number}.self_attn.{name}"]
            assert float(scale) == pytest.approx(2 * float(x.abs().max()) / 448)
    if layout == "compressed-tensors":
        declared = {"num_bits": 8, "type": "float", "strategy": "tensor", "dynamic": False}
        assert settings_of("out")["kv_cache_scheme"].items() >= declared.items()
    elif layout == "modelopt":
        settings = read_json(Path("out/hf_quant_config.json"))["quantization"]
        assert settings["kv_cache_quant_algo"] == "FP8"


def test_they_replace_the_inputs_and_count_in_the_size():
    save()
    run("quantize", "in", "first", "--format=fp8_tensor", "--layout=modelopt", *FLAGS)
    expected = load(Path("first"))
    stale = {name: x * 3 for name, x in expected.items() if name.endswith(("k_scale", "v_scale"))}
    save_file(expected | stale, "first/model.safetensors")
    report = run_json("quantize", "first", "out", "--format=nvfp4", "--layout=modelopt", *FLAGS)
    found = load(Path("out"))
    assert len(stale) == 4
    assert all(torch.equal(found[name], expected[name]) for name in stale)
    assert report["bytes"] == Path("out/model.safetensors").stat().st_size


@pytest.mark.parametrize(
    ("kind", "line"),
    [
        ("llama", "loads in SGLang: sglang serve --model-path out\n"),
        ("qwen3", "ignores this model's scales for the KV cache"),
        ("olmo2", "not in SGLang: it is not known to load this model with scales"),
    ],
)
def test_what_sglang_does_with_them_is_told(kind, line):
    save(kind, hidden_size=128, intermediate_size=128, head_dim=64, num_attention_heads=2)
    assert line in run("quantize", "in", "out", "--format=fp8_channel", *FLAGS).stdout


def test_refusals():
    def refused(*flags, source="in", status=1):
        return refusal("quantize", source, "out", "--format=nvfp4", *flags, status=status)

    save()
    assert "needs --calibration" in refused("--kv-cache=fp8", status=2)
    assert "fp8" in refused("--kv-cache=fp4", "--calibration=stats", status=2)
    assert "mlx layout has no scales" in refused(*FLAGS, "--layout=mlx", status=2)
    old = f"--calibration={FROZEN / 'statistics-1.safetensors'}"
    assert "lacks the ranges" in refused("--kv-cache=fp8", old, source=FROZEN / "original")
    latent = {"kv_lora_rank": 32, "q_lora_rank": 32, "num_key_value_heads": 4, "head_dim": 64}
    save("deepseek_v3", **latent)
    assert "latent attention" in refused(*FLAGS)
    assert not Path("out").exists()


def divergence(capsys, folder):
    capsys.readouterr()
    evaluator.run(evaluator.parse_arguments(["in", folder, "--text=text", "--json"]))
    return json.loads(capsys.readouterr().out)


@torch.no_grad()
def test_evaluate_rounds_the_cache_as_compressed_tensors_does(capsys):
    """One small matrix is quantized, so nearly all of the divergence is the cache's."""
    model, _ = save()
    only = "--format=fp8_tensor", "--activations=none", "--only=*.1.self_attn.o_proj*"
    run("quantize", "in", "plain", *only)
    run("quantize", "in", "out", *only, *FLAGS)
    plain, ours = divergence(capsys, "plain"), divergence(capsys, "out")
    assert (plain["rounds_kv_cache"], ours["rounds_kv_cache"]) == (False, True)
    assert ours["kl"] > 5 * plain["kl"]

    theirs = transformers.AutoModelForCausalLM.from_pretrained("out", dtype=torch.bfloat16)
    theirs(WORDS)  # which decodes its weights
    p, q = (m(WORDS).logits[:, :-1].log_softmax(2) for m in (model, torch.nn.Module.float(theirs)))
    assert ours["kl"] == pytest.approx(float((p.exp() * (p - q)).sum(2).mean()), rel=0.1)

    tensors = load(Path("out"))
    clipping = {name: x / 100 for name, x in tensors.items() if name.endswith("k_scale")}
    save_file(tensors | clipping, "out/model.safetensors")
    assert divergence(capsys, "out")["kl"] > 5 * ours["kl"]


@pytest.mark.parametrize("layout", ["modelopt", "fp8"])
def test_evaluate_finds_the_scales_in_every_layout(capsys, layout):
    save()
    run("quantize", "in", "out", "--format=fp8_tensor", "--activations=static", *FLAGS)
    tensors = load(Path("out"))
    clipping = {name: x / 10 for name, x in tensors.items() if name.endswith("v_scale")}
    save_file(tensors | clipping, "out/model.safetensors")
    run("repack", "out", layout, f"--layout={layout}")
    assert divergence(capsys, layout)["kl"] == pytest.approx(divergence(capsys, "out")["kl"], 0.02)
