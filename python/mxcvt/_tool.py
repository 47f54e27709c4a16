"""What `mxcvt calibrate` and `mxcvt evaluate` share, and need before torch is imported."""

import argparse
import contextlib
import importlib.util
import math
import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from ._library import Error

FOR_MODELS = "torch", "transformers", "accelerate", "safetensors", "tqdm", "greenlet"
SHORTEST_PASSAGE = 8


def whole_number(least: int) -> Callable[[str], int]:
    def parse(word: str) -> int:
        if not word.isdecimal() or int(word) < least:
            raise argparse.ArgumentTypeError(f"it takes a whole number from {least} up")
        return int(word)

    return parse


def seed(word: str) -> int:
    """torch takes only 64 bits, and evaluate adds to it."""
    return int(word) % 2**63


def size(word: str) -> int:
    """As the command's --size: GB is 10^9, and GiB is 2^30."""
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) *(?:([kmgt])(i(?=b))?)?b?", word.lower())
    if not match or not 0 < float(match[1]) < 1e18:
        raise argparse.ArgumentTypeError("it takes a size such as 2GB, 1.5GiB or 1500MB")
    unit: int = (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " ")
    return math.ceil(float(match[1]) * unit)


def new_parser(tool: str, description: str | None, tokens: int) -> argparse.ArgumentParser:
    """With the options that say what text a model reads, and where it runs."""
    parser = argparse.ArgumentParser(f"mxcvt {tool}", description=description, allow_abbrev=False)
    add = parser.add_argument
    add(
        "--text",
        metavar="DATA",
        help="read this, instead of text that the model writes: a file of plain text, JSONL, JSON, "
        "CSV or Parquet, or a data set on the Hub, as OWNER/NAME or OWNER/NAME:SUBSET",
    )
    add(
        "--column", metavar="NAME", help="the column of DATA that has the text or the conversations"
    )
    add(
        "--tokens",
        metavar="N",
        type=whole_number(1),
        default=tokens,
        help="how many tokens to read (%(default)s)",
    )
    add(
        "--length",
        metavar="N",
        type=whole_number(SHORTEST_PASSAGE),
        help="the most tokens in a passage (256)",
    )
    add(
        "--seed",
        metavar="N",
        type=seed,
        default=0,
        help="chooses the text that is written or sampled",
    )
    add("--device", help="cpu, cuda:1 and so on; the default is every GPU, or else the CPU")
    add(
        "--memory",
        metavar="SIZE",
        type=size,
        help="the most memory to use on that device, such as 2GB; the default is what is free. "
        "A model that does not fit is read block by block, and needs --text",
    )
    add(
        "--trust-remote-code",
        action="store_true",
        help="run the Python code that a model comes with",
    )
    return parser


def check_text(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> None:
    if arguments.text == "":
        parser.error("--text is empty")
    if arguments.column and not arguments.text:
        parser.error("--column needs --text")


def shown(name: object) -> str:
    """A path may hold control characters."""
    return str(name) if str(name).isprintable() else ascii(str(name))


def require(*packages: str) -> None:
    if missing := [name for name in packages if not importlib.util.find_spec(name)]:
        raise ModuleNotFoundError(f"it needs {', '.join(missing)}")


def check_writable(path: Path) -> None:
    """Better to hear of it now than after the run."""
    if not os.access(path.parent, os.W_OK) or not path.parent.is_dir() or path.is_dir():
        raise Error(f"{path}: cannot be written; name a file in a folder that exists")


def _explain(error: Exception) -> str:
    message = "\n".join(map(shown, str(error).strip().splitlines()))
    if "trust_remote_code=True" in message:
        return (
            "the model comes with code of its own; read that, and add --trust-remote-code to run it"
        )
    if isinstance(error, MemoryError) or re.search("out of memory|allocate memory", message):
        return "out of memory; give --memory a lower bound, or lower --tokens or --length"
    if isinstance(error, ValueError | OSError):
        return message
    return f"{type(error).__name__}: {message}; PYTHONDEVMODE=1 shows where it was raised"


@contextlib.contextmanager
def exiting_on_failure(tool: str) -> Iterator[None]:
    """The package has an extra of each tool's name."""
    try:
        yield
    except ModuleNotFoundError as error:
        sys.exit(f"mxcvt {tool}: {error}; pip install 'mxcvt[{tool}]'")
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        sys.exit(f"mxcvt {tool}: {_explain(error)}")
    except KeyboardInterrupt:
        sys.exit(130)
