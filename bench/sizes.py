"""Measures --size and --bits beside a fixed rule and beside llama-quantize, for docs/choosing.md.

usage: sizes.py [gguf] [bits] [time]
"""

import json
import os
import re
import shutil
import statistics
import sys
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import report
from divergence import TEXT, with_own_text
from pretrained import SMOL, download
from processes import Run, timed

from mxcvt._language.architecture import Architecture

WORK = Path(os.environ["BENCH_WORK"])
LLAMA = WORK / "llama.cpp"
MODELS = {
    "SmolLM2-135M": SMOL,
    "Pythia-160M": "EleutherAI/pythia-160m",
    "Granite-1B-A400M": "ibm-granite/granite-3.1-1b-a400m-instruct",
}
BITS = 4.5, 5, 5.5, 6, 6.5, 7, 7.5, 8
THEIR_TYPES = "Q4_0", "IQ4_XS", "Q4_K_M", "Q5_K_M"
CHUNKS, ROUNDS = 8, 7


def output_of(*words: object) -> str:
    return timed(*words).output


def prepare(name: str) -> tuple[str, str]:
    """The model's folder, and the option for its statistics, which later runs keep."""
    folder, stats = download(name), Path(name).name
    if not Path(f"{stats}.stats").exists():
        output_of("mxcvt", "calibrate", folder, f"{stats}.stats")
    return folder, f"--calibration={stats}.stats"


def quantize(source: str, out: str, *options: str) -> int:
    """Returns the size."""
    words = "mxcvt", "quantize", source, out, "--format=nvfp4", "--json", "--force", *options
    return int(json.loads(output_of(*words))["bytes"])


# ---- GGUF ----


class Point(NamedTuple):
    tool: str
    setting: str
    is_calibrated: bool
    size: int
    kl: float
    kl_error: float


def perplexity(file: str, *options: str) -> str:
    scoring = "-f", "text", "--chunks", CHUNKS, "--kl-divergence-base", "logits"
    return output_of(LLAMA / "bin/llama-perplexity", "-m", file, *scoring, *options)


def score_gguf(tool: str, setting: str, is_calibrated: bool) -> Point:
    found = re.search(r"Mean +KLD: +(\S+) \S+ +(\S+)", perplexity("out.gguf", "--kl-divergence"))
    assert found
    size = Path("out.gguf").stat().st_size
    point = Point(tool, setting, is_calibrated, size, float(found[1]), float(found[2]))
    print(point, flush=True)
    return point


def measure_gguf() -> list[Point]:
    folder, calibration = prepare(SMOL)
    converter = LLAMA / "source/vendor/llama.cpp/convert_hf_to_gguf.py"
    output_of(sys.executable, converter, folder, "--outtype=bf16", "--outfile=bf16.gguf")
    perplexity("bf16.gguf")
    # The importance matrix is of the very text that mxcvt calibrate reads.
    tokenizer, (_, passages) = Architecture(folder).load_tokenizer(), with_own_text(folder)
    Path("seen").write_text("\n".join(map(tokenizer.decode, passages)))
    output_of(LLAMA / "bin/llama-imatrix", "-m", "bf16.gguf", "-f", "seen", "-o", "imatrix.gguf")

    points = []
    for kind, has_matrix in [
        *((kind, True) for kind in THEIR_TYPES),
        ("Q4_0", False),
        ("Q4_K_M", False),
    ]:
        options = ["--imatrix", "imatrix.gguf"] * has_matrix
        output_of(LLAMA / "bin/llama-quantize", *options, "bf16.gguf", "out.gguf", kind)
        points.append(score_gguf("llama-quantize", kind, has_matrix))
    sizes = {p.setting: p.size for p in points if p.is_calibrated and "_K_" in p.setting}
    fits = {"nvfp4": [], "--size 98MB": ["--size=98MB"]}
    fits |= {f"--size of {kind}": [f"--size={size}"] for kind, size in sizes.items()}
    for is_calibrated in (True, False):
        for setting, options in fits.items():
            quantize("bf16.gguf", "out.gguf", *options, *[calibration] * is_calibrated)
            points.append(score_gguf("mxcvt", setting, is_calibrated))
    return points


