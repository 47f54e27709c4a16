"""What `mxcvt calibrate` and `mxcvt evaluate` share, and need before torch is imported."""

import argparse
import contextlib
import importlib.util
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from ._library import Error

FOR_MODELS = "torch", "transformers", "accelerate", "safetensors", "tqdm"


def new_parser(tool: str, description: str | None, tokens: int) -> argparse.ArgumentParser:
    """With the options that say what text a model reads, and where it runs."""

    def count(word: str) -> int:
        if not word.isdecimal() or int(word) < 1:
            raise argparse.ArgumentTypeError("it takes a whole number from 1 up")
        return int(word)

    parser = argparse.ArgumentParser(f"mxcvt {tool}", description=description, allow_abbrev=False)
    add = parser.add_argument
    add(
        "--text", metavar="FILE", type=Path, help="read this, instead of text that the model writes"
    )
    add("--tokens", metavar="N", type=count, default=tokens, help="how many to read (%(default)s)")
    add("--seed", metavar="N", type=int, default=0, help="of the text that the model writes")
    add("--device", help="cpu, cuda:1 and so on; the default is every GPU, or else the CPU")
    return parser


def require(*packages: str) -> None:
    if missing := [name for name in packages if not importlib.util.find_spec(name)]:
        raise ModuleNotFoundError(f"it needs {', '.join(missing)}")


def check_writable(path: Path) -> None:
    """Better to hear of it now than after the run."""
    if not os.access(path.parent, os.W_OK) or not path.parent.is_dir() or path.is_dir():
        raise Error(f"{path}: cannot be written; name a file in a folder that exists")


@contextlib.contextmanager
def exiting_on_failure(tool: str) -> Iterator[None]:
    """The package has an extra of each tool's name."""
    try:
        yield
    except ModuleNotFoundError as error:
        sys.exit(f"mxcvt {tool}: {error}; pip install 'mxcvt[{tool}]'")
    except (ValueError, OSError) as error:
        sys.exit(f"mxcvt {tool}: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
