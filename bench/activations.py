"""Measures fixed and calibrated scales of activations, for docs/engines.md."""

from collections.abc import Callable

import report
from divergence import Judge, with_own_text
from pretrained import SMOL, projections, shared_amax
from torch import Tensor

from mxcvt import Statistics
from mxcvt.calibrate._read import read_passages
from mxcvt.evaluate._configs import USUAL
from mxcvt.torch import fake_quantize

# The scale of most inputs, and that of down projections'.
SCALES = {"1": (1, 1), "1, and 4 in down projections": (1, 4), "4": (4, 4), "16": (16, 16)}
HEADROOMS = (1, 2, 4)


def measure(found: dict[str, Statistics], format: str, rule: str, largest: int) -> list[str]:
    def rounding(x: Tensor, scale: float) -> Tensor:
        return USUAL[format]._replace(stored=scale)(x)

    judge = Judge(SMOL)
    linears = projections(judge.model)
    for name, amax in shared_amax(linears).items():
        weight = linears[name].weight
        weight.copy_(fake_quantize(weight, format, scale_rule=rule, amax=amax))

    def divergence(change: Callable[[Tensor, str], Tensor]) -> str:
        hooks = [
            module.register_forward_pre_hook(lambda _, x, name=name: change(x[0], name))
            for name, module in linears.items()
        ]
        kl = judge.score().kl
        for hook in hooks:
            hook.remove()
        return f"{kl:.3f}"

    def calibrated(headroom: int) -> str:
        return divergence(
            lambda x, name: rounding(x, headroom * (found[f"{name}.weight"].amax or 0) / largest)
        )

    def fixed(scales: tuple[int, int]) -> str:
        return divergence(lambda x, name: rounding(x, scales["down" in name]))

    unquantized = divergence(lambda x, _: x)
    ideal = divergence(lambda x, _: rounding(x, float(x.abs().max()) / largest))
    return [unquantized, ideal, *map(calibrated, HEADROOMS), *map(fixed, SCALES.values())]


def main() -> None:
    found = read_passages(*with_own_text(SMOL), rank=0)
    labels = ["None: activations are not quantized", "From each input's largest value"]
    labels += [
        *(f"From {headroom} x the largest in calibration" for headroom in HEADROOMS),
        *SCALES,
    ]
    columns = (
        measure(found, "nvfp4", "search", 2688),
        measure(found, "fp8_tensor", "amax", 448),
    )
    rows = [[*row] for row in zip(labels, *columns, strict=True)]
    header = ["Scale of activations", "nvfp4: KL", "fp8_tensor: KL"]
    report.publish("engines.md", "activations", report.table(header, rows))


if __name__ == "__main__":
    main()
