"""Which tensors and files are converted, copied or left, and what the command says of them."""

import json
import math
import os
import pty
import re
import subprocess
from pathlib import Path

import pytest
import torch
from command import (
    COMMAND,
    assert_same_tensors,
    load,
    read_json,
    refusal,
    run,
    run_json,
    save_folder,
    small_model,
    snapshot,
)
from safetensors.torch import save_file
from samples import weights

import mxcvt

MODULES = [
    "model.embed_tokens", "lm_head", "model.layers.0.mlp.gate", "model.layers.0.mlp.gate_proj",
    "model.layers.0.mlp.up_proj", "model.layers.0.mlp.down_proj", "model.layers.0.attn.q_proj",
    "model.layers.0.attn.k_proj", "vision_tower.layers.0.attn.q_proj", "model.layers.0.attn.q_norm",
]  # fmt: skip


def quantized_modules(*flags, config=None):
    tensors = {f"{module}.weight": weights(32, 64) for module in MODULES}
    save_folder(Path("in"), tensors | {"odd.weight": weights(4, 48)}, config=config)
    run("quantize", "in", "out", "--format", "mxfp4", *flags)
    packed = {
        name.removesuffix(".weight_packed") for name in load(Path("out")) if "_packed" in name
    }

    ignore = read_json(Path("out/config.json"))["quantization_config"]["ignore"]
    for module in [*MODULES, "odd"]:
        assert (module in ignore) == (module not in packed)
        # Without its prefix, a name may be that of a quantized module in the tower.
        bare = module if "--include" in flags else module.removeprefix("model.")
        for renamed in (module, "prefix." + module, bare):
            matched = any(
                entry.startswith("re:") and re.match(entry[3:], renamed) for entry in ignore
            )
            assert matched == (module not in packed), renamed
    return sorted(module.removeprefix("model.layers.0.") for module in packed)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], ["attn.k_proj", "attn.q_proj", "mlp.down_proj", "mlp.gate_proj", "mlp.up_proj"]),
        (["--skip", "*.up_proj", "--skip", "*k_proj.weight"], ["mlp.down_proj"]),
        (["--only", "*.mlp.*"], ["mlp.down_proj", "mlp.gate_proj", "mlp.up_proj"]),
        (
            ["--include", "*", "--skip", "model.layers.*_proj"],
            ["lm_head", "vision_tower.layers.0.attn.q_proj"],
        ),
    ],
)
def test_selection(flags, expected):
    assert quantized_modules(*flags) == expected


def test_a_tied_head_is_never_quantized_for_an_engine():
    tied = {"tie_word_embeddings": True}
    assert "lm_head" not in quantized_modules("--include", "*", config=tied)
    save_folder(
        Path("headless"), {"model.layers.0.mlp.up_proj.weight": weights(8, 64)}, config=tied
    )
    for folder in ("in", "headless"):
        assert "tied" in refusal("quantize", folder, "new", "--format=nvfp4", "--include=lm_head")


def test_dry_run_writes_nothing_and_gives_the_true_size():
    save_folder(Path("in"), {"wte.weight": weights(100, 32), "a.weight": weights(2, 32)})
    result = run("quantize", "in", "out", "--format", "mxfp4", "--dry-run", "--skip", "typo")
    assert re.search(r"mxfp4 +34 B  a.weight \[2, 32\]\n", result.stdout)
    assert re.search(r"copied +6.4 kB  wte.weight \[100, 32\]: an embedding\n", result.stdout)
    assert "most of the model, 98%, stays unquantized" in result.stderr
    assert "--skip 'typo' matches no tensor" in result.stderr
    assert not Path("out").exists()
    run("quantize", "in", "out", "--format", "mxfp4")
    assert f"-> {Path('out/model.safetensors').stat().st_size / 1000:.3g} kB" in result.stdout


