"""--card: the measured quality, in the model card that the command wrote."""

import argparse
import os
import re
import tempfile
from pathlib import Path

from .._hub import public_name
from .._library import VERSION, Error
from .._tool import check_writable, shown
from ._report import Result, what_is_rounded

START, END = "<!-- mxcvt evaluate -->", "<!-- /mxcvt evaluate -->"


def _read(card: Path) -> str:
    try:
        return card.read_text(encoding="utf-8-sig") if card.exists() else ""
    except UnicodeDecodeError:
        raise Error(f"{card}: is not UTF-8; save it as that, or leave out --card") from None


def check_card(name: str) -> None:
    """Better to hear of it now than after the run."""
    if not Path(name).is_dir():
        raise Error(f"{name}: --card needs a folder of your own, to write README.md in")
    check_writable(Path(name, "README.md"))
    _read(Path(name, "README.md"))


def _as_code(name: str) -> str:
    """A span that no character of the name can end."""
    ticks = "`" * (max(map(len, re.findall("`+", name)), default=0) + 1)
    gap = " " * ("`" in name)
    return f"{ticks}{gap}{shown(name)}{gap}{ticks}"


def _section(result: Result, arguments: argparse.Namespace) -> str:
    original = _as_code(public_name(arguments.original))
    text = (
        f"of {_as_code(public_name(arguments.text))}"
        if arguments.text
        else "that the original wrote"
    )
    rounded = what_is_rounded(result)
    return f"""{START}
## Quality

`mxcvt evaluate` {VERSION} compared this model with {original}, on {result.tokens} tokens {text}, \
with seed {arguments.seed}. It ran the stored weights in f32\
{f", and rounded the {rounded} as an engine does" if rounded else ""}.

| Measure | This model | Original |
| --- | --- | --- |
| KL divergence, with its standard error | {result.kl:.4f} ± {result.kl_error:.4f} | 0 |
| Same top token | {result.top1:.1%} | 100% |
| Perplexity | {result.perplexity:.2f} | {result.original_perplexity:.2f} |

{END}"""


def add_to_card(result: Result, arguments: argparse.Namespace) -> None:
    """In place of any earlier figures."""
    card = Path(result.model, "README.md")
    section, content = _section(result, arguments), _read(card)
    content, found = re.subn(f"(?ms)^{START}$.*?^{END}$", lambda _: section, content, count=1)
    if not found:
        # The command drops what is between these marks, so the figures do not outlive the weights.
        content = f"{content.rstrip()}\n\n<!-- mxcvt -->\n{section}\n<!-- /mxcvt -->\n".lstrip()
    with tempfile.TemporaryDirectory(prefix=".", dir=card.parent) as folder:
        with Path(folder, card.name).open("w", encoding="utf-8", newline="\n") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        Path(file.name).replace(card)
