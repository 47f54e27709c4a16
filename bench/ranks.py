"""Statistics of a lower rank, without collecting again."""

import dataclasses
import functools

from mxcvt import calibrate


def save_with_rank(source: str, rank: int, out: str) -> None:
    """The leading factors come first."""
    cut = functools.cache(
        lambda s: dataclasses.replace(s, factors=s.factors[:, :rank].contiguous() if rank else None)
    )
    found = calibrate.load(source)
    found.update({name: cut(s) for name, s in found.items()})
    found.save(out)