def draw(points: list[Point]) -> None:
    figure, axes = plt.subplots(figsize=(8, 4.5), layout="constrained")
    for tool, color, line, data in (
        ("mxcvt", report.BLUE, "-", "statistics"),
        ("llama-quantize", report.ORANGE, "none", "an importance matrix"),
    ):
        for is_calibrated in (True, False):
            some = [p for p in points if (p.tool, p.is_calibrated) == (tool, is_calibrated)]
            axes.plot(
                [p.size / 1e6 for p in some],
                [p.kl for p in some],
                marker="o",
                color=color,
                linestyle=line,
                linewidth=1.5 if is_calibrated else 0.6,
                fillstyle="full" if is_calibrated else "none",
                label=f"{tool}, with {data if is_calibrated else 'no data'}",
            )
            for p in some if tool != "mxcvt" else ():
                axes.annotate(p.setting, (p.size / 1e6, p.kl), (6, 2), textcoords="offset points")
    ticks = [0.02, 0.03, 0.05, 0.1, 0.2]
    axes.set(title="SmolLM2-135M-Instruct in llama.cpp", xlabel="size, MB", yscale="log")
    axes.set(ylabel="KL divergence from the original; lower is better")
    axes.set_yticks(ticks, map(str, ticks))
    axes.minorticks_off()
    axes.margins(x=0.08)
    axes.legend(frameon=False)
    report.save_chart(figure, "sizes.png")


def compare_gguf() -> None:
    points = sorted(measure_gguf(), key=lambda point: point.size)
    rows = [
        [
            p.tool,
            f"`{p.setting}`",
            "yes" if p.is_calibrated else "no",
            f"{p.size / 1e6:.2f}",
            f"{p.kl:.4f} ± {p.kl_error:.4f}",
        ]
        for p in sorted(points, key=lambda point: not point.is_calibrated)
    ]
    header = ["Tool", "Setting", "Calibrated", "MB", "KL"]
    report.publish("choosing.md", "gguf", report.table(header, rows))
    draw(points)


# ---- Safetensors ----


def measure_bits(name: str) -> dict[str, Any]:
    """What mxcvt evaluate finds, by the label of each recipe."""
    folder, calibration = prepare(name)
    Path("models").mkdir()
    labels = []

    def add(label: str, *options: str) -> int:
        labels.append(label)
        return quantize(folder, f"models/{len(labels)}", *options)

    for bits in BITS:
        add(f"`--bits {bits}`", f"--bits={bits}", calibration)
    for prefix, options in (("", [calibration]), ("Uncalibrated: ", [])):
        size = add(f"{prefix}attention in FP8", "--set=*.*att*n.*=fp8_channel", *options)
        add(f"{prefix}`--size` of that", f"--size={size}", *options)
    folders = [f"models/{number + 1}" for number in range(len(labels))]
    lines = output_of("mxcvt", "evaluate", folder, *folders, "--text=text", "--json")
    print(lines, flush=True)
    shutil.rmtree("models")
    return dict(zip(labels, map(json.loads, lines.splitlines()), strict=True))


def compare_bits() -> None:
    shutil.rmtree("models", ignore_errors=True)
    results = [measure_bits(name) for name in MODELS.values()]
    rows = [
        [
            label[0].upper() + label[1:],
            *(f"{r[label]['kl']:.4f} ± {r[label]['kl_error']:.4f}" for r in results),
        ]
        for label in results[0]
    ]
    report.publish("choosing.md", "bits", report.table(["Recipe", *MODELS], rows))


def compare_times() -> None:
    def cost(folder: str, *options: str) -> Run:
        shutil.rmtree("out", ignore_errors=True)
        return timed("mxcvt", "quantize", folder, "out", "--format=nvfp4", *options)

    rows = []
    for label, name in MODELS.items():
        folder, calibration = prepare(name)
        rows.append([label])
        for options in ([calibration], []):
            pairs = [
                (cost(folder, *options), cost(folder, *options, "--bits=5.5"))
                for _ in range(ROUNDS)
            ]
            ratio = statistics.median(fitted.seconds / plain.seconds for plain, fitted in pairs)
            rows[-1] += [f"{ratio:.2f}", f"{max(fitted.peak for _, fitted in pairs) / 2**20:.0f}"]
    header = [
        "Model",
        "Calibrated: time",
        "Peak memory, MiB",
        "Uncalibrated: time",
        "Peak memory, MiB",
    ]
    report.publish("choosing.md", "time", f"{report.table(header, rows)}\n\nOn {report.machine()}.")


if __name__ == "__main__":
    parts = {"gguf": compare_gguf, "bits": compare_bits, "time": compare_times}
    (WORK / "sizes").mkdir(exist_ok=True)
    os.chdir(WORK / "sizes")
    Path("text").write_text(TEXT)
    for part in sys.argv[1:] or parts:
        parts[part]()
