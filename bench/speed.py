"""Measures the library, and rewrites the tables and the chart of docs/performance.md.

Run it as `scripts/bench [speed SECTION...]`. The sections are this file's `SECTIONS`.
"""

import ctypes
import json
import os
import statistics
import subprocess
import sys
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import cases
import matplotlib.pyplot as plt
import regressions
import report
import torch
from cases import DIRECTIONS
from operations import KI, MI, PLAIN, REPEATS, Conversion, sample, speedup, timings

import mxcvt

ROUNDS = 15


def keep_freed_memory() -> None:
    """Spares the peers that allocate their results a page fault for every page."""
    trim_threshold, mmap_max = -1, -4
    for setting, value in ((trim_threshold, -1), (mmap_max, 0)):
        ctypes.CDLL(None).mallopt(setting, value)


def rate(count: int, seconds: list[float]) -> float:
    return count / statistics.median(seconds) * 1e-9


def in_the_cache(format: str, wide: str, options: dict[str, Any]) -> str:
    c = Conversion(sample(64 * KI, wide), format)
    (seconds,) = timings([c.repeatedly("encode", **options)], 5 * ROUNDS)
    return f"{rate(c.count * REPEATS, seconds):.1f}"


def against_the_machine() -> str:
    rows = []
    for format, wide, options in cases.machine_cases():
        c = Conversion(sample(64 * MI, wide), format)
        row = [", ".join([format, *options.values()]), wide]
        for direction in DIRECTIONS:
            if direction not in cases.directions(wide, options):
                row += ["", ""]
                continue
            c.run("encode")()  # the limit's loop has overwritten the codes
            ours, limit = timings([c.run(direction, **options), c.limit(direction)], 2 * ROUNDS)
            row += [f"{rate(c.count, ours):.1f}", f"{speedup(ours, limit):.0%}"]
        rows.append([*row, in_the_cache(format, wide, options)])
    header = ["Format", "Wide", "Encode, G/s", "Of limit", "Decode, G/s", "Of limit"]
    return report.table([*header, "Encode in the cache, G/s"], rows)


PEER_CASES = [
    *(
        ("encode", format, "bf16")
        for format in ("mxfp4", "mxfp6", "mxfp8", "nvfp4", "fp8_channel", "fp8_block", PLAIN)
    ),
    *(("encode", format, "f32") for format in ("mxfp4", PLAIN)),
    *(("search", format, "bf16") for format in ("mxfp4", "nvfp4")),
    *(
        ("decode", format, "bf16")
        for format in ("mxfp4", "mxfp6", "mxfp8", "nvfp4", "fp8_channel", PLAIN)
    ),
    *(("decode", format, "f32") for format in ("mxfp4", PLAIN)),
]


class Race(NamedTuple):
    ours: float
    limit: float
    peer: float
    peer_name: str
    ratio: float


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
    )


def draw(labels: list[str], races: dict[str, list[Race]]) -> None:
    figure = plt.figure(figsize=(10, 7), layout="constrained")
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
    races = {title: [race(*case, count) for case in PEER_CASES] for title, count in sizes.items()}
    labels, rows = [], []
    for (operation, format, wide), *results in zip(PEER_CASES, *races.values(), strict=True):
        label = f"{format} to {wide}" if operation == "decode" else f"{wide} to {format}"
        labels.append(label + (", search" if operation == "search" else ""))
        rows.append([labels[-1]])
        for r in results:
            rows[-1] += [
                f"{r.ours:.1f}",
                f"{r.peer_name} {r.peer:.2f}",
                f"{r.ratio:.{1 if r.ratio > 2 else 2}f}",
            ]
    draw(labels, races)
    header = [
        "Operation",
        *(f"{size}: {what}" for size in ("64 Ki", "64 Mi") for what in ("mxcvt", "peer", "ratio")),
    ]
    packages = report.versions("torch", "torchao", "numkong", "ml_dtypes")
    return f"{report.table(header, rows)}\n\nPeers: {packages}, {ggml_version()}."


