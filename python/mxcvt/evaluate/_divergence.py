"""How far a model's predictions are from those that another made."""

import functools
import math
import tempfile
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._language.runners import Runner, T, Task
from .._language.text import batches
from .._library import Error

SCORED_AT_ONCE = 64  # tokens, each with a row as long as the vocabulary


class Score(NamedTuple):
    kl: float  # the mean divergence from the reference, in nats a token
    kl_error: float  # its standard error
    top1: float  # the share of tokens at which both find the same next one likeliest
    perplexity: float
    original_perplexity: float
    tokens: int


def standard_error(passages: list[Tensor]) -> float:
    """Of the mean of all their values. Those in one passage are alike, so passages are the
    samples; but a few can agree by chance, so it is no less than single values would give."""
    values = torch.cat(passages).double()
    sums = torch.stack([(passage - values.mean()).sum() for passage in passages])
    by_passage = float(sums.square().sum()) * len(sums) / max(len(sums) - 1, 1)
    return math.sqrt(max(by_passage, float(values.var()) * len(values))) / len(values)


def _predict(model: Any, batch: Tensor, name: str) -> Iterator[tuple[Tensor, float]]:
    """The logits of each next token, a few tokens at a time, and their summed loss.

    The logits are below each token's largest, and in f16 to halve their size. Both models' are
    rounded alike, and that adds about a millionth to the divergence.
    """
    outputs = model(input_ids=batch, use_cache=False).logits[:, :-1]
    for tokens, logits in zip(batch[:, 1:].to(outputs.device), outputs, strict=True):
        for first in range(0, len(tokens), SCORED_AT_ONCE):
            rows = slice(first, first + SCORED_AT_ONCE)
            some = logits[rows].float()
            loss = torch.nn.functional.cross_entropy(some, tokens[rows], reduction="sum")
            if loss.isnan():
                raise Error(f"{name} predicts NaN; mxcvt compare may find the cause")
            yield (some - some.amax(1, keepdim=True)).clamp(min=-1e4).half(), float(loss)


class _Comparison(NamedTuple):
    """Of one batch."""

    divergences: Tensor  # by passage and token
    agreements: int
    loss: float


class Reference:
    """What a model predicts on some passages, for other models to be scored against. The
    predictions take gigabytes, so they are in a temporary file."""

    def __init__(self, runner: Runner, passages: list[Tensor], name: str = "original") -> None:
        self.batches = batches([passage for passage in passages if len(passage) > 1])
        self.tokens = sum(batch[:, 1:].numel() for batch in self.batches)
        if self.tokens < 2:
            raise Error("the text is too short to score; it needs at least three tokens")
        self.file = tempfile.TemporaryFile(prefix="mxcvt-")  # noqa: SIM115, since close() does
        self.starts: dict[int, int] = {}  # of each batch in the file
        self.vocabulary = 0

        def store(number: int, batch: Tensor) -> float:
            total = 0.0
            for logits, loss in _predict(runner.model, batch, name):
                self.starts.setdefault(number, self.file.tell())
                self.file.write(logits.cpu().numpy().data)
                self.vocabulary, total = logits.shape[1], total + loss
            return total

        self.loss = sum(self._run(runner, store, name))

    def close(self) -> None:
        self.file.close()

    def _run(self, runner: Runner, task: Task[T], name: str) -> list[T]:
        if max(map(torch.max, self.batches)) >= runner.model.config.get_text_config().vocab_size:
            raise Error(f"{name} has another vocabulary than the original's tokenizer")
        return runner.run(task, self.batches, name)

    def _compare(self, model: Any, name: str, number: int, batch: Tensor) -> _Comparison:
        divergences, agreements, total, place = [], 0, 0.0, self.starts[number]
        for logits, loss in _predict(model, batch, name):
            if logits.shape[1] != self.vocabulary:
                raise Error(f"{name} has another vocabulary than the original")
            expected = torch.empty(logits.shape, dtype=logits.dtype)
            self.file.seek(place)
            place += self.file.readinto(expected.numpy().data)
            p, q = (x.to(logits.device).float().log_softmax(1) for x in (expected, logits))
            divergences.append((p.exp() * (p - q)).sum(1).cpu())
            agreements += int((p.argmax(1) == q.argmax(1)).sum())
            total += loss
        return _Comparison(torch.cat(divergences).view(len(batch), -1), agreements, total)

    def score(self, runner: Runner, name: str = "quantized") -> Score:
        found = self._run(runner, functools.partial(self._compare, runner.model, name), name)
        divergences = [passage for batch in found for passage in batch.divergences]
        losses = torch.tensor([sum(batch.loss for batch in found), self.loss], dtype=torch.float64)
        perplexity, original_perplexity = (losses / self.tokens).exp().tolist()
        return Score(
            kl=max(float(torch.cat(divergences).mean()), 0.0),
            kl_error=standard_error(divergences),
            top1=sum(batch.agreements for batch in found) / self.tokens,
            perplexity=perplexity,
            original_perplexity=original_perplexity,
            tokens=self.tokens,
        )
