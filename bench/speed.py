"""Measures the library, and rewrites the tables and the chart of docs/performance.md.

Run it as `scripts/bench [speed SECTION...]`. The sections are `machine`, and this
file's `SECTIONS`.
"""

import ctypes
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import cases
import matplotlib.pyplot as plt
import report
import torch
from cases import DIRECTIONS
from operations import (
    KI,
    MI,
    PLAIN,
    REPEATS,
    Conversion,
    Run,
    sample,
    speedup,
    spread_timings,
    timings,
)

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


class Race(NamedTuple):
    ours: float
    limit: float
    peer: float
    peer_name: str
    ratio: float

    def times(self) -> str:
        return f"{self.ratio:.{1 if self.ratio > 2 else 2}f}"


def least_seconds(run: Run) -> float:
    """Enough to tell which peer is the fastest. Some take seconds."""
    found: list[float] = []
    while len(found) < 20 and sum(found) < 0.3:
        start = time.perf_counter()
        run()
        found.append(time.perf_counter() - start)
    return min(found)


@cache
def race(operation: str, format: str, wide: str, count: int) -> Race | None:
    from peers import peers  # slow to import

    direction = "decode" if operation == "decode" else "encode"
    c = Conversion(sample(count, wide), format)
    others = peers(c, direction)
    if not others:
        return None
    fastest = min(others, key=lambda name: least_seconds(others[name]))
    run = c.run(direction, rule="search" if operation == "search" else "default")
    ours, limit, peer = timings([run, c.limit(direction), others[fastest]], 5 if count > MI else 15)
    return Race(
        rate(count, ours), rate(count, limit), rate(count, peer), fastest, speedup(ours, peer)
    )


def against_the_machine(isa: str) -> str:
    """Only the default tier is raced against the peers."""
    listed = [
        (Conversion(sample(64 * MI, wide), format), wide, options)
        for format, wide, options in cases.machine_cases()
    ]
    pairs = {
        (i, direction): [c.run(direction, isa=isa, **options), c.limit(direction, isa)]
        for i, (c, wide, options) in enumerate(listed)
        for direction in cases.directions(wide, options)
    }
    seconds = spread_timings(pairs, ROUNDS)

    rows, has_peers = [], isa == mxcvt.default_isa()
    for i, (c, wide, options) in enumerate(listed):
        row = [", ".join([c.format, *options.values()]), wide]
        for direction in DIRECTIONS:
            if (i, direction) not in pairs:
                row += [""] * (2 + has_peers)
                continue
            ours, limit = seconds[i, direction]
            row += [f"{rate(c.count, ours):.1f}", f"{speedup(ours, limit):.0%}"]
            if has_peers:
                r = race(options.get("rule", direction), c.format, wide, c.count)
                row.append(f"{r.times()} ({r.peer_name})" if r else "")
        rows.append([*row, in_the_cache(c.format, wide, options | {"isa": isa})])
    shares = ["Of limit", *["x fastest peer"] * has_peers]
    header = [
        "Format",
        "Type",
        "Encode, G/s",
        *shares,
        "Decode, G/s",
        *shares,
        "Encode in the cache, G/s",
    ]
    return f"On {report.machine()}, with {report.release()}.\n\n{report.table(header, rows)}"


PEER_CASES = [
    *(("encode", format, "bf16") for format in ("mxfp4", "mxfp8", "nvfp4", "fp8_channel", PLAIN)),
    *(("decode", format, "bf16") for format in ("mxfp4", "mxfp8", "nvfp4", "fp8_channel", PLAIN)),
]


def draw(labels: list[str], races: dict[str, list[Race]]) -> None:
    figure = plt.figure(figsize=(10, 4.5), layout="constrained")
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
                f"{r.times()}x",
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
        title: [r for case in PEER_CASES if (r := race(*case, count))]
        for title, count in sizes.items()
    }
    labels = [
        f"{format} to {wide}" if operation == "decode" else f"{wide} to {format}"
        for operation, format, wide in PEER_CASES
    ]
    draw(labels, races)
    rows = [
        [label, f"{r.ours:.1f}", f"{r.peer:.2f} ({r.peer_name})", r.times()]
        for label, r in zip(labels, next(iter(races.values())), strict=True)
    ]
    table = report.table(["On 64 Ki elements", "mxcvt, G/s", "Fastest peer, G/s", "Ratio"], rows)
    packages = report.versions("torch", "torchao", "numkong", "openvino", "ml_dtypes")
    return f"{table}\n\nPeers: {packages}, {ggml_version()}."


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
    return report.table(["Format", "Type", "Encode, G/s", "Cost", "Decode, G/s", "Cost"], rows)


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


def stochastic() -> str:
    x = sample(64 * MI, "bf16")
    conversions = [Conversion(x, format) for format in cases.STOCHASTIC_FORMATS]
    pairs = {
        c.format: [c.run("encode"), c.run("encode", rounding="stochastic")] for c in conversions
    }
    rows = [
        [format, f"{rate(len(x), ours):.1f}", f"{speedup(nearest, ours):.1f}"]
        for format, (nearest, ours) in spread_timings(pairs, ROUNDS).items()
    ]
    return report.table(["From bf16 to", "G/s", "Cost"], rows)


def threads() -> str:
    formats, sizes = cases.THREAD_FORMATS, cases.THREAD_SIZES
    conversions = {(f, n): Conversion(sample(n * MI, "bf16"), f) for f in formats for n in sizes}
    ways: dict[str, Callable[[Conversion, str], list[Run]]] = {
        "started": lambda c, d: [c.run(d, threads=2), c.run(d)],
        "a lent pool": lambda c, d: [c.run(d, lends_pool=True), c.run(d)],
        "the limit's loop": lambda c, d: [c.limit(d, threads=2), c.limit(d)],
    }
    # Way by way, since a pool's idle thread spins on the core that a started one needs.
    pairs = {
        (way, *key, d): make(c, d)
        for way, make in ways.items()
        for key, c in conversions.items()
        for d in DIRECTIONS
    }
    gains = {key: f"{speedup(*pair):.2f}" for key, pair in spread_timings(pairs, ROUNDS).items()}
    rows = [
        [f, way, *(" / ".join(gains[way, f, n, d] for d in DIRECTIONS) for n in sizes)]
        for f in formats
        for way in ways
    ]
    return report.table(["Format", "Threads", *(f"{size} Mi" for size in sizes)], rows)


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

    rows = [
        ["C", *map(in_c, ["quantize/bf16/mxfp4", "dequantize/mxfp4/bf16", "convert/bf16/e4m3"]), ""]
    ]
    # In a process of its own, which has not imported torch's compiler.
    script = Path(__file__).with_name("calls.py")
    for name, cells in json.loads(subprocess.check_output([sys.executable, script])).items():
        rows.append([name, *(f"{us:.1f} µs" if us else "" for us in cells)])
    return report.table(
        ["From", "Quantize to mxfp4", "Dequantize", "Cast to E4M3", "Dequantize with `rows=`"], rows
    )


SECTIONS = {
    "peers": against_peers,
    "cliffs": cliffs,
    "rarer": rarer_inputs,
    "stochastic": stochastic,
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
    for section in sys.argv[1:] or ["machine", *SECTIONS]:
        if section == "machine":  # each tier that this CPU lacks keeps its last table
            for isa in set(mxcvt.supported_isas()) - {"scalar", "portable"}:
                report.publish("performance.md", f"machine-{isa}", against_the_machine(isa))
            continue
        where = "" if is_the_pages else f"\n\nThis table is from {hardware}"
        report.publish("performance.md", section, SECTIONS[section]() + where)
