"""Quick arithmetic on a CPU for a model of 16-bit floats."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear, scaled_dot_product_attention
from torch.overrides import TorchFunctionMode

NARROW = torch.bfloat16, torch.float16
WIDENED_AT_ONCE = 1 << 20  # weights, which stay in the cache
FEW_TOKENS = 64


def _widened(x: Any) -> Any:
    return x.float() if isinstance(x, Tensor) and x.dtype in NARROW else x


class Widening(TorchFunctionMode):
    """Most CPUs multiply 16-bit floats several times slower than f32, and a model in f32 would
    take twice the memory. So each weight is widened a piece at a time."""

    def __init__(self) -> None:
        super().__init__()
        tier = torch.backends.cpu.get_cpu_capability()
        # On AMD's CPUs, it multiplies f32 up to twice as fast as MKL, which torch would call.
        has_onednn = torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
        self.uses_onednn = has_onednn and tier.startswith("AVX")
        self.multiplies_bf16 = (
            self.uses_onednn and tier == "AVX512" and torch.cpu.get_capabilities()["avx512_bf16"]
        )
        # A new one for each piece would cost as much in page faults as its product does.
        self.buffer = torch.empty(0)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        is_known = func is linear or func is scaled_dot_product_attention
        if not (is_known and args and args[0].is_cpu and args[0].dtype in NARROW):
            return func(*args, **kwargs)
        if func is scaled_dot_product_attention:
            wide = {key: _widened(value) for key, value in kwargs.items()}
            return func(*map(_widened, args), **wide).to(args[0].dtype)
        is_quick = self.multiplies_bf16 and args[0].dtype == torch.bfloat16
        if is_quick or kwargs or args[1].ndim != 2 or args[0].numel() == 0:
            return func(*args, **kwargs)
        return self._linear(*args)

    def _linear(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        cols = x.shape[-1]
        step = max(WIDENED_AT_ONCE // cols, 256)
        if len(self.buffer) < step * cols:
            self.buffer = torch.empty(step * cols, dtype=torch.float32)
        wide = x.reshape(-1, cols).float()
        out = x.new_empty(len(wide), len(weight))
        # A kernel repacks its right-hand matrix, so with few tokens they go there.
        are_few = len(wide) <= FEW_TOKENS
        wide = wide.T.contiguous() if are_few else wide.to_mkldnn() if self.uses_onednn else wide
        for rows in (slice(first, first + step) for first in range(0, len(weight), step)):
            piece = self.buffer[: weight[rows].numel()].view(-1, cols).copy_(weight[rows])
            product = (piece @ wide).T if are_few else linear(wide, piece).to_dense()
            out[:, rows] = product if bias is None else product.add_(bias[rows])
        return out.view(*x.shape[:-1], -1)
