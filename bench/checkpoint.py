"""Times the command on a generated model, beside the disk itself, for docs/performance.md.

With the argument `peer`, it times llm-compressor instead.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import report
import torch
from safetensors.torch import save_file

HIDDEN, INNER, LAYERS_PER_SHARD, SHARDS, ROUNDS = 4096, 14336, 4, 5, 3
SHAPES = {
    "self_attn.q_proj": (HIDDEN, HIDDEN),
    "self_attn.k_proj": (HIDDEN // 4, HIDDEN),
    "self_attn.v_proj": (HIDDEN // 4, HIDDEN),
    "self_attn.o_proj": (HIDDEN, HIDDEN),
    "mlp.gate_proj": (INNER, HIDDEN),
    "mlp.up_proj": (INNER, HIDDEN),
    "mlp.down_proj": (HIDDEN, INNER),
}
PEER = """import sys, llmcompressor
llmcompressor.model_free_ptq("in", "out", sys.argv[1], max_workers=int(sys.argv[2]))"""


class Cost(NamedTuple):
    on_disk: float  # seconds until the output is there
    megabytes: float


def generate() -> int:
    Path("in").mkdir()
    layer = {name: (torch.randn(shape) * 0.02).bfloat16() for name, shape in SHAPES.items()}
    weight_map: dict[str, str] = {}
    for shard in range(SHARDS):
        file = f"model-{shard + 1:05}-of-{SHARDS:05}.safetensors"
        numbers = range(shard * LAYERS_PER_SHARD, (shard + 1) * LAYERS_PER_SHARD)
        tensors = {
            f"model.layers.{i}.{name}.weight": x.roll(i, 0)
            for i in numbers
            for name, x in layer.items()
        }
        save_file(tensors, Path("in", file), {"format": "pt"})
        weight_map |= dict.fromkeys(tensors, file)
    Path("in/model.safetensors.index.json").write_text(
        json.dumps({"metadata": {}, "weight_map": weight_map})
    )
    Path("in/config.json").write_text(json.dumps({"model_type": "llama", "dtype": "bfloat16"}))
    os.sync()
    return sum(file.stat().st_size for file in Path("in").iterdir())


def measure(command: list[str], cached: bool) -> Cost:
    for path in Path("in").iterdir():
        with path.open("rb") as file:
            if not cached:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            while cached and file.read(1 << 20):
                pass
    start = time.perf_counter()
    subprocess.run(["time", "-f", "%M", "-o", "peak", *command], check=True, capture_output=True)
    os.sync()
    cost = Cost(time.perf_counter() - start, int(Path("peak").read_text()) / 1024)
    shutil.rmtree("out", ignore_errors=True)
    os.sync()
    print(command[-3:], cached, cost, flush=True)
    return cost


def quantize(*flags: str) -> list[str]:
    return ["mxcvt", "quantize", "in", "out", "--format", *flags]


def cell(runs: list[Cost]) -> str:
    return f"{statistics.median(run.on_disk for run in runs):.1f}" if runs else ""


def table(costs: dict[str, dict[bool, list[Cost]]]) -> str:
    rows = [
        [
            name,
            cell(runs[False]),
            cell(runs[True]),
            f"{max(c.megabytes for c in runs[True] + runs[False]):.0f}",
        ]
        for name, runs in costs.items()
    ]
    return report.table(
        ["Command", "Input on disk, s", "Input cached, s", "Peak memory, MiB"], rows
    )


def ours(size: int) -> str:
    read = "cat in/* >/dev/null"
    write = f"mkdir out; head -c {size * 9 // 32} /dev/zero >out/zeros"
    commands = {
        "Reading the input": ["sh", "-c", read],
        "That, while writing as much as nvfp4 takes": ["sh", "-c", f"{read} & {write}; wait"],
        "nvfp4": quantize("nvfp4"),
        "nvfp4 on one thread": quantize("nvfp4", "--threads", "1"),
        "mxfp8": quantize("mxfp8"),
    }
    costs: dict[str, dict[bool, list[Cost]]] = defaultdict(lambda: defaultdict(list))
    for cached in (False, True) * ROUNDS:
        for name, command in commands.items():
            if not cached or command[0] == "mxcvt":
                costs[name][cached].append(measure(command, cached))
    return (
        f"{size / 1e9:.1f} GB of bf16 in {SHARDS} shards, on {report.machine()}.\n\n{table(costs)}"
    )


def peer() -> str:
    python, cores = os.environ["BENCH_PEER_PYTHON"], str(len(os.sched_getaffinity(0)))
    costs = {
        format: {
            False: [],
            True: [measure([python, "-c", PEER, f"{format.upper()}A16", cores], True)],
        }
        for format in ("nvfp4", "mxfp8")
    }
    version = report.peer_version("llmcompressor")
    return f"llm-compressor {version}, on {report.machine()}.\n\n{table(costs)}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=os.environ["BENCH_BUILD"]) as scratch:
        os.chdir(scratch)
        size = generate()
        if sys.argv[1:] == ["peer"]:
            report.publish("performance.md", "checkpoint-peer", peer())
        else:
            report.publish("performance.md", "checkpoint", ours(size))
