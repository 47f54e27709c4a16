"""Runs the command, and reads and writes checkpoints without its help."""

import json
import os
import struct
import subprocess
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from samples import weights

# Another build's, such as one with sanitizers, or else the installed package's.
COMMAND = os.environ.get("MXCVT_COMMAND") or str(Path(sys.executable).with_name("mxcvt"))
SANITIZED = "MXCVT_COMMAND" in os.environ
INDEX = "model.safetensors.index.json"


def launch(arguments, program=(COMMAND,), **options):
    return subprocess.run(
        [*program, *map(str, arguments)],
        capture_output=True,
        text=True,
        errors="replace",
        timeout=300,
        **options,
    )


def run(*arguments, status=0, **options):
    result = launch(arguments, **options)
    assert result.returncode == status, result.stderr
    return result


def refusal(*arguments, status=1, **options):
    """The last line of a failure's output."""
    return run(*arguments, status=status, **options).stderr.splitlines()[-1]


def peak_megabytes(*arguments):
    """Through GNU time, since a child of this process would start with its peak."""
    result = subprocess.run(
        ["time", "-f", "%M", COMMAND, *map(str, arguments)], capture_output=True, check=True
    )
    return int(result.stderr.split()[-1]) / 1024


def run_json(*arguments):
    return json.loads(run(*arguments, "--json").stdout)


def save_folder(folder, *shards, config=None):
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps({"model_type": "llama"} | (config or {})))
    if len(shards) == 1:
        save_file(shards[0], folder / "model.safetensors")
        return folder
    weight_map = {}
    for number, tensors in enumerate(shards, 1):
        name = f"model-{number:05}-of-{len(shards):05}.safetensors"
        save_file(tensors, folder / name)
        weight_map |= dict.fromkeys(tensors, name)
    (folder / INDEX).write_text(
        json.dumps({"metadata": {"total_size": 0}, "weight_map": weight_map})
    )
    return folder


def small_model(folder, shards=3, rows=64):
    layers = [
        {f"model.layers.{i}.mlp.down_proj.weight": weights(rows, 256, seed=i)}
        for i in range(shards)
    ]
    save_folder(folder, *layers)
    (folder / "tokenizer.json").write_text("{}")
    return folder


def load(path):
    files = sorted(path.glob("*.safetensors")) if path.is_dir() else [path]
    return {name: tensor for file in files for name, tensor in load_file(file).items()}


def read_json(path):
    return json.loads(path.read_text())


def write_raw(path, header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)
    return path


def entry(dtype, shape, begin, end):
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


def read_raw(path):
    content = path.read_bytes()
    end = 8 + struct.unpack_from("<Q", content)[0]
    return json.loads(content[8:end]), content[end:]


def snapshot(folder):
    return {
        str(path.relative_to(folder)): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }


def assert_same_tensors(actual, expected):
    assert actual.keys() == expected.keys()
    for name, tensor in expected.items():
        assert (name, actual[name].dtype) == (name, tensor.dtype)
        assert torch.equal(actual[name], tensor), name
