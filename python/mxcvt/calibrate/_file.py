"""The file of statistics, as docs/calibration.md describes it."""

import contextlib
import functools
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from .._library import Error
from .._statistics import Statistics
from ._sketch import LEAST_TOKENS, LEAST_TOKENS_FOR_FACTORS

KEY, VERSION = "mxcvt_statistics", 2
SIGN_COLUMNS = 128


class CacheRange(NamedTuple):
    """The largest magnitudes in an attention module's KV cache."""

    key_amax: float
    value_amax: float


class Collection(dict[str, Statistics]):
    """By the name of each weight. Weights that read the same input share one Statistics."""

    def __init__(self) -> None:
        super().__init__()
        self.source: dict[str, Any] = {}  # the model and the data that they came from
        self.cache_ranges: dict[str, CacheRange] = {}  # by the name of each attention module
        self.signs: dict[str, list[str]] = {}
        self.starved: dict[str, int] = {}  # the weights that saw too few tokens, and how many

    def save(self, path: str | os.PathLike[str]) -> None:
        if not self:
            raise Error(f"no layer has seen {LEAST_TOKENS} tokens; run the model inside collect()")
        with replacing(path) as file:
            file.write(serialize(self))

    def shortfalls(self) -> list[str]:
        """A line for each way in which weights that saw too few tokens fall back."""
        fates = {
            f"under {LEAST_TOKENS_FOR_FACTORS} tokens, and get no error feedback": True,
            f"under {LEAST_TOKENS} tokens, and will be rounded without statistics": False,
        }
        return [
            f"{len(names)} weights saw {fate}, such as {names[0]}"
            for fate, has_some in fates.items()
            if (
                names := [
                    n for n, seen in self.starved.items() if (seen >= LEAST_TOKENS) == has_some
                ]
            )
        ]


def signs_of(weight: Tensor, cols: int) -> list[str]:
    """What identifies a weight under any name and in any dtype. A file may hold its two halves
    apart, or its even and odd rows, so their first rows count too."""
    if weight.is_meta or not weight.is_floating_point() or weight.shape[1:] != (cols,):
        return []  # offloaded, or packed
    rows = sorted({0, min(1, len(weight) - 1), len(weight) // 2})
    bits = (weight.detach()[row, :SIGN_COLUMNS].float().signbit().cpu().numpy() for row in rows)
    return [np.packbits(row).tobytes().hex() for row in bits]


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """The path gets all that is written, or stays as it was."""
    partial = Path(f"{os.fspath(path)}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _metadata(source: dict[str, Any], weights: dict[str, Any]) -> dict[str, str]:
    record = {"version": VERSION, "source": source, "weights": weights}
    return {KEY: json.dumps(record, separators=(",", ":"), allow_nan=False)}


def serialize(found: Collection) -> bytes:
    inputs: dict[Statistics, str] = {}
    weights = {
        name: {
            "input": inputs.setdefault(s, name),
            "tokens": s.tokens,
            "signs": found.signs.get(name, []),
        }
        for name, s in found.items()
    }
    tensors = {}
    for s, name in inputs.items():
        tensors[f"{name}.mean_squares"] = s.mean_squares
        if s.factors is not None:
            tensors[f"{name}.factors"] = s.factors
        if s.amax is not None:
            tensors[f"{name}.amax"] = torch.tensor(s.amax, dtype=torch.float32)
    for name, ranges in found.cache_ranges.items():
        for field, amax in ranges._asdict().items():
            tensors[f"{name}.{field}"] = torch.tensor(amax, dtype=torch.float32)
    return safetensors.torch.save(tensors, _metadata(found.source, weights))


def join(path: Path, pieces: list[Path], source: dict[str, Any]) -> None:
    """Makes one file of several. safetensors would need them all in memory, and the statistics of
    a large model's experts take gigabytes."""
    header, weights, starts, size = {}, dict[str, Any](), {}, 0
    for piece in pieces:
        with piece.open("rb") as file:
            entries = json.loads(file.read(int.from_bytes(file.read(8), "little")))
            starts[piece] = file.tell()
        weights |= json.loads(entries.pop("__metadata__")[KEY])["weights"]
        for name, entry in entries.items():
            header[name] = entry | {"data_offsets": [size + at for at in entry["data_offsets"]]}
        size += piece.stat().st_size - starts[piece]
    text = json.dumps({"__metadata__": _metadata(source, weights), **header}).encode()
    text += b" " * (-len(text) % 8)
    with replacing(path) as out:
        out.write(len(text).to_bytes(8, "little") + text)
        for piece, start in starts.items():
            with piece.open("rb") as file:
                file.seek(start)
                shutil.copyfileobj(file, out)


def read_record(path: str | os.PathLike[str]) -> str | None:
    try:
        with safetensors.safe_open(path, "pt") as file:
            return (file.metadata() or {}).get(KEY)
    except safetensors.SafetensorError:
        return None


def load(path: str | os.PathLike[str]) -> Collection:
    """A file's statistics, by the name of each weight."""
    record = json.loads(read_record(path) or "{}")
    if not record:
        raise Error(f"{path} is not a file of statistics from mxcvt.calibrate")
    if record["version"] > VERSION:
        raise Error(f"{path} was written by a newer mxcvt, in version {record['version']}; upgrade")
    tensors = safetensors.torch.load_file(path)

    @functools.cache
    def statistics(input: str, tokens: int | None) -> Statistics:
        amax = tensors.get(f"{input}.amax")
        arrays = tensors[f"{input}.mean_squares"], tensors.get(f"{input}.factors")
        return Statistics(*arrays, None if amax is None else float(amax), tokens)

    found = Collection()
    found.source = record.get("source", {})
    for name, weight in record["weights"].items():
        found[name] = statistics(weight["input"], weight.get("tokens"))
        found.signs[name] = weight.get("signs", [])
    for name in (key.removesuffix(".key_amax") for key in tensors if key.endswith(".key_amax")):
        ranges = (float(tensors[f"{name}.{field}"]) for field in CacheRange._fields)
        found.cache_ranges[name] = CacheRange(*ranges)
    return found
