"""Files as people really have them: unusual, damaged or hostile."""

import json
import math
import os
import pickle
import re
import resource
import struct
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from command import (
    INDEX,
    SANITIZED,
    assert_same_tensors,
    entry,
    load,
    peak_megabytes,
    read_json,
    read_raw,
    refusal,
    run,
    run_json,
    save_folder,
    small_model,
    snapshot,
    write_raw,
)
from safetensors.torch import save_file
from samples import bits, weights

IN = Path("in.safetensors")
needs_plain_build = pytest.mark.skipif(SANITIZED, reason="sanitizers need more memory than the cap")


def capped(megabytes, seconds):
    def apply():
        resource.setrlimit(resource.RLIMIT_AS, (megabytes << 20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (seconds,) * 2)

    return apply


def refuse_input(path, *flags, **options):
    before = sorted(Path().iterdir())
    result = run("quantize", path, "out", "--format", "mxfp4", *flags, status=1, **options)
    assert sorted(Path().iterdir()) == before
    return result.stderr.splitlines()[-1]


def test_unusual_but_valid_file():
    x = torch.tensor([[1.0, -6, 0.5, 3]])
    header = {
        "__metadata__": None,
        "half": entry("F16", [], 0, 2) | {"unknown": [1]},
        "w": entry("F32", [1, 4], 2, 18),
        "none": entry("BF16", [0, 7], 18, 18),
        "f4": entry("F4", [2, 3], 18, 21),
        "f6": entry("F6_E2M3", [4], 21, 24),
        "long": entry("I64", [1], 24, 32),
    }
    text = json.dumps(header).encode()
    write_raw(IN, text + b" " * ((1 - len(text)) % 8), b"hh" + bits(x) + b"444666longlong")
    run("quantize", IN, "out", "--format", "mxfp4")
    run("dequantize", "out", "back")

    written, data = read_raw(Path("back"))
    assert written.pop("__metadata__") == {"format": "pt"}
    assert (Path("back").stat().st_size - len(data)) % 8 == 0
    assert data == b"longlong" + bits(x) + b"hh444666"
    assert {name: (e["dtype"], e["shape"]) for name, e in written.items()} == {
        name: (e["dtype"], e["shape"]) for name, e in header.items() if e
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "truncated"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "git lfs pull"),
        (b"PK\x03\x04\0\0\x08\x08" + bytes(40), "PyTorch pickle"),
        (pickle.dumps({"w": list(range(99))}, 2), "pickle"),
        (pickle.dumps({"w": list(range(99))}, 4), "pickle"),
        (b"<!DOCTYPE html>", "web page"),
        (b'{"model_type": "llama"}', "not a safetensors file"),
        (struct.pack("<Q", 50) + b"{}", "truncated"),
        (struct.pack("<Q", 100_000_001), "limit of 100000000 bytes"),
    ],
)
def test_other_files(content, message):
    IN.write_bytes(content)
    assert re.search(f"{IN}: .*{message}", refuse_input(IN))


