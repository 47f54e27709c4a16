"""Measures the library, and rewrites the tables and the chart of docs/performance.md.

Run it as `scripts/bench speed [SECTION...]`. The sections are this file's `SECTIONS`.
"""

import ctypes
import json
import os
import statistics
import subprocess
import sys
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import report
import torch
from operations import KI, MI, PLAIN, Conversion, sample, speedup, timings

import mxcvt

DIRECTIONS = ("encode", "decode")
ROUNDS = 15


def keep_freed_memory() -> None:
    """Spares the peers that allocate their results a page fault for every page."""
    trim_threshold, mmap_max = -1, -4
    for setting, value in ((trim_threshold, -1), (mmap_max, 0)):
        ctypes.CDLL(None).mallopt(setting, value)


def rate(count: int, seconds: list[float]) -> float:
    return count / statistics.median(seconds) * 1e-9


def judged(ratio: float, goal: float, met: bool = False) -> str:
    return f"{ratio:.2f}" if ratio >= goal or met else f"**{ratio:.2f}** (goal {goal:g})"


def machine_cases() -> Iterator[tuple[str, str, dict[str, Any], tuple[float, ...]]]:
    """A format, a wide type, options, and the goals against memcpy for each direction."""
    for wide in ("bf16", "f32", "f16"):
        for format in (PLAIN, "mxfp8", "mxfp4", "mxfp6", "mxint8"):
            first_rank = wide != "f16" and format not in ("mxfp6", "mxint8")
            yield format, wide, {}, (1 if first_rank else 0.7, 1)
        for format in ("nvfp4", "fp8_tensor", "fp8_channel", "fp8_block"):
            yield format, wide, {}, (0.4, 1)
    for format in (PLAIN, "mxfp8", "mxfp4"):
        yield format, "bf16", {"rounding": "stochastic"}, (0.3,)
    for format in ("mxfp8", "mxfp4") if "avx2" in mxcvt.supported_isas() else ():
        yield format, "bf16", {"isa": "avx2"}, (0.5, 0.8)


def against_the_machine() -> str:
    rows = []
    for format, wide, options, goals in machine_cases():
        c = Conversion(sample(64 * MI, wide), format)
        row = [", ".join([format, *options.values()]), wide]
        for direction, goal in zip(DIRECTIONS, goals, strict=False):
            ours, copy, limit = timings(
                [c.run(direction, **options), c.memcpy(), c.limit(direction)], ROUNDS
            )
            row += [
                f"{rate(c.count, ours):.1f}",
                judged(speedup(ours, copy), goal),
                f"{speedup(ours, limit):.0%}",
            ]
            c.run("encode")  # the byte-moving loop overwrote the codes
        rows.append(row + [""] * (8 - len(row)))
    return report.table(
        [
            "Format",
            "Wide",
            "Encode, G/s",
            "x memcpy",
            "Of limit",
            "Decode, G/s",
            "x memcpy",
            "Of limit",
        ],
        rows,
    )


PEER_CASES = [
    ("encode", "mxfp8", "bf16", 4),
    ("encode", "mxfp6", "bf16", 10),
    ("encode", "mxfp4", "bf16", 10),
    ("encode", "mxfp4", "f32", 10),
    ("encode", "nvfp4", "bf16", 10),
    ("encode", PLAIN, "bf16", 2),
    ("encode", PLAIN, "f32", 2),
    ("search", "mxfp4", "bf16", 1),
    ("search", "nvfp4", "bf16", 1),
    ("decode", "mxfp8", "bf16", 2),
    ("decode", "mxfp6", "bf16", 2),
    ("decode", "mxfp4", "bf16", 2),
    ("decode", "mxfp4", "f32", 2),
    ("decode", "nvfp4", "bf16", 2),
    ("decode", PLAIN, "bf16", 1),
    ("decode", PLAIN, "f32", 1),
]


class Race(NamedTuple):
    ours: float
    limit: float
    peer: float
    peer_name: str
    ratio: float
    share_of_limit: float


