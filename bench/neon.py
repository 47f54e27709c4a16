"""Reads the NEON kernels' main loops, and has llvm-mca estimate them, for docs/performance.md."""

import re
import subprocess

import report

CORE = "cortex-a76"
ELEMENTS_PER_TURN = {"maxima": 128}  # the others take 32


def longest_loop(function: str) -> list[str]:
    lines = [line.strip() for line in function.splitlines() if not re.match(r"\s+\.|\s*$", line)]
    labels = {line[:-1]: i for i, line in enumerate(lines) if line.endswith(":")}
    conditional = [i for i, line in enumerate(lines) if not line.startswith("b\t")]
    loops = [lines[labels.get(lines[end].split()[-1], end) : end + 1] for end in conditional]
    return [
        line
        for line in max((loop for loop in loops if "ret" not in loop), key=len)
        if not line.endswith(":")
    ]


def cycles(loop: list[str]) -> float:
    command = ["llvm-mca", "-mtriple=aarch64", f"-mcpu={CORE}", "-iterations=100"]
    output = subprocess.check_output(command, input="\n".join(loop), text=True)
    return int(re.findall(r"Total Cycles: +(\d+)", output)[0]) / 100


if __name__ == "__main__":
    flags = ["-O3", "-std=c11", "-ffp-contract=off", "-Isrc", "-Iinclude", "-S", "-o-"]
    assembly = subprocess.check_output(
        ["aarch64-linux-gnu-gcc", *flags, "bench/neon_loops.c"], cwd=report.ROOT, text=True
    )
    rows = []
    for name, body in sorted(
        re.findall(r"^loop_(\w+):$(.*?)\.size", assembly, re.MULTILINE | re.DOTALL)
    ):
        loop, blocks = longest_loop(body), ELEMENTS_PER_TURN.get(name, 32) / 32
        vector = sum(bool(re.search(r"\b[vqds]\d", line)) for line in loop)
        spills = sum(bool(re.search(r"\b[vqd]\d.*\[sp", line)) for line in loop)
        rows.append(
            [
                name.replace("_", " "),
                *(f"{n / blocks:.0f}" for n in (vector, len(loop) - vector, spills, cycles(loop))),
            ]
        )
    header = [
        "Loop",
        "Vector instructions",
        "Other instructions",
        "Spills",
        f"Estimated cycles on {CORE}",
    ]
    report.publish("performance.md", "neon", report.table(header, rows))
