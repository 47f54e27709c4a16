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
    add(
        "--force",
        action="store_true",
        help="replace STATS even if it is another kind of file, or discard an interrupted run",
    )
    add(
        "--resume",
        action="store_true",
        help="go on from the blocks that an interrupted run finished",
    )
    arguments = parser.parse_args(words)
    _tool.check_text(parser, arguments)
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
    from ._run import calibrate  # which takes seconds

    weights, tokens, shortfalls = calibrate(arguments)
    for line in shortfalls:
        print(f"warning: {line}; more --tokens may help", file=sys.stderr)
    print(
        f"{_tool.shown(arguments.stats)}: statistics for {weights} weights from "
        f"{tokens} tokens, {arguments.stats.stat().st_size / 1e6:.1f} MB "
        f"in {time.monotonic() - started:.0f} s"
    )


def main() -> None:
    with _tool.exiting_on_failure("calibrate"):
        run(parse_arguments(sys.argv[1:]))


if __name__ == "__main__":
    main()
