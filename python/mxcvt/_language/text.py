"""Passages of the user's text."""

import codecs
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .._library import Error

PASSAGE = 256  # tokens
READ_AT_ONCE = 4  # passages


def passage_length(model: Any) -> int:
    positions = getattr(model.config.get_text_config(), "max_position_embeddings", None) or 0
    return min(PASSAGE, positions - 2) if positions > 2 else PASSAGE  # RoBERTa reserves two


def read_text(path: Path) -> str:
    data = path.read_bytes()
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        raise Error(f"{path} is not UTF-8 text (at byte {error.start}); convert it") from None
    if not text.strip():
        raise Error(f"{path} holds no text")
    return text


def cut_text(model: Any, tokenizer: Any, text: str, tokens: int) -> list[Tensor]:
    """Passages from all through the text, each with the tokenizer's special tokens."""
    length = passage_length(model)
    count = -(-tokens // length)
    stride = max(len(text) // count, 1)
    # No token is that long, so only a short text needs reading whole.
    pieces = (
        [text]
        if stride < 16 * length
        else [text[i * stride :][: 16 * length] for i in range(count)]
    )
    cut = tokenizer(
        pieces, max_length=length, truncation=True, return_overflowing_tokens=len(pieces) == 1
    ).input_ids
    chosen = torch.linspace(0, len(cut) - 1, min(count, len(cut))).round().int().tolist()
    return [torch.tensor(cut[i], dtype=torch.long) for i in chosen]


def batches(passages: list[Tensor]) -> Iterator[Tensor]:
    """Of equal lengths, since padding would count as input."""
    for length in sorted({len(passage) for passage in passages}, reverse=True):
        yield from torch.split(torch.stack([p for p in passages if len(p) == length]), READ_AT_ONCE)
