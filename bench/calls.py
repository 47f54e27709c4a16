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


# The calls take turns, so that a busy neighbour slows them all alike.
timed = [call for row in calls.values() for call in row if call]
rounds = [{call: timeit.timeit(call, number=1000) * 1000 for call in timed} for _ in range(101)]
medians = {call: statistics.median(each[call] for each in rounds) for call in timed}
print(
    json.dumps(
        {name: [medians[call] if call else None for call in row] for name, row in calls.items()}
    )
)
