"""The conversions to time, by mxcvt and by its baselines, and how they are timed."""

import ctypes
import functools
import os
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch

import mxcvt
from mxcvt import _format, _library, _native

Run = Callable[[], object]
K = TypeVar("K")
DTYPES = {"bf16": torch.bfloat16, "f16": torch.float16, "f32": torch.float32, "f64": torch.float64}
KI, MI, COLS = 1 << 10, 1 << 20, 4096
PLAIN = "e4m3"
WORK = Path(os.environ["BENCH_WORK"])
THIS_RELEASE, FIRST_RELEASE, LAST_RELEASE = (
    WORK / name / "src/libmxcvt.so" for name in ("bench", "first", "last")
)
FUNCTIONS = {"encode": "quantize", "decode": "dequantize", "cast": "convert"}
REPEATS = 50
VECTOR_BYTES, MOVE_MODES = {"avx2": 32, "avx512": 64, "avx512icl": 64}, 8  # see limit.h


def timings(runs: Sequence[Run], rounds: int) -> list[list[float]]:
    """Seconds for each run in each round. Within a round they take turns."""

    def seconds(run: Run, repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            run()
        return (time.perf_counter() - start) / repeats

    repeats = [max(1, int(0.005 / min(seconds(run, 1), seconds(run, 1)))) for run in runs]
    each_round = [list(map(seconds, runs, repeats)) for _ in range(rounds)]
    return [list(column) for column in zip(*each_round, strict=True)]


def spread_timings(groups: Mapping[K, Sequence[Run]], passes: int) -> dict[K, list[list[float]]]:
    """As timings(), for each group. A busy neighbour can halve the speed for some seconds, so a
    group's rounds are spread over many passes through them all."""
    found = [{key: timings(runs, 3) for key, runs in groups.items()} for _ in range(passes)]
    return {
        key: [[s for each in found for s in each[key][i]] for i in range(len(runs))]
        for key, runs in groups.items()
    }


def speedup(ours: Sequence[float], theirs: Sequence[float]) -> float:
    return statistics.median(b / a for a, b in zip(ours, theirs, strict=True))


def buffer(size: int, offset: int = 0) -> torch.Tensor:
    """Aligned but for `offset`, and with its pages present."""
    array = np.ones(size + 128, np.uint8)
    return torch.from_numpy(array[-array.ctypes.data % 64 + offset :][:size])


@functools.cache
def _normal() -> torch.Tensor:
    return torch.randn(4 * MI, generator=torch.Generator().manual_seed(0))


def sample(
    count: int, wide: str, shape: Callable[[torch.Tensor], torch.Tensor] = lambda x: x * 0.02
) -> torch.Tensor:
    pattern = shape(_normal()[:count]).to(DTYPES[wide])
    x = buffer(count * pattern.itemsize).view(pattern.dtype)
    x.view(-1, len(pattern)).copy_(pattern)
    return x


def pointer_to(struct: _native.Tensor | _native.Rows | _native.Options) -> ctypes.c_void_p:
    """The package's extension calls only its own library, so others are called through ctypes."""
    pointer = ctypes.c_void_p(struct.address)
    vars(pointer)["struct"] = struct  # which keeps it alive
    return pointer


def make_options(
    threads: int = 1,
    isa: str = "auto",
    rounding: str = "nearest",
    rule: str = "default",
    lends_pool: bool = False,
) -> ctypes.c_void_p:
    options = _library.make_options(threads, isa, rounding=rounding, scale_rule=rule)
    if lends_pool:
        options.threads, options.pool = (
            0,
            ctypes.addressof(ctypes.c_char.in_dll(_helpers(), "two_threads")),
        )
    return pointer_to(options)


def _checked(run: Callable[[], int]) -> Run:
    _library.check(run())
    return run


@dataclass
class Conversion:
    """Both directions between a flat wide array and a format, as bare calls of the C functions."""

    x: torch.Tensor
    format: str
    cols: int = COLS
    offset: int = 0  # of every buffer from a multiple of 64

    def __post_init__(self) -> None:
        text = "mxfp8,scale_type=none" if self.format == PLAIN else self.format
        self.count = len(self.x) // self.cols * self.cols
        self.storage = _format.storage(text, (self.count // self.cols, self.cols))
        self.wide = _library.TYPES[
            next(name for name, dtype in DTYPES.items() if dtype == self.x.dtype)
        ]
        self.source = (
            buffer(self.x.nbytes, self.offset).copy_(self.x.view(torch.uint8))
            if self.offset
            else self.x
        )
        self.output = buffer(self.x.nbytes, self.offset)
        self.data = buffer(self.storage.data_size, self.offset)
        self.scales = buffer(self.storage.scales_size, self.offset)
        self.tensor = self.storage.tensor.on(self.data.data_ptr(), self.scales.data_ptr())
        self.run("encode")()

    def _arguments(self, operation: str, **settings: Any) -> tuple[Any, ...]:
        tensor, options = pointer_to(self.tensor), make_options(**settings)
        source, output, data = (
            ctypes.c_void_p(x.data_ptr()) for x in (self.source, self.output, self.data)
        )
        if operation == "cast":
            element, count = self.tensor.format.element, ctypes.c_size_t(self.count)
            return data, element, source, self.wide, count, options
        if operation == "encode":
            return tensor, source, self.wide, options
        return output, self.wide, tensor, options

    def run(self, operation: str, release: Path = THIS_RELEASE, **settings: Any) -> Run:
        function = getattr(ctypes.CDLL(str(release)), f"mxcvt_{FUNCTIONS[operation]}")
        return _checked(functools.partial(function, *self._arguments(operation, **settings)))

    def repeatedly(
        self, operation: str, times: int = REPEATS, release: Path = THIS_RELEASE, **settings: Any
    ) -> Run:
        """From C, so that the cost of a call from Python is not counted."""
        name = FUNCTIONS[operation]
        function = getattr(ctypes.CDLL(str(release)), f"mxcvt_{name}")
        repeat = getattr(_helpers(), f"repeat_{name}")
        return _checked(
            functools.partial(repeat, times, function, *self._arguments(operation, **settings))
        )

    def rows(
        self, direction: str, indices: torch.Tensor, batch: int, release: Path = THIS_RELEASE
    ) -> Run:
        """From C, a call for each `batch` of these rows."""
        encoding, library = direction == "encode", ctypes.CDLL(str(release))
        run = functools.partial(
            _helpers().repeat_rows,
            library.mxcvt_quantize_rows if encoding else None,
            library.mxcvt_dequantize_rows,
            pointer_to(self.tensor),
            pointer_to(_native.Rows(0, len(indices), indices.data_ptr())),
            ctypes.c_size_t(batch),
            ctypes.c_void_p((self.source if encoding else self.output).data_ptr()),
        )
        return _checked(run)

    def packed_8(self, with_words: bool, release: Path = THIS_RELEASE) -> Run:
        """Under the scales that this MX format has chosen."""
        scales = self.scales.repeat_interleave(4).int() << 23
        words = torch.empty_like(scales).random_()
        function = ctypes.CDLL(str(release)).mxcvt_pk8_encode
        pointer, integer = ctypes.c_void_p, ctypes.c_int
        function.argtypes = (*(pointer, integer) * 2, ctypes.c_size_t, *(pointer,) * 3)
        element = self.tensor.format.element
        ends = (self.data.data_ptr(), element, self.source.data_ptr(), self.wide, self.count)
        return lambda: _library.check(
            function(*ends, scales.data_ptr(), words.data_ptr() if with_words else None, None)
        )

    def limit(self, direction: str, isa: str = "auto", threads: int = 1) -> Run:
        """With the tier's width of vector, in whichever of its modes is the fastest. It leaves the
        codes alone. A tensor-level scale reads the input twice."""
        isa = mxcvt.default_isa() if isa == "auto" else isa
        function = getattr(_helpers(), f"move_bytes_{VECTOR_BYTES.get(isa, 16)}")
        if threads == 2:
            function = functools.partial(_helpers().move_on_two_threads, function)

        def fastest(dst: torch.Tensor, dst_bits: int, src: torch.Tensor, src_bits: int) -> Run:
            ends = (
                ctypes.c_void_p(dst.data_ptr()),
                dst_bits,
                ctypes.c_void_p(src.data_ptr()),
                src_bits,
            )
            runs = [
                functools.partial(function, *ends, ctypes.c_size_t(self.count), mode)
                for mode in range(MOVE_MODES)
            ]
            seconds = [statistics.median(column) for column in timings(runs, 5)]
            return runs[seconds.index(min(seconds))]

        narrow, wide = self.storage.data_size * 8 // self.count, 8 * self.x.itemsize
        if direction == "decode":
            return fastest(self.output, wide, self.data, narrow)
        move = fastest(self.output, narrow, self.source, wide)
        if self.format not in ("nvfp4", "fp8_tensor"):
            return move
        read = fastest(self.output, 0, self.source, wide)
        return lambda: (read(), move())


@functools.cache
def _helpers() -> ctypes.CDLL:
    return ctypes.CDLL(os.environ["BENCH_BUILD"] + "/liblimit.so")