def test_side_files_travel_and_stale_weights_do_not():
    folder = small_model(Path("in"), shards=1)
    kept = [
        "LICENSE.md",
        "1_Pooling/config.json",
        "2_Dense/model.safetensors",
        "templates/a/chat.jinja",
        "spk_dict.pt",
        "adapter_model.safetensors",
        "speech_tokenizer/model.safetensors",
    ]
    stale = [
        "pytorch_model.bin",
        "consolidated.safetensors",
        "onnx/model.onnx",
        "onnx/config.json",
        "original/model.pt",
        ".git/HEAD",
    ]
    for name in kept + stale:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    (folder / "fp16").mkdir()
    for name in ("other-name.safetensors", "fp16/model.safetensors"):
        (folder / name).write_bytes((folder / "model.safetensors").read_bytes())
    assert (
        "not copied: pytorch_model.bin" in run("quantize", "in", "out", "--format", "mxfp8").stdout
    )
    files = {name: content for name, content in snapshot(Path("out")).items() if content}
    assert sorted(files) == sorted(
        [*kept, "README.md", "config.json", "model.safetensors", "tokenizer.json"]
    )
    assert all(files[name] == name.encode() for name in kept)


def test_the_config_keeps_its_values():
    config = {
        "z": 1e-5,
        "a": [0.1 + 0.2, math.inf, -math.inf, 10000.0],
        "NaN": 'Infinity é " NaN',
        "n": [2**64 - 1, -(2**63)],
        "\x01+": ["\x01n", "a\0b", None, {}],
    }
    save_folder(Path("in"), {"a.weight": weights(2, 32)})
    Path("in/config.json").write_text("\ufeff" + json.dumps(config, indent=1), newline="\r\n")
    run("quantize", "in", "out", "--format", "mxfp8")
    written = read_json(Path("out/config.json"))
    assert list(written.items())[:-1] == list(config.items())


def test_a_config_as_people_edit_it():
    small_model(Path("in"))
    Path("in/config.json").write_text('{"rope": null, "eps": 1e-05, "x": NaN, "rope": {"a": 1}}')
    run("quantize", "in", "out", "--format", "mxfp8")
    assert read_json(Path("out/config.json"))["rope"] == {"a": 1}
    assert '"eps": 1e-05,\n  "x": NaN,' in Path("out/config.json").read_text()


def test_compare():
    x = weights(300, 1001, dtype=torch.float32)
    special = torch.tensor([math.inf, math.nan, 1])
    common = {"same": special, "ids": torch.arange(3)}
    save_file(
        {"w": x, "v": x * 2, "broken": torch.ones(9), "gone": x[0].clone(), "cut": x[0].clone()}
        | common,
        "a",
    )
    save_file(
        {"w": x * 1.01, "v": x * 2.2, "broken": torch.ones(9) / 0, "cut": x[0, :5].clone()}
        | common,
        "b",
    )
    report = run_json("compare", "a", "b")
    assert report["tensors"] == [
        {"name": "broken", "snr_db": None, "max_error": None},
        {
            "name": "v",
            "snr_db": pytest.approx(20, abs=1e-3),
            "max_error": pytest.approx(0.2 * mxcvt.amax(x), rel=1e-4),
        },
        {
            "name": "w",
            "snr_db": pytest.approx(40, abs=1e-3),
            "max_error": pytest.approx(0.01 * mxcvt.amax(x), rel=1e-4),
        },
        {"name": "same", "snr_db": None, "max_error": 0},
    ]
    assert report["not_compared"] == {
        "cut": "[1001] in A but [5] in B",
        "gone": "only in A",
        "ids": "of type I64",
    }
    assert re.search(
        r"-inf .* broken\n +20.00 .* v\n +40.00 .* w\n", run("compare", "a", "b").stdout
    )


def test_dequantize_extracts_some_tensors():
    run("quantize", small_model(Path("in")), "out", "--format=nvfp4")
    run("dequantize", "out", "all.safetensors")
    run("dequantize", "out", "some.safetensors", "--extract=*.0.*", "--extract=*.2.mlp.down_proj")
    expected = {name: x for name, x in load(Path("all.safetensors")).items() if ".1." not in name}
    assert len(expected) == 2
    assert_same_tensors(load(Path("some.safetensors")), expected)
    assert "matches no tensor" in refusal("dequantize", "out", "x.safetensors", "--extract=*.3.*")
    assert ".safetensors file" in refusal("dequantize", "out", "x", "--extract=*.0.*", status=2)


def test_info():
    run("quantize", small_model(Path("in")), "out", "--format", "nvfp4")
    info = run_json("info", "out")
    assert (info["layout"], info["model_type"], info["shards"]) == (
        "compressed-tensors",
        "llama",
        3,
    )
    assert info["formats"] == {"nvfp4": {"tensors": 3, "parameters": 49152, "bytes": 27660}}
    assert info["tensors"][0]["shape"] == [64, 256]
    assert re.search(r"nvfp4 +3 +49152 +27.7 kB +4.50", run("info", "out").stdout)
    assert run_json("info")["tiers"] == list(mxcvt.supported_isas())


