"""The rows of the speed tables, for speed.py and regressions.py."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from operations import KI, MI, PLAIN, Conversion, sample

DIRECTIONS = ("encode", "decode")


def machine_cases() -> Iterator[tuple[str, str, dict[str, Any]]]:
    """A format, a wide type, and options."""
    for wide in ("bf16", "f16", "f32"):
        for format in ("mxfp4", "mxfp8", "nvfp4", "fp8_channel", "fp8_block"):
            yield format, wide, {}
    for format in ("mxfp6", "mxint8", "fp8_tensor", PLAIN):
        yield format, "bf16", {}
    yield "nvfp4", "bf16", {"rule": "search"}
    yield "mxfp4", "bf16", {"rule": "search"}


def directions(wide: str, options: dict[str, Any]) -> tuple[str, ...]:
    """Decoding writes no f64, and has no rules or roundings."""
    return ("encode",) if wide == "f64" or options else DIRECTIONS


STOCHASTIC_FORMATS = ("mxfp4", "mxfp8", "nvfp4", "fp8_channel", PLAIN)
CLIFF_FORMATS = ("mxfp8", "mxfp4", "nvfp4", PLAIN, "fp8_channel")


def cliff_cases() -> Iterator[tuple[str, Callable[[str], Conversion], tuple[str, ...]]]:
    """A name, what makes its conversion from a format, and the formats that it suits."""

    def data(shape: Callable[[torch.Tensor], torch.Tensor]) -> Callable[[str], Conversion]:
        return lambda format: Conversion(sample(64 * MI, "bf16", shape), format)

    def setting(text: str) -> Callable[[str], Conversion]:
        return lambda format: Conversion(plain, f"{format},{text}")

    plain = sample(64 * MI, "bf16")
    cases: dict[str, Callable[[str], Conversion]] = {
        "half of the values zero": data(lambda x: x.relu()),
        "half of the blocks zero": data(lambda x: (x.view(-1, 32) * (x[::32, None] > 0)).flatten()),
        "all zero": data(torch.zeros_like),
        "heavy tails": data(lambda x: x / x.roll(1).abs().clamp(min=1e-6)),
        "one value in 16 subnormal": data(lambda x: x * torch.where(x.roll(1) > 1.53, 1e-39, 0.02)),
        "all subnormal": data(lambda x: x * 1e-39),
        "unaligned buffers": lambda format: Conversion(plain, format, offset=2),
        "rows of 96": lambda format: Conversion(plain, format, cols=96),
        "rows of 4100": lambda format: Conversion(plain, format, cols=4100),
        "640 Mi elements": lambda format: Conversion(sample(640 * MI, "bf16"), format),
    }
    for name, make in cases.items():
        yield name, make, CLIFF_FORMATS
    yield "cuBLAS layout", setting("scale_layout=cublas"), CLIFF_FORMATS[:3]
    yield "CDNA4 layout", setting("scale_layout=cdna4"), CLIFF_FORMATS[:3]
    yield "GGUF packing", setting("packing=gguf"), CLIFF_FORMATS[1:2]
    yield "32 x 1 blocks", setting("block=32x1"), CLIFF_FORMATS[:2]


# A format, what is changed in it, and a wide type.
RARER = (
    ("nvfp4", ",block=16x16", "bf16"),
    ("fp8_block", ",block=128x1", "bf16"),
    ("mxfp8", ",block=1x256", "bf16"),
    ("mxfp4", "", "f64"),
    ("nvfp4", "", "f64"),
    (PLAIN, "", "f64"),
)

# The MX format whose scales it takes, its element, and whether it has random words.
PACKED_8 = (("mxfp4", "E2M1", False), ("mxfp8", "E4M3", False), ("mxfp8", "E4M3", True))

THREAD_FORMATS, THREAD_SIZES = ("mxfp4", "nvfp4", PLAIN), (1, 4, 16, 64)


def row_cases() -> Iterator[tuple[str, int, list[tuple[Conversion, torch.Tensor, int]]]]:
    """A format and a row's length; and for each column a table, its rows, and a call's share."""

    def at_random(c: Conversion) -> torch.Tensor:
        count = min(512 * KI, 256 * MI // c.cols)
        return torch.randint(c.tensor.rows, (count,), generator=torch.Generator().manual_seed(0))

    values = sample(256 * MI, "bf16")
    for format in ("mxfp4", "nvfp4", "nvfp4,scale_layout=cublas", "fp8_channel"):
        for cols in (128, 4096):
            small, large = (Conversion(x, format, cols) for x in (values[: 64 * cols], values))
            yield (
                format,
                cols,
                [(c, at_random(c), n) for c, n in ((small, 1), (large, 1), (large, 64))],
            )