@pytest.mark.parametrize(
    ("header", "size", "message"),
    [
        ({"w": entry("F32", [2], 0, 8)}, 7, "truncated"),
        ({"w": entry("F32", [2], 0, 8)}, 9, "too long"),
        ({"w": entry("F32", [2], 1, 9)}, 9, "hole"),
        ({"w": entry("F32", [2], 0, 8), "v": entry("F32", [2], 4, 12)}, 12, "overlaps"),
        ({"w": entry("F32", [3], 0, 8)}, 8, "do not fit"),
        ({"w": entry("F4", [3], 0, 1)}, 1, "do not fit"),
        ({"w": entry("F32", [-1, -2], 0, 8)}, 8, "impossible shape"),
        ({"w": entry("F32", [2**40, 2**40, 0], 0, 0)}, 0, "impossible shape"),
        ({"w": entry("F32", [1] * 9, 0, 4)}, 4, "limit of 8 dimensions"),
        ({"w": entry("F128", [], 0, 16)}, 16, "F128"),
        ({"w": 1}, 0, "lacks a dtype"),
        ({}, 0, "no tensors"),
        (b'{"w": {}, "w": {}}', 0, "duplicate"),
        (b'{"\xff": {}}', 0, "UTF-8"),
        (b"[]", 0, "not a JSON object"),
        (b"{} x", 0, "not valid"),
        ({"w\0x": entry("F32", [], 0, 4)}, 4, r"a key holds \\u0000"),
        ({"__metadata__": {"mxcvt": '{"version": 2}'}}, 0, "newer mxcvt"),
        (
            {"a.weight": entry("F8_E4M3", [1, 4], 0, 4), "a.weight_scale": entry("F32", [], 4, 8)},
            8,
            "a.weight is quantized, but nothing says how",
        ),
        ({"w": entry("F32", [1, 1], 0, 4), "w.mxcvt_scales": entry("F32", [], 4, 8)}, 8, "twice"),
    ],
)
def test_damaged_headers(header, size, message):
    assert re.search(f"{IN}: .*{message}", refuse_input(write_raw(IN, header, bytes(size))))


@needs_plain_build
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: b'{"a":' + b"[" * 10**7, "limit of 100 levels"),
        (lambda: b'{"a":[' + b"{}," * 3 * 10**7 + b"0]}", "limit of 5000000 JSON values"),
    ],
)
def test_limits_are_quick(make, message):
    assert message in refuse_input(write_raw(IN, make()), preexec_fn=capped(256, 10))


@pytest.mark.parametrize(
    ("config", "tensors", "message"),
    [
        ({"quantization_config": {"quant_method": "gptq"}}, {}, "gptq"),
        ({"max_length": 2**64}, {}, "18446744073709551616 is past the limit of 64 bits"),
        ({"max_length": -(2**63) - 1}, {}, "past the limit of 64 bits"),
        (
            {"quantization_config": {"quant_method": "fp8", "weight_block_size": [64, 0]}},
            {},
            r"\[64,0\]",
        ),
        (
            {"quantization_config": {"quant_method": "fp8"}},
            {"b.weight": torch.ones(2, 2).to(torch.float8_e4m3fn)},
            "b.weight has no scales",
        ),
        (
            {"quantization_config": {"quant_method": "modelopt"}},
            {"a.pre_quant_scale": torch.ones(2)},
            "pre_quant_scale",
        ),
        (
            {
                "quantization_config": {
                    "quant_method": "compressed-tensors",
                    "config_groups": {"g": {"weights": {"type": "int"}}},
                }
            },
            {},
            '"int"',
        ),
        (
            {},
            {"b.weight": torch.tensor([[1] * 31 + [math.nan]])},
            "b.weight holds NaN or Inf.*--skip",
        ),
        ({}, {"a.weight": weights(3)}, "nothing to quantize"),
    ],
)
def test_unsupported_models(config, tensors, message):
    assert re.search(
        message,
        refuse_input(
            save_folder(Path("in"), {"a.weight": weights(2, 32)} | tensors, config=config)
        ),
    )


def codes(dtype, *shape):
    return torch.ones(shape).to(dtype)


STACK = "model.layers.0.feed_forward.experts.down_proj"
FP8, U8, I32 = torch.float8_e4m3fn, torch.uint8, torch.int32
OTHER_PRODUCERS = {
    "MLX": {"m.weight": codes(torch.uint32, 64, 8), "m.scales": weights(64, 32)},
    "GPTQ": {"m.qweight": codes(I32, 8, 64), "m.scales": weights(2, 64)},
    "HQQ": {"m.W_q": codes(U8, 8, 64), "m.scale": weights(2, 64)},
    "torchao": {"m._weight_qdata": codes(FP8, 64, 64), "m._weight_scale": weights(64, 1)},
    "Mistral": {"m.weight": codes(FP8, 64, 64), "m.qscale_weight": weights(1)},
    "gpt-oss": {
        "m.mlp1_weight.blocks": codes(U8, 2, 2, 16),
        "m.mlp1_weight.scales": codes(U8, 2, 2),
    },
    "bitsandbytes": {"m.weight": codes(U8, 2048, 1), "m.weight.absmax": weights(64)},
    "bitsandbytes int8": {"m.weight": codes(torch.int8, 8, 8), "m.SCB": weights(8)},
    "ModelOpt's int4": {STACK: codes(U8, 2, 32, 64), f"{STACK}_weight_scale": weights(2, 1, 64)},
}


