"""Prints the microseconds that calls on 32 elements take from Python, as JSON for speed.py."""

import json
import statistics
import timeit
from collections.abc import Callable
from functools import partial

import torch

import mxcvt

calls: dict[str, list[Callable[[], object] | None]] = {}
for name, x in ("torch", torch.ones(32)), ("NumPy", torch.ones(32).numpy()):
    q, codes = mxcvt.quantize(x, "mxfp4"), mxcvt.convert(x, "e4m3")
    plain = (
        partial(mxcvt.quantize, x, "mxfp4"),
        partial(mxcvt.dequantize, q),
        partial(mxcvt.convert, x, "e4m3"),
    )
    by_rows = partial(mxcvt.dequantize, mxcvt.quantize(x[None], "mxfp4"), rows=0)
    outputs = q, mxcvt.dequantize(q), codes
    calls[name] = [*plain, by_rows]
    calls[f"{name}, with `out=`"] = [
        *(partial(f, out=out) for f, out in zip(plain, outputs, strict=True)),
        None,
    ]


def microseconds(call: Callable[[], object] | None) -> float | None:
    return statistics.median(timeit.repeat(call, number=1000, repeat=45)) * 1000 if call else None


print(json.dumps({name: [microseconds(call) for call in row] for name, row in calls.items()}))