def cliffs() -> str:
    plain, formats = sample(64 * MI, "bf16"), cases.CLIFF_FORMATS
    bases = {format: Conversion(plain, format) for format in formats}

    def costs(format: str, c: Conversion) -> str:
        base = bases[format]
        return " / ".join(
            f"{speedup(*timings([base.run(d), c.run(d)], ROUNDS)) * base.count / c.count:.2f}"
            for d in DIRECTIONS
        )

    rows = [
        [name, *(costs(f, make(f)) if f in suited else "" for f in formats)]
        for name, make, suited in cases.cliff_cases()
    ]
    return report.table(["Case", *formats], rows)


def packed_8() -> str:
    rows = []
    for format, element, with_words in cases.PACKED_8:
        rows.append([element + ", with random words" * with_words])
        for count in (64 * KI, 64 * MI):
            c = Conversion(sample(count, "bf16"), format)
            ours, mx = timings([c.packed_8(with_words), c.run("encode")], 2 * ROUNDS)
            rows[-1] += [f"{rate(count, ours):.1f}", f"{speedup(mx, ours):.2f}"]
    columns = (f"{size}: {what}" for size in ("64 Ki", "64 Mi") for what in ("G/s", "cost"))
    return report.table(["From bf16 to", *columns], rows)


def rarer_inputs() -> str:
    rows = []
    for format, setting, wide in cases.RARER:
        usual = Conversion(sample(64 * MI, "bf16"), format)
        c = Conversion(sample(64 * MI, wide), format + setting)
        rows.append([format + setting, wide])
        for direction in DIRECTIONS:
            if direction not in cases.directions(wide, {}):
                rows[-1] += ["", ""]
                continue
            base, ours = timings([usual.run(direction), c.run(direction)], ROUNDS)
            rows[-1] += [f"{rate(c.count, ours):.1f}", f"{speedup(base, ours):.1f}"]
    return report.table(["Format", "Wide", "Encode, G/s", "Cost", "Decode, G/s", "Cost"], rows)


def one_row() -> str:
    def nanoseconds(c: Conversion, indices: torch.Tensor, batch: int) -> str:
        seconds = timings([c.rows(direction, indices, batch) for direction in DIRECTIONS], 7)
        return " / ".join(f"{statistics.median(s) / len(indices) * 1e9:.0f}" for s in seconds)

    rows = [
        [format, str(cols), *(nanoseconds(*column) for column in columns)]
        for format, cols, columns in cases.row_cases()
    ]
    header = ["Format", "Row", "Of 64 rows", "Of 256 Mi elements", "Of those, 64 in a call"]
    return report.table(header, rows)


def threads() -> str:
    sizes = cases.THREAD_SIZES
    rows = []
    for format in cases.THREAD_FORMATS:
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
        ["C", *map(in_c, ["quantize/bf16/mxfp4", "dequantize/mxfp4/bf16", "convert/bf16/e4m3"]), ""]
    ]
    for name, x in (("Python, torch", torch.ones(32)), ("Python, NumPy", torch.ones(32).numpy())):
        calls = [
            partial(mxcvt.quantize, x, "mxfp4"),
            partial(mxcvt.dequantize, mxcvt.quantize(x, "mxfp4")),
            partial(mxcvt.convert, x, PLAIN),
            partial(mxcvt.dequantize, mxcvt.quantize(x[None], "mxfp4"), rows=0),
        ]
        rows.append([name, *map(in_python, calls)])
    return report.table(
        ["From", "Quantize to mxfp4", "Dequantize", "Cast to E4M3", "Dequantize with `rows=`"], rows
    )


SECTIONS = {
    "machine": against_the_machine,
    "peers": against_peers,
    "cliffs": cliffs,
    "rarer": rarer_inputs,
    "rows": one_row,
    "packed-8": packed_8,
    "threads": threads,
    "calls": small_calls,
}

if __name__ == "__main__":
    torch.set_num_threads(1)
    keep_freed_memory()
    hardware = f"{report.machine()}; the {mxcvt.default_isa()} tier."
    if len(sys.argv) == 1:
        report.publish("performance.md", "hardware", hardware)
    is_the_pages = f"\n{hardware}\n" in (report.ROOT / "docs/performance.md").read_text()
    for section in sys.argv[1:] or SECTIONS:
        where = "" if is_the_pages else f"\n\nThis table is from {hardware}"
        report.publish("performance.md", section, SECTIONS[section]() + where)
    if len(sys.argv) == 1:
        regressions.main()
