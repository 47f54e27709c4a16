"""Passages of tokens, from the user's text or data set."""

import itertools
import random
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._library import Error
from . import chat, data

PASSAGE = 256  # tokens
READ_AT_ONCE = 1024  # tokens
LONGEST_TOKEN = 16  # characters: no text has longer ones on average


class Request(NamedTuple):
    tokens: int
    length: int = PASSAGE
    seed: int = 0
    column: str | None = None


def passage_length(config: Any, wanted: int | None = None) -> int:
    positions = getattr(config.get_text_config(), "max_position_embeddings", None) or 0
    if positions <= 2:
        return wanted or PASSAGE
    if wanted and wanted > positions:
        raise Error(f"the model reads at most {positions} tokens at once; lower --length to that")
    return wanted or min(PASSAGE, positions - 2)  # RoBERTa reserves two


def _cut(body: list[int], before: list[int], after: list[int], length: int) -> list[Tensor]:
    step = max(length - len(before) - len(after), 1)
    return [torch.tensor(before + body[i : i + step] + after) for i in range(0, len(body), step)]


def _encode(tokenizer: Any, text: str) -> list[int]:
    return list(tokenizer(text, add_special_tokens=False, verbose=False).input_ids)


def _cut_prose(tokenizer: Any, text: str, length: int) -> list[Tensor]:
    """Each passage gets the special tokens that the tokenizer puts around a text."""
    whole, bare = tokenizer("a").input_ids, _encode(tokenizer, "a")
    start = next((i for i in range(len(whole)) if whole[i : i + len(bare)] == bare), 0)
    return _cut(_encode(tokenizer, text), whole[:start], whole[start + len(bare) :], length)


def _cut_chat(tokenizer: Any, text: str, length: int) -> list[Tensor]:
    """A template has its own special tokens. If it starts with BOS, so does each passage."""
    body = _encode(tokenizer, text)
    start = int(body[:1] == [tokenizer.bos_token_id] and tokenizer("a").input_ids[0] == body[0])
    return _cut(body[start:], body[:start], [], length)


def _from_prose(file: data.TextFile, tokenizer: Any, request: Request) -> list[Tensor]:
    """They are evenly spaced."""
    count, piece = -(-request.tokens // request.length), LONGEST_TOKEN * request.length
    size = file.count_characters()
    if size // count >= piece:
        pieces = file.read_pieces(count, piece, stride=size // count)
        return [p for text in pieces for p in _cut_prose(tokenizer, text, request.length)[:1]]
    [whole] = file.read_pieces(1, size, stride=size)
    cut = _cut_prose(tokenizer, whole, request.length)
    chosen = torch.linspace(0, len(cut) - 1, min(count, len(cut))).round().int().tolist()
    return [cut[i] for i in chosen]


def _cut_records(records: list[Any], tokenizer: Any, request: Request) -> Iterator[list[Tensor]]:
    """Real conversations include some that a template refuses, such as by their order of roles."""
    refusals = []
    for record in records:
        if isinstance(record, str):
            text = record[: LONGEST_TOKEN * max(request.tokens, request.length)]
            yield _cut_prose(tokenizer, text, request.length)
            continue
        try:
            yield _cut_chat(tokenizer, chat.render(tokenizer, record), request.length)
        except chat.RefusedError as error:
            refusals.append(error)
    if refusals:
        cause = f"the model's chat template refuses {len(refusals)} of {len(records)} conversations"
        if 2 * len(refusals) > len(records):
            raise Error(f"{cause} ({refusals[0]}); change them, or give --text plain text")
        print(f"warning: {cause} ({refusals[0]}), so those are left out", file=sys.stderr)


def _from_records(records: Iterator[data.Record], tokenizer: Any, request: Request) -> list[Tensor]:
    """A short record is a passage. A long one gives a passage from anywhere in it, since its
    start may be a prompt that all share; and it gives more only if there are too few records."""
    generator = random.Random(request.seed)
    piece = LONGEST_TOKEN * request.length
    sample = data.sample(records, generator, piece, LONGEST_TOKEN * request.tokens)
    cuts = [generator.sample(cut, len(cut)) for cut in _cut_records(sample, tokenizer, request)]
    passages, tokens = [], 0
    for passage in itertools.chain.from_iterable(itertools.zip_longest(*cuts)):
        if passage is not None and tokens < request.tokens:
            passages.append(passage)
            tokens += len(passage)
    return passages


def read_passages(name: str, tokenizer: Any, request: Request) -> tuple[list[Tensor], str | None]:
    """Also gives the column that they came from."""
    with data.opened(name, request.column, request.seed) as source:
        if isinstance(source, data.TextFile):
            passages, column = _from_prose(source, tokenizer, request), None
        else:
            passages, column = _from_records(source.records, tokenizer, request), source.column
    if not passages:
        raise Error(f"{name} holds no text{f' in its column {column!r}' if column else ''}")
    return passages, column


def batches(passages: list[Tensor]) -> list[Tensor]:
    """Of equal lengths, since padding would count as input."""
    ordered = sorted(passages, key=len, reverse=True)
    return [
        batch
        for length, alike in itertools.groupby(ordered, len)
        for batch in torch.split(torch.stack([*alike]), max(READ_AT_ONCE // length, 1))
    ]
