"""What the tool prints and draws."""

import argparse
import json
import math
import os
import shlex
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

from .._language.checkpoint import Checkpoint
from .._tool import shown

GGUF_CONTEXT = 512  # llama-perplexity's default, of which it scores the second half


class Result(NamedTuple):
    """The fields are the keys of --json."""

    model: str
    bytes: int
    rounds_activations: bool
    rounds_kv_cache: bool
    kl: float
    kl_error: float
    top1: float
    perplexity: float
    original_perplexity: float
    tokens: int


def print_json(fields: dict[str, Any]) -> None:
    finite = {key: None if value == math.inf else value for key, value in fields.items()}
    print(json.dumps(finite), flush=True)


def _unit(size: int) -> tuple[str, float]:
    return ("GB", 1e9) if size >= 1e9 else ("MB", 1e6)


def _size(size: int) -> str:
    unit, factor = _unit(size)
    return f"{size / factor:.4g} {unit}"


def what_is_rounded(result: Result) -> str:
    """Besides the weights."""
    parts = ["activations"] * result.rounds_activations + ["KV cache"] * result.rounds_kv_cache
    return " and ".join(parts)


def print_table(original: Checkpoint, results: list[Result], text: str | None) -> None:
    def row(size: str, kl: str, top1: str, perplexity: str, model: str) -> None:
        print(f"{size:>9}  {kl:>17}  {top1:>8}  {perplexity:>10}  {model}")

    row("size", "KL", "same top", "perplexity", "model")
    row(_size(original.size), "", "", f"{results[0].original_perplexity:.2f}", shown(original.name))
    for r in results:
        rounded = what_is_rounded(r)
        model = shown(r.model) + (f", with its {rounded} rounded" if rounded else "")
        kl = f"{r.kl:.4f} +- {r.kl_error:.4f}"
        row(_size(r.bytes), kl, f"{r.top1:.1%}", f"{r.perplexity:.2f}", model)
    print(
        f"\nThese are for {results[0].tokens} tokens "
        f"{f'of {shown(text)}' if text else 'that the original wrote'}.\n"
        "KL is the divergence from the original's predictions, with its standard error.\n"
        "Lower is better: in small models, 8 bits give about 0.01, and 4 bits about 0.1."
    )


def print_gguf_commands(
    original: Checkpoint, ggufs: list[Checkpoint], arguments: argparse.Namespace
) -> None:
    def line(*words: object) -> str:
        return (subprocess.list2cmdline if os.name == "nt" else shlex.join)([*map(str, words)])

    base, logits = original.path if original.is_gguf else "original.gguf", "original.logits"
    chunks = math.ceil(arguments.tokens / (GGUF_CONTEXT / 2))
    scoring = "-f", arguments.text or "text.txt", "--chunks", chunks, "--kl-divergence-base", logits
    converting = line(
        "convert_hf_to_gguf.py", original.path, "--outtype", "bf16", "--outfile", base
    )
    first = [converting] * (not original.is_gguf) + [line("llama-perplexity", "-m", base, *scoring)]
    lasts = [line("llama-perplexity", "-m", g.path, *scoring, "--kl-divergence") for g in ggufs]
    if arguments.json:
        for gguf, last in zip(ggufs, lasts, strict=True):
            known = {"model": gguf.name, "bytes": gguf.size, "commands": [*first, last]}
            print_json(dict.fromkeys(Result._fields) | known)
        return
    where = "" if arguments.text else "put some text in text.txt, and "
    print(f"llama.cpp scores GGUF files. For their KL divergence, {where}run:")
    for command in first + lasts:
        print(f"  {shown(command)}")


def draw(results: list[Result], path: Path) -> None:
    from matplotlib.figure import Figure

    unit, factor = _unit(max(r.bytes for r in results))
    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()
    for r in results:
        point = r.bytes / factor, r.kl
        axes.errorbar(*point, yerr=r.kl_error, fmt="o", color="tab:blue", capsize=3)
        label = shown(r.model)
        axes.annotate(label, point, (6, 4), textcoords="offset points", parse_math=False)
    axes.margins(x=0.15)
    axes.set(xlabel=f"size, {unit}", ylabel="KL divergence from the original", ylim=(0, None))
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path)
