"""Statistics of a lower rank, without collecting again."""

import dataclasses
import functools
import json

from mxcvt import calibrate
from mxcvt.calibrate import _file


def save_with_rank(source: str, rank: int, out: str) -> None:
    """The leading factors come first."""
    record = json.loads(_file.read_record(source) or "")["weights"]
    cut = functools.cache(
        lambda s: dataclasses.replace(s, factors=s.factors[:, :rank].contiguous() if rank else None)
    )
    found = calibrate.load(source)
    shared = {name: cut(found[weight["input"]]) for name, weight in record.items()}
    _file.save(out, shared, {name: weight["signs"] for name, weight in record.items()})
