"""Measures what each format and scale rule does to real models, for docs/choosing.md.

Then calibration.py does so for calibrated rounding and for GPTQ.
"""

import math
import platform
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import calibration
import matplotlib.pyplot as plt
import report
import torch
from compressed_tensors.quantization import fake_quantize as their_fake_quantize
from compressed_tensors.quantization import preset_name_to_scheme
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from divergence import Judge
from pretrained import GPT2, SMOL, projections, shared_amax
from torch import Tensor

import mxcvt
from mxcvt.torch import fake_quantize

MODELS = {"SmolLM2": SMOL, "GPT-2": GPT2}
MX_RULES = ("floor", "ceil", "rceil", "even")
PEER, PEER_PRESETS = (
    "compressed-tensors",
    {"nvfp4": "NVFP4A16", "mxfp4": "MXFP4A16", "mxfp8": "MXFP8A16"},
)


class Result(NamedTuple):
    snr: float
    kl: float
    perplexity: float


def by_compressed_tensors(weight: Tensor, amax: float, preset: str) -> Any:
    """Its default: the scale that each group's least and greatest values give."""
    arguments = preset_name_to_scheme(preset, ["Linear"]).weights
    groups = weight.view(len(weight), -1, arguments.group_size)
    bound = torch.tensor(amax)
    overall = generate_gparam(-bound, bound) if preset == "NVFP4A16" else None
    scale, zero = calculate_qparams(groups.amin(2), groups.amax(2), arguments, overall)
    return their_fake_quantize(weight, scale, zero, arguments, global_scale=overall)


def by_mxcvt(weight: Tensor, amax: float, format: str, rule: str) -> Tensor:
    is_shared = format in ("nvfp4", "fp8_tensor")
    return fake_quantize(weight, format, scale_rule=rule, amax=amax if is_shared else None)


def bits_per_weight(format: str) -> float:
    return 8 * mxcvt.quantize(torch.zeros(1024, 4096), format).nbytes / (1024 * 4096)


def cases() -> Iterator[tuple[str, str, Callable[[Tensor, float], Tensor]]]:
    for format in sorted(mxcvt.FORMATS, key=bits_per_weight):
        rules = MX_RULES if format.startswith("mx") else ("amax",)
        for rule in (*rules, "search") if format.endswith("fp4") else rules:
            yield format, rule, partial(by_mxcvt, format=format, rule=rule)
        if format in PEER_PRESETS:
            yield format, PEER, partial(by_compressed_tensors, preset=PEER_PRESETS[format])


def measure(name: str) -> dict[tuple[str, str], Result]:
    judge = Judge(name)
    linears = projections(judge.model)
    weights, maxima = [module.weight for module in linears.values()], shared_amax(linears).values()
    originals = [weight.clone() for weight in weights]

    def evaluate(change: Callable[[Tensor, float], Tensor]) -> Result:
        signal = noise = 0.0
        for weight, original, amax in zip(weights, originals, maxima, strict=True):
            weight.copy_(change(original, amax))
            signal += float(original.square().sum())
            noise += float((weight - original).square().sum())
        score = judge.score()
        snr = 10 * math.log10(signal / noise) if noise else math.inf
        return Result(snr, score.kl, score.perplexity)

    results = {("unquantized", ""): evaluate(lambda weight, _: weight)}
    for format, rule, change in cases():
        results[format, rule] = evaluate(change)
        print(name, format, rule, results[format, rule], flush=True)
    return results


def draw(results: dict[str, dict[tuple[str, str], Result]]) -> None:
    figure, panels = plt.subplots(
        1, len(results), sharey=True, figsize=(10, 4.5), layout="constrained"
    )
    for panel, (model, by_case) in zip(panels, results.items(), strict=True):
        for format in mxcvt.FORMATS:
            bits = bits_per_weight(format)
            kls = {rule: r.kl for (name, rule), r in by_case.items() if name == format}
            best = min((rule for rule in kls if rule != PEER), key=kls.__getitem__)
            panel.plot(
                [bits] * len(kls), list(kls.values()), ".", color=report.GREY, label="other rules"
            )
            panel.plot(bits, kls[best], "o", color=report.BLUE, label="best rule")
            if PEER in kls:
                panel.plot(bits, kls[PEER], "x", color=report.ORANGE, label=f"{PEER}' default")
            if format not in ("fp8_tensor", "fp8_block"):  # which would overprint fp8_channel
                left = format == "fp8_channel"
                panel.annotate(
                    "fp8_*" if left else f"{format}, {best}",
                    (bits, kls[best]),
                    (-7 if left else 7, -3),
                    textcoords="offset points",
                    ha="right" if left else "left",
                    fontsize=8,
                )
        panel.set(title=model, xlabel="bits per weight", yscale="log", xlim=(4, 9.8))
    panels[0].set_ylabel("KL divergence from the unquantized model, nats per token")
    handles, labels = panels[0].get_legend_handles_labels()
    unique = dict(zip(labels, handles, strict=True))
    panels[0].legend(unique.values(), unique.keys(), frameon=False, loc="lower left")
    report.save_chart(figure, "accuracy.png")


def compare_formats() -> None:
    results = {label: measure(name) for label, name in MODELS.items()}
    header = ["Format", "Bits", "Rule"]
    header += [f"{model}: {what}" for model in results for what in ("SNR, dB", "KL", "perplexity")]
    rows = []
    for format, rule in next(iter(results.values())):
        rows.append([format, f"{bits_per_weight(format):.2f}" if rule else "", rule])
        for r in (by_case[format, rule] for by_case in results.values()):
            rows[-1] += [f"{r.snr:.2f}" if rule else "", f"{r.kl:.4f}", f"{r.perplexity:.2f}"]
    packages = report.versions("torch", "transformers", "compressed-tensors")
    report.publish(
        "choosing.md",
        "accuracy",
        f"{report.table(header, rows)}\n\nWith Python {platform.python_version()}, {packages}.",
    )
    draw(results)


if __name__ == "__main__":
    parts = sys.argv[1:] or ["formats", "calibration"]
    if "formats" in parts:
        compare_formats()
    if "calibration" in parts:
        calibration.main(resume="resume" in parts)
