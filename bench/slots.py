"""Times each tier's kernels beside those that they override, for docs/performance.md."""

import json
import os
import subprocess
from collections import defaultdict

import report

import mxcvt

LEAST_GAIN = 1.1


def measure() -> dict[str, dict[str, dict[str, float]]]:
    """By slot, tier and wide type: the gain in the variant where that is greatest."""
    flags = "--benchmark_filter=^slot/", "--benchmark_format=json"
    output = subprocess.check_output([os.environ["BENCH_BUILD"] + "/kernels", *flags])
    gains: dict[str, dict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    for result in json.loads(output)["benchmarks"]:
        _, slot, wide, _, tier, *_ = result["name"].split("/")
        gains[slot][tier][wide] = max(gains[slot][tier].get(wide, 0), result["gain"])
    return gains


def cell(gains: dict[str, float]) -> str:
    return " / ".join(f"{gain:.{2 if gain < 2 else 1}f}" for gain in gains.values())


if __name__ == "__main__":
    gains = measure()
    tiers = list(dict.fromkeys(tier for by_tier in gains.values() for tier in by_tier))
    rows = [[f"`{slot}`", *(cell(gains[slot][tier]) for tier in tiers)] for slot in gains]
    table = report.table(["Slot", *tiers], rows)
    where = f"On {report.machine()}, with {report.release()}."
    report.publish("performance.md", f"slots-{mxcvt.default_isa()}", f"{where}\n\n{table}")
    for slot, by_tier in gains.items():
        for tier, by_wide in by_tier.items():
            for wide, gain in by_wide.items():
                if gain < LEAST_GAIN:
                    print(f"{slot} on {tier} gains only {gain:.2f} in {wide}")
