"""Rounding a running model's activations as an engine does, on any device."""

import hashlib
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

TOKEN, TENSOR = 0, -1  # in place of a block's length


class Element(NamedTuple):
    mantissa_bits: int
    least_exponent: int  # of a normal number
    largest: float

    def nearest(self, x: Tensor) -> Tensor:
        """With ties to even, and saturating."""
        x = x.clamp(-self.largest, self.largest)
        exponents = (x.frexp().exponent - 1).clamp(min=self.least_exponent)
        spacing = (exponents - self.mantissa_bits).float().exp2()
        return (x / spacing).round() * spacing


E4M3, E2M3, E3M2, E2M1 = (
    Element(3, -6, 448),
    Element(3, 0, 7.5),
    Element(2, -2, 28),
    Element(1, 0, 6),
)
INT8 = Element(7, 7, 127)  # whose values are all subnormal, and so evenly spaced


class Rounding(NamedTuple):
    element: Element
    block: int  # the values that share a scale
    scales: str = "f32"  # or "e8m0", or "e4m3" under a tensor scale
    stored: float | None = None  # the checkpoint's scale, or its tensor scale

    def _scales(self, amax: Tensor) -> Tensor:
        largest = self.element.largest
        if self.scales == "e8m0":  # the rules that the command gives weights: even, and FP8's rceil
            return ((amax / 1.75).log2().ceil() - math.floor(math.log2(largest))).exp2()
        if self.scales == "e4m3":  # which may be subnormal, or zero, unlike a weight's
            outer = self.stored or amax.max().clamp(min=1e-20) / (largest * E4M3.largest)
            return E4M3.nearest(amax / largest / outer) * outer
        return torch.full_like(amax, self.stored) if self.stored else amax / largest

    def __call__(self, x: Tensor) -> Tensor:
        length = {TOKEN: x.shape[-1], TENSOR: x.numel()}.get(self.block, self.block)
        padded = torch.nn.functional.pad(x, (0, -x.shape[-1] % length if self.block > 0 else 0))
        blocks = padded.float().reshape(-1, length)
        scales = self._scales(blocks.abs().amax(1, keepdim=True))
        rounded = torch.where(scales == 0, 0, self.element.nearest(blocks / scales) * scales)
        return rounded.view(padded.shape)[..., : x.shape[-1]].to(x.dtype)


def _digest(row: Tensor) -> bytes:
    return hashlib.sha256(row.detach().float().cpu().numpy().tobytes()).digest()


class RoundingInputs(TorchFunctionMode):
    """Rounds what the weights that were added are multiplied by.

    transformers renames, stacks and transposes weights as it loads them, and experts have no
    modules to hook. So a weight is known by its first row, wherever it is in a product.
    """

    def __init__(self) -> None:
        super().__init__()
        self.by_row: dict[bytes, Rounding] = {}
        self.has_rounded = False

    def add(self, weight: Tensor, rounding: Rounding) -> None:
        """A matrix or a stack, which may lie either way round."""
        for matrix in weight.reshape(-1, *weight.shape[-2:]):
            self.by_row |= {_digest(matrix[0]): rounding, _digest(matrix[:, 0]): rounding}

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kind = getattr(func, "__name__", "")
        at = int(kind == "addmm")  # where the input is, and then the weight
        is_product = kind in ("linear", "addmm", "matmul", "mm", "bmm") and len(args) > at + 1
        if self.by_row and is_product and args[at].numel() and args[at + 1].ndim in (2, 3):
            matrix = args[at + 1][0] if args[at + 1].ndim == 3 else args[at + 1]
            if rounding := self.by_row.get(
                _digest(matrix[0] if kind == "linear" else matrix[:, 0])
            ):
                args = (*args[:at], rounding(args[at]), *args[at + 1 :])
                self.has_rounded = True
        return func(*args, **(kwargs or {}))
