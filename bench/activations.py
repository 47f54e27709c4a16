"""Measures fixed scales of nvfp4 activations, for docs/engines.md. An engine finds each block's
scale as it runs, but the scale above those is in the checkpoint."""

from collections.abc import Callable
from functools import partial

import report
import torch
import transformers
from accuracy import MODELS, passages
from torch import Tensor

from mxcvt.torch import fake_quantize

FP4_VALUES = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
SCALES = (1, 2, 4, 8, 16)


def as_an_engine(x: Tensor, scale: float) -> Tensor:
    """Unlike a weight's, a block's scale may be subnormal, or zero."""
    blocks = x.unflatten(-1, (-1, 16))
    ideal = blocks.abs().amax(-1, keepdim=True) / (6 * scale)
    scales = ideal.clamp(max=448).to(torch.float8_e4m3fn).float() * scale
    scaled = (blocks / scales).nan_to_num(0)
    codes = torch.bucketize(scaled.abs(), (FP4_VALUES[1:] + FP4_VALUES[:-1]) / 2)
    return (FP4_VALUES[codes] * scaled.sign() * scales).flatten(-2)


@torch.no_grad()
def main() -> None:
    name = MODELS["SmolLM2"]
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokens = passages(name)
    reference = [model(passage[None]).logits[0].log_softmax(1) for passage in tokens]
    linears = [m for m in model.model.modules() if isinstance(m, torch.nn.Linear)]
    for linear in linears:
        linear.weight.copy_(fake_quantize(linear.weight, "nvfp4", scale_rule="search"))

    def divergence(change: Callable[[Tensor], Tensor]) -> str:
        hooks = [m.register_forward_pre_hook(lambda _, inputs: change(*inputs)) for m in linears]
        total = 0.0
        for passage, expected in zip(tokens, reference, strict=True):
            found = model(passage[None]).logits[0].log_softmax(1)
            total += float((expected.exp() * (expected - found)).sum(1).mean())
        for hook in hooks:
            hook.remove()
        return f"{total / len(tokens):.3f}"

    rows = [["Wide", "", divergence(torch.clone)]]
    rows += [
        [f"Scale {scale}", f"{2688 * scale}", divergence(partial(as_an_engine, scale=scale))]
        for scale in SCALES
    ]
    report.publish(
        "engines.md", "activations", report.table(["Activations", "Clip at", "KL"], rows)
    )


if __name__ == "__main__":
    main()
