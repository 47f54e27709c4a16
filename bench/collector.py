"""Measures the time and the memory that mxcvt calibrate takes, for docs/calibration.md.

usage: collector.py [writing | bound | experts]...
"""

import collections
import json
import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import psutil
import report
import torch
import transformers
from calibration import divergence
from divergence import TEXT, Judge
from pretrained import SMOL, download
from processes import Run, timed
from safetensors.torch import load_file, save_file

LAST_RELEASE = Path(os.environ["BENCH_WORK"], "last-package")
SEEDS, PAIRS = 6, 3
FORMATS = "nvfp4", "mxfp4"


def megabytes(size: float) -> str:
    return f"{size / 1e6:.0f}"


def size_of(path: str) -> int:
    files = Path(path).glob("*.safetensors") if Path(path).is_dir() else [Path(path)]
    return sum(file.stat().st_size for file in files)


def cells(runs: list[Run]) -> list[str]:
    seconds = statistics.median(run.seconds for run in runs)
    return [f"{seconds:.0f}", megabytes(max(run.peak for run in runs))]


def ratio(first: list[Run], second: list[Run]) -> str:
    ratios = [b.seconds / a.seconds for a, b in zip(first, second, strict=True)]
    return f"{statistics.median(ratios):.2f}"


def publish(section: str, header: list[str], rows: list[list[str]]) -> None:
    where = f"On {report.machine()}, with {report.versions('torch', 'transformers')}."
    report.publish("calibration.md", section, f"{report.table(header, rows)}\n\n{where}")


def writing() -> None:
    """The default run on SmolLM2, beside the last release's."""
    if not LAST_RELEASE.exists():
        sys.exit("the last release was not built")
    folder, judge = download(SMOL), Judge(SMOL)
    [release] = (path.stem.partition("-")[2] for path in LAST_RELEASE.glob("mxcvt-*.dist-info"))
    paths = {f"Release {release}": LAST_RELEASE, "This code": ""}
    runs: dict[str, list[Run]] = {label: [] for label in paths}
    kls: dict[tuple[str, str], list[float]] = collections.defaultdict(list)
    for seed in range(SEEDS):
        for label, path in paths.items():
            tool = "env", f"PYTHONPATH={path}", sys.executable, "-m", "mxcvt.calibrate"
            runs[label].append(timed(*tool, folder, "stats", f"--seed={seed}", "--force"))
            for format in FORMATS:
                flags = f"--format={format}", "--calibration=stats"
                timed("mxcvt", "quantize", folder, "out", *flags)
                kls[label, format].append(divergence(judge, "out"))
            print(label, runs[label][-1], [kls[label, each][-1] for each in FORMATS], flush=True)

    def mean(values: list[float]) -> str:
        return f"{statistics.mean(values):.4f} +- {statistics.stdev(values) / SEEDS**0.5:.4f}"

    old = next(iter(runs.values()))
    rows = [
        [label, *cells(own), ratio(old, own), *(mean(kls[label, each]) for each in FORMATS)]
        for label, own in runs.items()
    ]
    header = ["Collector", "Seconds", "Peak memory, MB", "Time ratio"]
    publish("writing", [*header, *(f"KL in {format}" for format in FORMATS)], rows)


def bound() -> None:
    """Pythia in memory, and in half of the memory that its weights take."""
    folder = download("EleutherAI/pythia-1.4b")
    flags = {"In memory": [], "`--memory 1500MB`": ["--memory=1500MB"]}
    runs: dict[str, list[Run]] = {label: [] for label in flags}
    for _ in range(PAIRS):
        for number, label in enumerate(flags):
            words = folder, f"{number}.stats", "--text=text", *flags[label]
            runs[label].append(timed("mxcvt", "calibrate", *words))
            print(label, runs[label][-1], flush=True)
    first, rows = load_file("0.stats"), []
    for number, label in enumerate(flags):
        found = load_file(f"{number}.stats")
        differing = sum(int((found[name] != x).sum()) for name, x in first.items())
        rows.append([label, *cells(runs[label]), ratio(runs["In memory"], runs[label])])
        rows[-1] += [megabytes(size_of(f"{number}.stats")), str(differing)]
    header = ["Run", "Seconds", "Peak memory, MB", "Time ratio", "STATS, MB", "Values that differ"]
    publish("bound", header, rows)


def generate(folder: Path, blocks: int) -> None:
    """A Qwen3 MoE of random weights, with 0.83 GB in each block, and SmolLM2's tokenizer."""
    hidden, inner, experts = 2048, 1024, 64
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOL)
    config = transformers.AutoConfig.for_model(
        "qwen3_moe",
        architectures=["Qwen3MoeForCausalLM"],
        dtype="bfloat16",
        vocab_size=len(tokenizer),
        num_hidden_layers=blocks,
        hidden_size=hidden,
        moe_intermediate_size=inner,
        num_experts=experts,
    )
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config)  # type: ignore[no-untyped-call]
    shards: dict[str, dict[str, torch.Size]] = {}
    for name, weight in model.state_dict().items():
        block = name.split(".")[2] if ".layers." in name else "rest"
        shapes = shards.setdefault(f"model-{block}.safetensors", {})
        stem, _, leaf = name.rpartition(".")
        if weight.ndim < 3:
            shapes[name] = weight.shape
            continue
        parts = leaf.removesuffix("_proj").split("_")  # as published, each expert is by itself
        shape = torch.Size([weight.shape[1] // len(parts), weight.shape[2]])
        shapes |= {f"{stem}.{i}.{p}_proj.weight": shape for i in range(experts) for p in parts}

    torch.manual_seed(0)
    noise = (torch.randn(1 << 27) / 50).bfloat16()

    def values(shape: torch.Size) -> torch.Tensor:
        if len(shape) == 1:
            return torch.ones(shape, dtype=torch.bfloat16)
        start = int(torch.randint(len(noise) - shape.numel(), ()))
        return noise[start : start + shape.numel()].view(shape).clone()

    tokenizer.save_pretrained(folder)
    config.save_pretrained(folder)
    for file, shapes in shards.items():
        save_file({name: values(shape) for name, shape in shapes.items()}, folder / file)
    files = {name: file for file, shapes in shards.items() for name in shapes}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))


def experts() -> None:
    """The large model gets no --memory, and the small one is kept from running in memory."""
    large = int(psutil.virtual_memory().total * 1.1 / 0.83e9) + 1
    rows = []
    for blocks, flags in ((6, ["--memory=4500MB"]), (large, [])):
        generate(Path("moe"), blocks)
        reading = "--text=text", "--tokens=1024", *flags
        runs = [
            timed("mxcvt", "calibrate", "moe", "stats", *reading),
            timed("mxcvt", "quantize", "moe", "out", "--format=nvfp4", "--calibration=stats"),
            timed("mxcvt", "evaluate", "moe", "out", *reading),
        ]
        print(*(run.output for run in runs), flush=True)
        each = (f"{run.seconds:.0f} s, {megabytes(run.peak)} MB" for run in runs)
        rows.append([str(blocks), f"{size_of('moe') / 1e9:.1f} GB", *each])
        shutil.rmtree("moe")
        shutil.rmtree("out")
    publish("experts", ["Blocks", "Weights", "`calibrate`", "`quantize`", "`evaluate`"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (writing, bound, experts)}
    with tempfile.TemporaryDirectory(dir=os.environ["BENCH_BUILD"]) as scratch:
        os.chdir(scratch)
        Path("text").write_text(TEXT)
        for name in sys.argv[1:] or parts:
            parts[name]()
