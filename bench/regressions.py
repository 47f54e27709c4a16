"""Times each row of the speed tables beside the last release, and lists those that are behind.

Run it as `scripts/bench regressions [PATTERN]`, for the rows whose names match.
"""

import multiprocessing
import re
import statistics
import sys
from collections.abc import Callable, Iterator
from functools import partial

import cases
import torch
from operations import (
    KI,
    LAST_RELEASE,
    MI,
    PLAIN,
    THIS_RELEASE,
    Conversion,
    Run,
    sample,
    speedup,
    timings,
)

TOLERANCE = 0.95
Row = tuple[str, Callable[..., Run]]  # its name, and what makes its run from `release=`


def rows() -> Iterator[Row]:
    for format, wide, options in cases.machine_cases():
        for size, count, method in (
            ("64 Ki", 64 * KI, Conversion.repeatedly),
            ("64 Mi", 64 * MI, Conversion.run),
        ):
            c = Conversion(sample(count, wide), format)
            for d in cases.directions(wide, options):
                yield (
                    ", ".join([d, format, wide, *options.values(), size]),
                    partial(method, c, d, **options),
                )
    for name, make, suited in cases.cliff_cases():
        for format in suited:
            c = make(format)
            for d in cases.DIRECTIONS:
                yield f"{d}, {format}, {name}", partial(c.run, d)
    for format in cases.STOCHASTIC_FORMATS:
        c = Conversion(sample(64 * MI, "bf16"), format)
        yield f"encode, {format}, stochastic", partial(c.run, "encode", rounding="stochastic")
    for format, setting, wide in cases.RARER:
        c = Conversion(sample(64 * MI, wide), format + setting)
        for d in cases.directions(wide, {}):
            yield f"{d}, {format}{setting}, {wide}", partial(c.run, d)
    for format, cols, columns in cases.row_cases():
        for c, indices, batch in columns:
            for d in cases.DIRECTIONS:
                name = f"{d}, {format}, {batch} of {c.tensor.rows} rows of {cols}"
                yield name, partial(c.rows, d, indices[: len(indices) // 8], batch)
    for format, element, with_words in cases.PACKED_8:
        for count in (64 * KI, 64 * MI):
            c = Conversion(sample(count, "bf16"), format)
            name = f"packed-8, {element}{', random words' * with_words}, {count} elements"
            yield name, partial(c.packed_8, with_words)
    for format in cases.THREAD_FORMATS:
        for mebi in cases.THREAD_SIZES:
            c = Conversion(sample(mebi * MI, "bf16"), format)
            for d in cases.DIRECTIONS:
                yield f"{d}, {format}, two threads, {mebi} Mi", partial(c.run, d, threads=2)
    for format, operation in ("mxfp4", "encode"), ("mxfp4", "decode"), (PLAIN, "cast"):
        c = Conversion(sample(32, "bf16"), format, 32)
        yield f"{operation}, {format}, 32 elements", partial(c.repeatedly, operation, 10000)


def measure(is_wanted: Callable[[str], object], rounds: int) -> Iterator[tuple[str, float]]:
    for name, make in rows():
        if is_wanted(name):
            runs = [make(release=release) for release in (THIS_RELEASE, LAST_RELEASE)]
            yield name, speedup(*timings(runs, rounds))


def measure_again(names: list[str]) -> dict[str, float]:
    return dict(measure(names.__contains__, 51))


def main(pattern: str = "") -> None:
    if not LAST_RELEASE.exists():
        return
    ratios = dict(measure(re.compile(pattern).search, 15))
    # Either release can be slow in one row for the whole life of a process. So a row that seems to
    # be behind takes the median of three new processes.
    if unsure := [name for name, ratio in ratios.items() if ratio < TOLERANCE]:
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            repeats = pool.map(measure_again, [unsure] * 3, chunksize=1)
        ratios |= {name: statistics.median(r[name] for r in repeats) for name in unsure}

    print("Speed, where the last release's is 1:\n")
    for name, ratio in ratios.items():
        print(f"{ratio:5.2f}  {name}")
    behind = [name for name, ratio in ratios.items() if ratio < TOLERANCE]
    print(f"\n{len(behind)} of {len(ratios)} rows are more than {1 - TOLERANCE:.0%} behind.")
    if behind:
        sys.exit("\n".join(behind))


if __name__ == "__main__":
    torch.set_num_threads(1)
    main(*sys.argv[1:])