def race(operation: str, format: str, wide: str, count: int) -> Race:
    from peers import peers  # slow to import

    direction = "decode" if operation == "decode" else "encode"
    c = Conversion(sample(count, wide), format)
    others = peers(c, direction)
    trials = dict(zip(others, timings(list(others.values()), 1 if count > MI else 5), strict=True))
    fastest = min(trials, key=lambda name: min(trials[name]))
    run = c.run(direction, rule="search" if operation == "search" else "default")
    ours, limit, peer = timings([run, c.limit(direction), others[fastest]], 9)
    return Race(
        rate(count, ours),
        rate(count, limit),
        rate(count, peer),
        fastest,
        speedup(ours, peer),
        speedup(ours, limit),
    )


def draw(labels: list[str], races: dict[str, list[Race]]) -> None:
    figure = plt.figure(figsize=(10, 6), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True, gridspec_kw={"wspace": 0.1})
    for panel, (title, results) in zip(panels, races.items(), strict=True):
        places = torch.arange(len(labels))
        panel.barh(places - 0.2, [r.ours for r in results], 0.4, color=report.BLUE, label="mxcvt")
        panel.barh(
            places + 0.2, [r.peer for r in results], 0.4, color=report.ORANGE, label="fastest peer"
        )
        panel.plot(
            [r.limit for r in results],
            places - 0.2,
            "|",
            color="black",
            markersize=9,
            label="only moving the bytes",
        )
        for place, r in enumerate(results):
            panel.text(r.peer, place + 0.22, f" {r.peer_name}", va="center", fontsize=7)
            margin = panel.get_yaxis_transform()
            panel.text(
                1.13,
                place,
                f"{r.ratio:.{1 if r.ratio > 2 else 2}f}x",
                transform=margin,
                ha="right",
                va="center",
                weight="bold",
            )
        panel.set(title=title, xlabel="G elements/s on one thread")
    panels[0].set_yticks(range(len(labels)), labels)
    panels[0].invert_yaxis()
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
    )
    report.save_chart(figure, "speed.png")


def against_peers() -> str:
    from peers import ggml_version

    sizes = {"64 Ki elements, in the cache": 64 * KI, "64 Mi elements, in memory": 64 * MI}
    races = {
        title: [race(*case[:3], count) for case in PEER_CASES] for title, count in sizes.items()
    }
    labels, rows = [], []
    for (operation, format, wide, goal), *results in zip(PEER_CASES, *races.values(), strict=True):
        label = f"{format} to {wide}" if operation == "decode" else f"{wide} to {format}"
        labels.append(label + (", search" if operation == "search" else ""))
        rows.append([labels[-1]])
        for r in results:
            rows[-1] += [
                f"{r.ours:.1f} / {r.limit:.1f}",
                f"{r.peer_name} {r.peer:.2f}",
                judged(r.ratio, goal, r.share_of_limit >= 0.85),
            ]
    draw(labels, races)
    header = [
        "Operation",
        *(
            f"{size}: {what}"
            for size in ("64 Ki", "64 Mi")
            for what in ("mxcvt / limit", "peer", "ratio")
        ),
    ]
    packages = report.versions("torch", "torchao", "numkong", "ml_dtypes")
    return f"{report.table(header, rows)}\n\nPeers: {packages}, {ggml_version()}."


