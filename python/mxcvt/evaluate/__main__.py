"""Measures how far quantized models' predictions are from the original's."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

from .. import _tool
from .._language.checkpoint import Checkpoint
from .._library import Error
from . import _report
from ._report import Result

DEFAULT_TOKENS = 4096
# Added to --seed, so that a model is not judged on the text that it was calibrated on.
SEED_OFFSET = 1 << 31


def parse_arguments(words: list[str]) -> argparse.Namespace:
    parser = _tool.new_parser("evaluate", __doc__, DEFAULT_TOKENS)
    add = parser.add_argument
    add("original", metavar="ORIGINAL", help="a Hugging Face folder, or a model's name on the Hub")
    add("quantized", metavar="QUANTIZED", nargs="+", help="such a model, or a file of its weights")
    add("--plot", metavar="FILE", type=Path, help="draw size against KL, as .png, .svg or .pdf")
    add("--json", action="store_true", help="print a line of JSON for each QUANTIZED")
    arguments = parser.parse_intermixed_args(words)
    if arguments.plot and arguments.plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        parser.error("--plot takes a file whose name ends in .png, .svg or .pdf")
    return arguments


def evaluate(
    original: Checkpoint, others: list[Checkpoint], arguments: argparse.Namespace
) -> Iterator[Result]:
    """One model is in memory at a time."""
    _tool.require(*_tool.FOR_MODELS)
    from .._language import loading, writing  # which takes seconds
    from .._language import text as texts
    from ._divergence import Reference
    from ._loading import loaded

    loading.check_device(arguments.device)
    text = arguments.text and texts.read_text(arguments.text)
    tokenizer = loading.load_tokenizer(str(original.path))
    with loaded(original, arguments.device) as (model, rounding):
        if text is None:
            seed = arguments.seed + SEED_OFFSET
            passages = writing.write_text(model, tokenizer, arguments.tokens, seed)
        else:
            passages = texts.cut_text(model, tokenizer, text, arguments.tokens)
        with rounding:
            reference = Reference(model, passages, _report.shown(original.name))
        config = model.config
    for other in others:
        del model
        with loaded(other, arguments.device, config) as (model, rounding), rounding:
            score = reference.score(model, _report.shown(other.name))
        yield Result(other.name, other.size, bool(rounding.by_row), **score._asdict())


def run(arguments: argparse.Namespace) -> None:
    if arguments.plot:
        _tool.check_writable(arguments.plot)
        _tool.require("matplotlib")
    original, *quantized = map(Checkpoint, [arguments.original, *arguments.quantized])
    others = [each for each in quantized if not each.is_gguf]
    if others and not original.has_config:
        raise Error(f"{original.name}: ORIGINAL must be a model's folder, with its config.json")
    if arguments.plot and not others:
        raise Error("--plot has nothing to draw, since llama-perplexity scores GGUF; leave it out")

    results = []
    for result in evaluate(original, others, arguments) if others else ():
        results.append(result)
        if arguments.json:
            _report.print_json(result._asdict())
    if results and not arguments.json:
        _report.print_table(original, results, arguments.text)
    if ggufs := [each for each in quantized if each.is_gguf]:
        _report.print_gguf_commands(original, ggufs, arguments)
    if arguments.plot:
        _report.draw(results, arguments.plot)


def main() -> None:
    with _tool.exiting_on_failure("evaluate"):
        run(parse_arguments(sys.argv[1:]))


if __name__ == "__main__":
    main()
