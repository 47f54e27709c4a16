"""Quick arithmetic on a CPU for a model of 16-bit floats."""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

WIDENED_AT_ONCE = 1 << 20  # weights, which stay in the cache


class Widening(TorchFunctionMode):
    """Most CPUs multiply 16-bit floats several times slower than f32, and a model in f32 would
    take twice the memory. So each weight is widened a piece at a time."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is not torch.nn.functional.linear or kwargs or not args[0].is_cpu:
            return func(*args, **(kwargs or {}))
        x, weight, bias = args[0], args[1], args[2] if len(args) > 2 else None
        if x.dtype not in (torch.bfloat16, torch.float16) or weight.ndim != 2:
            return func(*args)
        wide, out = x.float(), x.new_empty(*x.shape[:-1], len(weight))
        step = max(WIDENED_AT_ONCE // x.shape[-1], 256)
        for rows in (slice(first, first + step) for first in range(0, len(weight), step)):
            out[..., rows] = func(
                wide, weight[rows].float(), bias if bias is None else bias[rows].float()
            )
        return out
