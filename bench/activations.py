"""Measures fixed scales of activations, for docs/engines.md."""

from collections.abc import Callable

import report
import torch
import transformers
from accuracy import MODELS, passages
from torch import Tensor

from mxcvt.torch import fake_quantize

FP4_VALUES = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
# The scale of most inputs, and that of down projections'.
SCALES = {"1": (1, 1), "1, and 4 in down projections": (1, 4), "4": (4, 4), "16": (16, 16)}

Rounding = Callable[[Tensor, float], Tensor]


def in_fp8(x: Tensor, scale: float) -> Tensor:
    return (x / scale).clamp(-448, 448).to(torch.float8_e4m3fn).float() * scale


def in_nvfp4(x: Tensor, scale: float) -> Tensor:
    """Unlike a weight's, a block's scale may be subnormal, or zero."""
    blocks = x.reshape(-1, 16)
    scales = in_fp8(blocks.abs().amax(-1, keepdim=True) / 6, scale)
    scaled = (blocks / scales).nan_to_num(0)
    codes = torch.bucketize(scaled.abs(), (FP4_VALUES[1:] + FP4_VALUES[:-1]) / 2)
    return torch.reshape(FP4_VALUES[codes] * scaled.sign() * scales, x.shape)


@torch.no_grad()
def measure(format: str, rule: str, rounding: Rounding, largest: int) -> list[str]:
    name = MODELS["SmolLM2"]
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokens = passages(name)
    reference = [model(passage[None]).logits[0, :-1].log_softmax(1) for passage in tokens]
    linears = {n: m for n, m in model.model.named_modules() if isinstance(m, torch.nn.Linear)}
    for linear in linears.values():
        linear.weight.copy_(fake_quantize(linear.weight, format, scale_rule=rule))

    def divergence(change: Callable[[Tensor, bool], Tensor]) -> str:
        hooks = [
            m.register_forward_pre_hook(lambda _, x, down="down" in n: change(x[0], down))
            for n, m in linears.items()
        ]
        total = 0.0
        for passage, expected in zip(tokens, reference, strict=True):
            found = model(passage[None]).logits[0, :-1].log_softmax(1)
            total += float((expected.exp() * (expected - found)).sum(1).mean())
        for hook in hooks:
            hook.remove()
        return f"{total / len(tokens):.3f}"

    def fixed(scales: tuple[int, int]) -> str:
        return divergence(lambda x, down: rounding(x, scales[down]))

    wide = divergence(lambda x, _: x)
    ideal = divergence(lambda x, _: rounding(x, float(x.abs().max()) / largest))
    return [wide, ideal, *map(fixed, SCALES.values())]


def main() -> None:
    labels = ["None: activations stay wide", "From each input's largest value", *SCALES]
    columns = measure("nvfp4", "search", in_nvfp4, 2688), measure("fp8_tensor", "amax", in_fp8, 448)
    rows = [[*row] for row in zip(labels, *columns, strict=True)]
    header = ["Scale of activations", "nvfp4: KL", "fp8_tensor: KL"]
    report.publish("engines.md", "activations", report.table(header, rows))


if __name__ == "__main__":
    main()