@pytest.mark.parametrize("producer", OTHER_PRODUCERS)
@pytest.mark.parametrize("config", [{}, {"quantization_config": {"quant_method": "modelopt"}}])
def test_codes_are_never_taken_for_plain_weights(producer, config):
    save_folder(Path("in"), {"a.weight": weights(2, 32)} | OTHER_PRODUCERS[producer], config=config)
    assert "use the original model" in refuse_input("in")


def test_a_models_own_integers_and_scales_are_no_codes():
    own = {
        "position_ids": codes(I32, 1, 8),
        "logit_scale": weights(1),
        "attn.bias": codes(U8, 1, 1, 8, 8),
        "attn.scale": weights(1),
        "norm.scale": codes(FP8, 8),
    }
    save_file(own | {"a.weight": weights(2, 32)}, IN)
    run("quantize", IN, "out", "--format", "mxfp4")
    assert own.keys() < load(Path("out")).keys()


@pytest.mark.parametrize("is_stale", [False, True])
def test_an_index_beside_the_usual_file(is_stale):
    folder = save_folder(Path("in"), {"a.weight": weights(2, 32)})
    places = {"a.weight": "old.safetensors" if is_stale else "model.safetensors"}
    if not is_stale:
        save_file({"b.weight": weights(2, 32)}, folder / "mtp.safetensors")
        places["b.weight"] = "mtp.safetensors"
    (folder / INDEX).write_text(json.dumps({"weight_map": places}))
    run("quantize", "in", "out", "--format", "mxfp4")
    assert {t["name"] for t in run_json("info", "out")["tensors"]} == places.keys()


@needs_plain_build
def test_a_long_name_costs_little():
    long = "layers.0." + "o_proj." * 20_000 + "o_proj"
    names = ["layers.0.o_proj", long, f"{long}.x.o_proj"]
    save_folder(Path("in"), {f"{name}.weight": weights(2, 32) for name in names})
    assert peak_megabytes("quantize", "in", "out", "--format=mxfp4", "--skip=*.x.*") < 256


def test_damaged_folders():
    folder = small_model(Path("in"))
    index = read_json(folder / INDEX)
    for name in ("../in/model-00001-of-00003.safetensors", "/dev/zero", "config.json", 3):
        (folder / INDEX).write_text(json.dumps({"weight_map": {"w": name}}))
        assert "no safetensors file directly in its folder" in refuse_input(folder)
    (folder / INDEX).write_text(
        json.dumps({"weight_map": {"w": "model-00001-of-00003.safetensors"}})
    )
    assert "lists w, which model-00001" in refuse_input(folder)

    (folder / INDEX).write_text(json.dumps(index))
    for shard in (2, 3):
        (folder / f"model-0000{shard}-of-00003.safetensors").unlink()
    assert "model-00002-of-00003.safetensors: missing" in refuse_input(folder)
    (folder / INDEX).unlink()
    assert "no single index" in refuse_input(folder)
    (folder / "model-00001-of-00003.safetensors").rename(folder / "pytorch_model.bin")
    assert "pytorch_model.bin: this is a pickle" in refuse_input(folder)
    os.mkfifo(folder / "model.safetensors")
    assert "not a regular file" in refuse_input(folder)


