"""Counts the instructions that the NEON tier runs under QEMU, for docs/performance.md."""

import os
import subprocess
from pathlib import Path

import report

BLOCKS = (1 << 16) // 32  # in a call of counted.c
WORK = Path(os.environ["BENCH_WORK"])


def link(build: Path) -> Path:
    program = build / "counted"
    sources = ["bench/counted.c", str(build / "src/libmxcvt.a")]
    flags = ["-O2", "-static", "-pthread", "-Iinclude", f"-o{program}"]
    subprocess.run(["aarch64-linux-gnu-gcc", *flags, *sources], cwd=report.ROOT, check=True)
    return program


def instructions(program: Path, format: str, encodings: int, decodings: int) -> int:
    """QEMU's name for the setting depends on its version."""
    one_at_a_time = os.environ | {"QEMU_SINGLESTEP": "1", "QEMU_ONE_INSN_PER_TB": "1"}
    command = ["qemu-aarch64", "-d", "exec,nochain", str(program), format]
    run = subprocess.run(
        [*command, str(encodings), str(decodings)],
        env=one_at_a_time,
        check=True,
        capture_output=True,
    )
    return run.stderr.count(b"Trace ")


def per_block(build: Path, format: str) -> list[float]:
    program = link(build)
    base = instructions(program, format, 1, 0)
    return [(instructions(program, format, *more) - base) / BLOCKS for more in ((2, 0), (1, 1))]


if __name__ == "__main__":
    rows = []
    for format in ("mxfp4", "mxfp8", "nvfp4"):
        now = per_block(WORK / "neon", format)
        last = per_block(WORK / "last-neon", format) if (WORK / "last-neon").exists() else None
        rows.append([format])
        for i, count in enumerate(now):
            rows[-1] += [f"{count:.0f}", f"{count / last[i]:.0%}" if last else ""]
    header = ["Format", "Encode", "Of 1.1.0's", "Decode", "Of 1.1.0's"]
    report.publish("performance.md", "neon", report.table(header, rows))
