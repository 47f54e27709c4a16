"""How each command's time and memory grow with the number of tensors, for docs/performance.md."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import gguf
import numpy as np
import report
from safetensors.numpy import save_file

ROUNDS, LAYERS, EXPERTS, SHARDS = 3, 50, 64, 100
WEIGHT = np.random.default_rng(0).normal(0, 0.02, (16, 64)).astype(np.float16)
ATTENTION = [f"self_attn.{letter}_proj" for letter in "qkvo"]
MLP = ["gate_proj", "up_proj", "down_proj"]
# How many times each of the layers, the experts and the shards there are.
GROWTHS = {"layers": (10, 1, 1), "experts": (1, 10, 1), "layers and shards": (10, 1, 10)}
NVFP4 = "quantize in out --format nvfp4"
COMMANDS = [
    NVFP4,
    f"{NVFP4} --set *.self_attn.*=fp8_channel --skip *.layers.1.*",
    f"{NVFP4} --calibration stats --activations static",
    *(f"{NVFP4} --layout {layout}" for layout in ("modelopt", "mlx", "comfyui", "mxcvt")),
    "quantize in out --format fp8_tensor --layout fp8",
    "quantize in.gguf out --format nvfp4",
    "quantize in out --like small",
    "repack small out --layout modelopt",
    "dequantize small out",
    "compare in small",
]


def save_gguf(names: Iterable[str]) -> None:
    writer = gguf.GGUFWriter(Path("in.gguf"), "llama")
    for name in names:
        writer.add_tensor(name, WEIGHT)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def generate(layers: int, experts: int, shards: int) -> None:
    modules = ATTENTION + [f"mlp.experts.{e}.{leaf}" for e in range(experts) for leaf in MLP]
    names = [f"model.layers.{i}.{module}.weight" for i in range(layers) for module in modules]
    files = [f"model-{i + 1:05}-of-{shards:05}.safetensors" for i in range(shards)]
    Path("in").mkdir()
    weight_map: dict[str, str] = {}
    for file, some in zip(files, np.array_split(names, shards), strict=True):
        save_file(dict.fromkeys(some.tolist(), WEIGHT), Path("in", file))
        weight_map |= dict.fromkeys(some.tolist(), file)
    Path("in/model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    Path("in/config.json").write_text('{"model_type": "qwen3_moe", "dtype": "float16"}')

    inputs = {"mean_squares": np.ones(64, np.float32), "amax": np.ones((), np.float32)}
    record = {"version": 1, "weights": {name: {"input": name} for name in names}}
    arrays = {f"{name}.{kind}": array for name in names for kind, array in inputs.items()}
    save_file(arrays, "stats", {"mxcvt_statistics": json.dumps(record)})
    save_gguf(f"blk.{i}.ffn_up.weight" for i in range(len(names)))
    measure("quantize in small --format nvfp4")


def measure(command: str) -> tuple[float, float]:
    """Seconds of CPU time, and MiB."""
    time = ["time", "-f", "%U %S %M", "-o", "cost"]
    subprocess.run(
        [*time, "mxcvt", *command.split(), "--threads=1"], check=True, capture_output=True
    )
    user, system, kibibytes = map(float, Path("cost").read_text().split())
    shutil.rmtree("out", ignore_errors=True)
    Path("out").unlink(missing_ok=True)
    return user + system, kibibytes / 1024


def row(command: str, folders: list[Path]) -> list[str]:
    rounds = []
    for _ in range(ROUNDS):
        costs = []
        for folder in folders:
            os.chdir(folder)
            costs.append(measure(command))
        rounds.append(costs)
    found = np.array(rounds)
    seconds, megabytes = np.median(found[:, 0], 0)
    ratios = np.median(found[:, 1:] / found[:, :1], 0)
    cells = [f"`{command}`", f"{seconds:.2f} / {megabytes:.0f}"]
    cells += [f"{time:.1f} / {memory:.1f}" for time, memory in ratios]
    print(*cells, file=sys.stderr, flush=True)
    return cells


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=os.environ["BENCH_BUILD"]) as scratch:
        folders = []
        for layers, experts, shards in [(1, 1, 1), *GROWTHS.values()]:
            folders.append(Path(tempfile.mkdtemp(dir=scratch)))
            os.chdir(folders[-1])
            generate(layers * LAYERS, experts * EXPERTS, shards * SHARDS)
        header = ["Command", "Seconds / MiB", *(f"10 x the {what}" for what in GROWTHS)]
        table = report.table(header, [row(command, folders) for command in COMMANDS])
    report.publish("performance.md", "tensors", f"{table}\n\nOn {report.machine()}.")
