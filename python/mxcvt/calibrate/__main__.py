"""Collects statistics of a language model's inputs, for `mxcvt quantize --calibration`."""

import argparse
import os
import sys
import time
from pathlib import Path

from .._library import MAX_RANK, Error
from ._collect import DEFAULT_RANK
from ._file import read_record

DEFAULT_TOKENS = 8192


def parse_arguments(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m mxcvt.calibrate", description=__doc__, allow_abbrev=False
    )
    add = parser.add_argument
    add("model", metavar="MODEL", help="a Hugging Face folder, or a model's name on the Hub")
    add("stats", metavar="STATS", type=Path, help="the safetensors file to write")
    add(
        "--text", metavar="FILE", type=Path, help="read this, instead of text that the model writes"
    )
    add(
        "--tokens",
        metavar="N",
        type=int,
        default=DEFAULT_TOKENS,
        help="how many to read (%(default)s); experts need more",
    )
    add(
        "--rank",
        metavar="N",
        type=int,
        default=DEFAULT_RANK,
        help="the factors kept for each input (%(default)s); 0 keeps only importance",
    )
    add("--device", help="cpu, cuda:1 and so on; the default is every GPU, or else the CPU")
    add("--seed", metavar="N", type=int, default=0, help="of the text that the model writes")
    add("--force", action="store_true", help="replace STATS even if it is another kind of file")
    arguments = parser.parse_args(words)
    if not 0 <= arguments.rank <= MAX_RANK:
        parser.error(f"--rank takes 0 to {MAX_RANK}")
    if arguments.tokens < 1:
        parser.error("--tokens takes a whole number from 1 up")
    return arguments


def check_destination(path: Path, force: bool) -> None:
    """Better to hear of it now than after the run."""
    if not os.access(path.parent, os.W_OK) or not path.parent.is_dir() or path.is_dir():
        raise Error(f"{path}: cannot be written; name a file in a folder that exists")
    if path.exists() and not force and read_record(path) is None:
        raise Error(f"{path}: exists, and holds no statistics; add --force to replace it")


def run(arguments: argparse.Namespace) -> None:
    started = time.monotonic()
    check_destination(arguments.stats, arguments.force)
    from .. import _language as language  # which takes seconds
    from ._read import read_passages

    language.check_device(arguments.device)
    text = arguments.text and language.read_text(arguments.text)
    tokenizer = language.load_tokenizer(arguments.model)
    model = language.load_model(arguments.model, arguments.device)
    if text is None:
        passages = language.write_text(model, tokenizer, arguments.tokens, arguments.seed)
    else:
        passages = language.cut_text(model, tokenizer, text, arguments.tokens)
    collection = read_passages(model, passages, arguments.rank)
    collection.save(arguments.stats)
    for line in collection.shortfalls():
        print(f"warning: {line}; more --tokens may help", file=sys.stderr)
    print(
        f"{arguments.stats}: statistics for {len(collection)} weights from "
        f"{sum(map(len, passages))} tokens, {arguments.stats.stat().st_size / 1e6:.1f} MB "
        f"in {time.monotonic() - started:.0f} s"
    )


if __name__ == "__main__":
    try:
        run(parse_arguments(sys.argv[1:]))
    except ModuleNotFoundError as error:
        sys.exit(f"mxcvt.calibrate: {error}; pip install 'mxcvt[calibrate]'")
    except (ValueError, OSError) as error:
        sys.exit(f"mxcvt.calibrate: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