def test_every_tier_writes_the_same_files():
    small_model(Path("in"))
    for isa in mxcvt.supported_isas():
        assert run(
            "quantize", "in", isa, "--format", "nvfp4", env=os.environ | {"MXCVT_ISA": isa}
        ).stdout.endswith(f"on {isa}\n")
        assert snapshot(Path(isa)) == snapshot(Path("scalar"))
    assert "MXCVT_ISA=sse9" in refusal("info", env=os.environ | {"MXCVT_ISA": "sse9"})


def test_progress_shows_only_on_a_terminal():
    arguments = ["quantize", small_model(Path("in")), "out", "--format", "mxfp4", "--force"]
    assert run(*arguments).stderr == ""
    screen, terminal = pty.openpty()
    subprocess.run([COMMAND, *arguments], stderr=terminal, check=True)
    assert re.search(rb"\[#+ *\] +\d+%  .*B/s  \d+:\d\d left", os.read(screen, 4096))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "quantize, dequantize, repack, compare, info, calibrate or evaluate"),
        ("quantise in out", 'not "quantise"'),
        ("quantize in out", "needs --format mxfp8,"),
        ("quantize in --format mxfp4", "IN and OUT"),
        ("quantize in out --format", "needs a value"),
        ("quantize in out --form mxfp4", "did you mean --format"),
        ("quantize in out -x", "unknown option -x"),
        ("quantize in out --format=fp4", "nvfp4"),
        ("quantize in out --format mxfp4 --threads 0", "from 1 up"),
        ("quantize in out --format mxfp4 --dtype f16", "does not take --dtype"),
        ("quantize in out --format mxfp8 --scale-rule search", "floor, ceil, rceil, even"),
        ("quantize in out --format mxfp6 --layout comfyui", "only fp8_tensor, nvfp4, mxfp8"),
        ("quantize in out --format nvfp4 --layout mlx --activations dynamic", "never quantized"),
        ("quantize in out --format fp8_block --layout fp8 --activations none", "no fp8_block with"),
        ("quantize in out --set nvfp4", "GLOB=FORMAT"),
        ("quantize in out --set *=fp4", "--set takes mxfp8"),
        ("quantize in out --like in --format nvfp4", "takes the place of --format"),
        ("quantize in out --format nvfp4 --layout gguf", "convert_hf_to_gguf.py"),
        ("repack in out", "needs --layout"),
        ("repack in out --layout mlx --format nvfp4", "does not take --format"),
        ("quantize in o.safetensors --format nvfp4 --layout compressed-tensors", "needs folders"),
        ("quantize in/model.safetensors out/ --format nvfp4", "must name a file"),
        ("quantize in out.gguf --format nvfp4", "convert_hf_to_gguf.py"),
        ("dequantize in/model.safetensors OUT.GGUF", "convert_hf_to_gguf.py"),
        ("quantize in out --format mxint8 --activations dynamic", "needs a layout"),
        ("dequantize in out --dtype f64", "f32, f16 or bf16"),
    ],
)
def test_mistakes_in_the_command_line(arguments, message):
    small_model(Path("in"), shards=1)
    assert message in refusal(*arguments.split(), status=2)
    assert [path.name for path in Path().iterdir()] == ["in"]


@pytest.mark.parametrize("path", ["Qwen/Qwen3-0.6B", "hf://Qwen/Qwen3-0.6B"])
def test_a_hub_id_gets_the_command_to_download_it(path):
    command = "hf download Qwen/Qwen3-0.6B --local-dir Qwen3-0.6B"
    assert refusal("quantize", path, "out", "--format=nvfp4").endswith(command)
    assert refusal("quantize", small_model(Path("in")), "out", "--like", path).endswith(command)
    for other in ("in/typo", "a/b/c", "a/model.safetensors", "a/$(x)"):
        assert "hf download" not in refusal("info", other)


def test_the_help_fits_a_screen():
    lines = run("--help").stdout.splitlines()
    assert len(lines) <= 40
    assert max(map(len, lines + run("quantize", "--help").stdout.splitlines())) <= 80
