"""How far a model's predictions are from those that another made."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor
from tqdm import tqdm

from .._language.text import batches
from .._library import Error


class Score(NamedTuple):
    kl: float  # the mean divergence from the reference, in nats a token
    kl_error: float  # its standard error
    top1: float  # the share of tokens at which both find the same next one likeliest
    perplexity: float
    original_perplexity: float
    tokens: int


class _Prediction(NamedTuple):
    """Of each next token in a passage."""

    # Below each token's largest, in f16 to halve the memory. Both models' are rounded alike, and
    # that adds about a millionth to the divergence.
    logits: Tensor
    loss: float  # summed over the passage


def standard_error(passages: list[Tensor]) -> float:
    """Of the mean of all their values. Those in one passage are alike, so passages are the
    samples; but a few can agree by chance, so it is no less than single values would give."""
    values = torch.cat(passages).double()
    sums = torch.stack([(passage - values.mean()).sum() for passage in passages])
    by_passage = float(sums.square().sum()) * len(sums) / max(len(sums) - 1, 1)
    return math.sqrt(max(by_passage, float(values.var()) * len(values))) / len(values)


class Reference:
    """What a model predicts on some passages, for other models to be scored against."""

    def __init__(self, model: Any, passages: list[Tensor], name: str = "original") -> None:
        self.passages = [passage for passage in passages if len(passage) > 1]
        self.tokens = sum(len(passage) - 1 for passage in self.passages)
        if self.tokens < 2:
            raise Error("the text is too short to score; it needs at least three tokens")
        found = self._predict(model, name)
        self.predictions = [_Prediction(logits.cpu(), loss) for logits, loss in found]

    @torch.no_grad()
    def _predict(self, model: Any, name: str) -> Iterator[_Prediction]:
        if max(map(torch.max, self.passages)) >= model.config.get_text_config().vocab_size:
            raise Error(f"{name} has another vocabulary than the original's tokenizer")
        with tqdm(desc=name, total=self.tokens, unit=" tokens", disable=None, leave=False) as bar:
            for batch in batches(self.passages):
                outputs = model(input_ids=batch.to(model.device), use_cache=False).logits
                for tokens, logits in zip(batch, outputs[:, :-1].float(), strict=True):
                    loss = torch.nn.functional.cross_entropy(
                        logits, tokens[1:].to(logits.device), reduction="sum"
                    )
                    if loss.isnan():
                        raise Error(f"{name} predicts NaN; mxcvt compare may find the cause")
                    shifted = (logits - logits.amax(1, keepdim=True)).clamp(min=-1e4)
                    yield _Prediction(shifted.half(), float(loss))
                    bar.update(len(logits))

    def score(self, model: Any, name: str = "quantized") -> Score:
        divergences, agreements, loss = [], 0, 0.0
        for expected, found in zip(self.predictions, self._predict(model, name), strict=True):
            if expected.logits.shape != found.logits.shape:
                raise Error(f"{name} has another vocabulary than the original")
            p = expected.logits.to(found.logits.device).float().log_softmax(1)
            q = found.logits.float().log_softmax(1)
            divergences.append((p.exp() * (p - q)).sum(1).cpu())
            agreements += int((p.argmax(1) == q.argmax(1)).sum())
            loss += found.loss
        losses = torch.tensor(
            [loss, sum(each.loss for each in self.predictions)], dtype=torch.float64
        )
        perplexity, original_perplexity = (losses / self.tokens).exp().tolist()
        return Score(
            kl=max(float(torch.cat(divergences).mean()), 0.0),
            kl_error=standard_error(divergences),
            top1=agreements / self.tokens,
            perplexity=perplexity,
            original_perplexity=original_perplexity,
            tokens=self.tokens,
        )
