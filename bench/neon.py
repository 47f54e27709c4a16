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


def instructions(program: Path, format: str, wide: str, encodings: int, decodings: int) -> int:
    """QEMU's name for the setting depends on its version."""
    one_at_a_time = os.environ | {"QEMU_SINGLESTEP": "1", "QEMU_ONE_INSN_PER_TB": "1"}
    command = ["qemu-aarch64", "-d", "exec,nochain", str(program), format, wide]
    run = subprocess.run(
        [*command, str(encodings), str(decodings)],
        env=one_at_a_time,
        check=True,
        capture_output=True,
    )
    return run.stderr.count(b"Trace ")


def per_block(program: Path, format: str, wide: str) -> str:
    base, *more = (instructions(program, format, wide, *n) for n in ((1, 0), (2, 0), (1, 1)))
    return " / ".join(f"{(count - base) / BLOCKS:.0f}" for count in more)


if __name__ == "__main__":
    program, types = link(WORK / "neon"), ("bf16", "f16", "f32")
    rows = [
        [format, *(per_block(program, format, wide) for wide in types)]
        for format in ("mxfp4", "mxfp6", "mxfp8", "mxint8", "nvfp4", "fp8_channel")
    ]
    report.publish("performance.md", "neon", report.table(["Format", *types], rows))