def test_names_stay_text():
    odd = ['a"b\\c', "x[0]+(y)|.*", "\x1b[2Jé\n\u009b\u202e%s", "re:.*"]
    save_folder(
        Path("in"),
        {f"{name}.weight": weights(2, 33) for name in odd},
        {"x0y.weight": weights(2, 32)},
    )
    outputs = [
        run("quantize", "in", "out", "--format", "mxfp4", *flags) for flags in (["--dry-run"], [])
    ]
    outputs += [run("info", "out", "--json"), run("compare", "in", "out")]
    assert "\\x1b[2Jé\\x0a\\xc2\\x9b\\xe2\\x80\\xae%s" in outputs[0].stdout
    assert not any(
        set(result.stdout + result.stderr) & set("\x1b\u009b\u202e") for result in outputs
    )
    assert {f"{name}.weight" for name in odd} < {
        t["name"] for t in run_json("info", "out")["tensors"]
    }

    ignore = read_json(Path("out/config.json"))["quantization_config"]["ignore"]
    patterns = [entry[3:] for entry in ignore if entry.startswith("re:")]
    assert [any(re.match(p, name) for p in patterns) for name in [*odd, "x0y"]] == [True] * 4 + [
        False
    ]


def test_paths_as_people_have_them():
    run("quantize", small_model(Path("in")), "clean", "--format", "nvfp4")
    links = Path("mon modèle [v2]")
    links.mkdir()
    for file in Path("in").iterdir():
        file.chmod(0o444)
        (links / file.name).symlink_to(".." / file)
    links.chmod(0o555)
    Path("real out").mkdir()
    Path("é link").symlink_to("real out")
    run("quantize", f"{links}/", "é link/", "--format", "nvfp4")
    assert snapshot(Path("real out")) == snapshot(Path("clean"))
    assert "missing: no such folder" in refusal(
        "quantize", "in", "missing/out", "--format", "nvfp4"
    )


@needs_plain_build
def test_a_huge_tensor_is_streamed():
    size = 600 << 20
    write_raw(IN, {"w": entry("F32", [2, size // 8], 0, size)})
    os.truncate(IN, IN.stat().st_size + size)
    assert peak_megabytes("quantize", IN, "out", "--format", "nvfp4", "--threads", 64) < 256
    assert peak_megabytes("compare", IN, "out", "--threads", 64) < 256


@needs_plain_build
def test_many_tensors():
    count = 100_000
    write_raw(
        save_folder(Path("in"), {}) / "model.safetensors",
        {
            f"model.layers.{i // 2}.{'gate' if i % 2 else 'up'}_proj.weight": entry(
                "BF16", [1, 16], 32 * i, 32 * i + 32
            )
            for i in range(count)
        },
        bytes(32 * count),
    )
    assert peak_megabytes("quantize", "in", "out", "--format", "nvfp4") < 256 + 2 * count / 1024
    assert run_json("info", "out")["formats"]["nvfp4"]["tensors"] == count


def test_metadata_is_kept():
    save_file({"w": weights(2, 32)}, IN, {"licence": "MIT\0"})
    run("quantize", IN, "out", "--format", "mxfp4")
    assert read_raw(Path("out"))[0]["__metadata__"]["licence"] == "MIT\0"
    assert load(Path("out")).keys() == {"w", "w.mxcvt_scales"}


@pytest.mark.parametrize("shards", [1, 3])
def test_a_folder_of_pickles_gets_the_command_that_converts_it(shards):
    folder = small_model(Path("it's $in"), shards)
    tensors = load(folder)
    for number, file in enumerate(sorted(folder.glob("*.safetensors"))):
        stored = load(file)
        if number == 0:  # tied weights share their storage, which safetensors refuses
            stored["lm_head.weight"] = tensors["lm_head.weight"] = next(iter(stored.values()))
        torch.save(stored, file.with_name(f"pytorch_{file.stem}.bin"))
        file.unlink()
    (folder / INDEX).unlink(missing_ok=True)
    torch.save({}, folder / "args.bin")
    said = run("quantize", folder, "out", "--format=mxfp4", status=1).stderr
    command = re.search("python (-c .*)", said)[1]
    subprocess.run(f"{sys.executable} {command}", shell=True, check=True)
    assert_same_tensors(load(folder), tensors)
    assert "not copied: pytorch_model" in run("quantize", folder, "out", "--format=mxfp4").stdout