def cliffs() -> str:
    def data(shape: Callable[[torch.Tensor], torch.Tensor]) -> Callable[[str], Conversion]:
        return lambda format: Conversion(sample(64 * MI, "bf16", shape), format)

    plain = sample(64 * MI, "bf16")
    formats = ("mxfp8", "mxfp4", "nvfp4", PLAIN, "fp8_channel")
    cases: dict[str, Callable[[str], Conversion]] = {
        "half of the values zero": data(lambda x: x.relu()),
        "half of the blocks zero": data(lambda x: (x.view(-1, 32) * (x[::32, None] > 0)).flatten()),
        "all zero": data(torch.zeros_like),
        "heavy tails": data(lambda x: x / x.roll(1).abs().clamp(min=1e-6)),
        "large values, few subnormal": data(lambda x: x * 50),
        "unaligned buffers": lambda format: Conversion(plain, format, offset=2),
        "rows of 96": lambda format: Conversion(plain, format, cols=96),
        "rows of 4100": lambda format: Conversion(plain, format, cols=4100),
        "cuBLAS layout": lambda format: Conversion(plain, format + ",scale_layout=cublas"),
        "CDNA4 layout": lambda format: Conversion(plain, format + ",scale_layout=cdna4"),
        "640 Mi elements": lambda format: Conversion(sample(640 * MI, "bf16"), format),
    }
    bases = {format: Conversion(plain, format) for format in formats}
    rows = []
    for name, make in cases.items():
        rows.append([name])
        for format, base in bases.items():
            if "layout" in name and format in (PLAIN, "fp8_channel"):
                rows[-1].append("")
                continue
            c = make(format)
            costs = [
                speedup(*timings([base.run(d), c.run(d)], 9)) * base.count / c.count
                for d in DIRECTIONS
            ]
            rows[-1].append(
                " / ".join(f"**{cost:.2f}**" if cost > 1.5 else f"{cost:.2f}" for cost in costs)
            )
    return report.table(["Case", *formats], rows)


def threads() -> str:
    sizes = (1, 2, 4, 8, 16, 64)
    rows = []
    for format in ("mxfp4", "nvfp4", PLAIN):
        conversions = [Conversion(sample(size * MI, "bf16"), format) for size in sizes]
        gains = [
            [speedup(*timings([c.run(d, threads=2), c.run(d)], ROUNDS)) for d in DIRECTIONS]
            for c in conversions
        ]
        rows.append([format, *(f"{encode:.2f} / {decode:.2f}" for encode, decode in gains)])
    return report.table(["Format", *(f"{size} Mi" for size in sizes)], rows)


def small_calls() -> str:
    def in_c(name: str) -> str:
        flags = [
            f"filter=^{name}/nearest/{mxcvt.default_isa()}/32$",
            "format=json",
            "repetitions=9",
            "min_time=0.05",
        ]
        output = subprocess.check_output(
            [os.environ["BENCH_BUILD"] + "/kernels", *(f"--benchmark_{flag}" for flag in flags)]
        )
        return next(
            f"{b['real_time']:.0f} ns"
            for b in json.loads(output)["benchmarks"]
            if b["name"].endswith("median")
        )

    def in_python(call: Callable[[], object]) -> str:
        return f"{statistics.median(timeit.repeat(call, number=1000, repeat=15)) * 1000:.1f} µs"

    rows = [
        ["C", *map(in_c, ["quantize/bf16/mxfp4", "dequantize/mxfp4/bf16", "convert/bf16/e4m3"])]
    ]
    for name, x in (("Python, torch", torch.ones(32)), ("Python, NumPy", torch.ones(32).numpy())):
        calls = [
            partial(mxcvt.quantize, x, "mxfp4"),
            partial(mxcvt.dequantize, mxcvt.quantize(x, "mxfp4")),
            partial(mxcvt.convert, x, PLAIN),
        ]
        rows.append([name, *map(in_python, calls)])
    return report.table(["From", "Quantize to mxfp4", "Dequantize", "Cast to E4M3"], rows)


SECTIONS = {
    "machine": against_the_machine,
    "peers": against_peers,
    "cliffs": cliffs,
    "threads": threads,
    "calls": small_calls,
}

if __name__ == "__main__":
    torch.set_num_threads(1)
    keep_freed_memory()
    report.publish(
        "performance.md", "hardware", f"{report.machine()}; the {mxcvt.default_isa()} tier."
    )
    for section in sys.argv[1:] or SECTIONS:
        report.publish("performance.md", section, SECTIONS[section]())
