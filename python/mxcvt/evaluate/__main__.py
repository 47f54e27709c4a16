"""Measures how far quantized models' predictions are from the original's."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

from .. import _tool
from .._language.checkpoint import Checkpoint
from .._library import Error
from . import _card, _report
from ._report import Result

DEFAULT_TOKENS = 4096


def parse_arguments(words: list[str]) -> argparse.Namespace:
    parser = _tool.new_parser("evaluate", __doc__, DEFAULT_TOKENS)
    add = parser.add_argument
    add("original", metavar="ORIGINAL", help="a Hugging Face folder, or a model's name on the Hub")
    add("quantized", metavar="QUANTIZED", nargs="+", help="such a model, or a file of its weights")
    add("--plot", metavar="FILE", type=Path, help="draw size against KL, as .png, .svg or .pdf")
    add("--card", action="store_true", help="add the figures to the README.md in each QUANTIZED")
    add("--json", action="store_true", help="print a line of JSON for each QUANTIZED")
    arguments = parser.parse_intermixed_args(words)
    _tool.check_text(parser, arguments)
    if arguments.plot and arguments.plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        parser.error("--plot takes a file whose name ends in .png, .svg or .pdf")
    return arguments


def _evaluate(
    original: Checkpoint, others: list[Checkpoint], arguments: argparse.Namespace
) -> Iterator[Result]:
    _tool.require(*_tool.FOR_MODELS)
    from ._run import evaluate  # which takes seconds

    return evaluate(original, others, arguments)


def run(arguments: argparse.Namespace) -> None:
    if arguments.plot:
        _tool.check_writable(arguments.plot)
        _tool.require("matplotlib")
    for name in arguments.quantized if arguments.card else ():
        _card.check_card(name)
    original, *quantized = map(Checkpoint, [arguments.original, *arguments.quantized])
    others = [each for each in quantized if not each.is_gguf]
    if others and not original.has_config:
        raise Error(f"{original.name}: ORIGINAL must be a model's folder, with its config.json")
    if arguments.plot and not others:
        raise Error("--plot has nothing to draw, since llama-perplexity scores GGUF; leave it out")

    results = []
    for result in _evaluate(original, others, arguments) if others else ():
        results.append(result)
        if arguments.card:
            _card.add_to_card(result, arguments)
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
