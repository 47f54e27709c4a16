"""Collects statistics of a language model's inputs, for `mxcvt quantize --calibration`."""

import argparse
import sys
import time
from pathlib import Path

from .. import _tool
from .._library import MAX_RANK, Error
from .._statistics import DEFAULT_RANK

DEFAULT_TOKENS = 8192


def parse_arguments(words: list[str]) -> argparse.Namespace:
    parser = _tool.new_parser("calibrate", __doc__, DEFAULT_TOKENS)
    add = parser.add_argument
    add("model", metavar="MODEL", help="a Hugging Face folder, or a model's name on the Hub")
    add("stats", metavar="STATS", type=Path, help="the safetensors file to write")
    add(
        "--rank",
        metavar="N",
        type=int,
        default=DEFAULT_RANK,
        help="the factors kept for each input (%(default)s); 0 keeps only importance",
    )
    add("--force", action="store_true", help="replace STATS even if it is another kind of file")
    arguments = parser.parse_args(words)
    if not 0 <= arguments.rank <= MAX_RANK:
        parser.error(f"--rank takes 0 to {MAX_RANK}")
    return arguments


def check_destination(path: Path, force: bool) -> None:
    from ._file import read_record

    _tool.check_writable(path)
    if path.exists() and not force and read_record(path) is None:
        raise Error(f"{path}: exists, and holds no statistics; add --force to replace it")


def run(arguments: argparse.Namespace) -> None:
    started = time.monotonic()
    _tool.require(*_tool.FOR_MODELS)
    check_destination(arguments.stats, arguments.force)
    from .._language import loading, writing  # which takes seconds
    from .._language import text as texts
    from ._read import read_passages

    loading.check_device(arguments.device)
    text = arguments.text and texts.read_text(arguments.text)
    tokenizer = loading.load_tokenizer(arguments.model)
    try:
        model = loading.load_model(arguments.model, arguments.device)
    except loading.UnusableError as error:
        way_out = "load the model yourself, and run it inside mxcvt.calibrate.collect()"
        raise Error(f"{error}; {way_out}") from None
    if text is None:
        passages = writing.write_text(model, tokenizer, arguments.tokens, arguments.seed)
    else:
        passages = texts.cut_text(model, tokenizer, text, arguments.tokens)
    collection = read_passages(model, passages, arguments.rank)
    collection.save(arguments.stats)
    for line in collection.shortfalls():
        print(f"warning: {line}; more --tokens may help", file=sys.stderr)
    print(
        f"{arguments.stats}: statistics for {len(collection)} weights from "
        f"{sum(map(len, passages))} tokens, {arguments.stats.stat().st_size / 1e6:.1f} MB "
        f"in {time.monotonic() - started:.0f} s"
    )


def main() -> None:
    with _tool.exiting_on_failure("calibrate"):
        run(parse_arguments(sys.argv[1:]))


if __name__ == "__main__":
    main()
