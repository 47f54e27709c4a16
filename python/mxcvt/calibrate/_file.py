"""The file of statistics, as docs/calibration.md describes it."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from .._library import Error
from .._statistics import Statistics

KEY, VERSION = "mxcvt_statistics", 1
SIGN_COLUMNS = 128


def signs_of(weight: Tensor, cols: int) -> list[str]:
    """What identifies a weight under any name and in any dtype. A file may hold its two halves
    apart, or its even and odd rows, so their first rows count too."""
    if weight.is_meta or not weight.is_floating_point() or weight.shape[1:] != (cols,):
        return []  # offloaded, or packed
    rows = sorted({0, min(1, len(weight) - 1), len(weight) // 2})
    bits = (weight.detach()[row, :SIGN_COLUMNS].float().signbit().cpu().numpy() for row in rows)
    return [np.packbits(row).tobytes().hex() for row in bits]


def save(
    path: str | os.PathLike[str], found: Mapping[str, Statistics], signs: Mapping[str, list[str]]
) -> None:
    inputs: dict[Statistics, str] = {}
    weights = {
        name: {
            "input": inputs.setdefault(s, name),
            "tokens": s.tokens,
            "signs": signs.get(name, []),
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
    record = json.dumps({"version": VERSION, "weights": weights}, separators=(",", ":"))
    partial = Path(f"{os.fspath(path)}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(safetensors.torch.save(tensors, {KEY: record}))
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read_record(path: str | os.PathLike[str]) -> str | None:
    try:
        with safetensors.safe_open(path, "pt") as file:
            return (file.metadata() or {}).get(KEY)
    except safetensors.SafetensorError:
        return None


def load(path: str | os.PathLike[str]) -> dict[str, Statistics]:
    """A file's statistics, by the name of each weight."""
    record = json.loads(read_record(path) or "{}")
    if not record:
        raise Error(f"{path} is not a file of statistics from mxcvt.calibrate")
    if record["version"] > VERSION:
        raise Error(f"{path} was written by a newer mxcvt, in version {record['version']}; upgrade")
    tensors = safetensors.torch.load_file(path)

    def statistics(input: str, tokens: int | None) -> Statistics:
        amax = tensors.get(f"{input}.amax")
        arrays = tensors[f"{input}.mean_squares"], tensors.get(f"{input}.factors")
        return Statistics(*arrays, None if amax is None else float(amax), tokens)

    return {name: statistics(w["input"], w.get("tokens")) for name, w in record["weights"].items()}
