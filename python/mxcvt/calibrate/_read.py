"""Running a language model on passages while its inputs are collected."""

import contextlib
from collections.abc import Iterator
from typing import Any

from torch import Tensor

from .._language.runners import ByBlock, Runner
from .._language.text import batches
from .._language.widening import Widening
from ._collect import Collector
from ._file import Collection
from ._resume import Unfinished


class _AtTheHeadError(Exception):
    pass


def _stop(*_: Any) -> None:
    raise _AtTheHeadError


def predict(model: Any, batch: Tensor) -> None:
    inputs: dict[str, Any] = {"use_cache": False} if model.can_generate() else {}
    if model.config.is_encoder_decoder:
        inputs["decoder_input_ids"] = batch
    with contextlib.suppress(_AtTheHeadError):
        model(input_ids=batch, **inputs)


@contextlib.contextmanager
def _collecting(model: Any, rank: int) -> Iterator[Collector]:
    """No layer reads the logits, which are the largest product by far. So they are not made."""
    with Widening(), Collector(model, rank) as collector:
        if head := model.get_output_embeddings():
            collector.enter_context(head.register_forward_pre_hook(_stop))
        yield collector


def _read(runner: Runner, passages: list[Tensor]) -> None:
    runner.run(lambda _, batch: predict(runner.model, batch), batches(passages), "reading")


def read_passages(runner: Runner, passages: list[Tensor], rank: int) -> Collection:
    with _collecting(runner.model, rank) as collector:
        _read(runner, passages)
    return collector.take(Collection())


def read_by_block(runner: ByBlock, rank: int, unfinished: Unfinished) -> None:
    """Each block's statistics go to the disk as soon as it has read all the passages."""
    with _collecting(runner.model, rank) as collector, unfinished.following(runner):
        for part in runner.skipped:
            collector.ignore(part)
        runner.on_finished = lambda part: unfinished.finish(
            part, collector.take(Collection(), part)
        )
        _read(runner, unfinished.passages)
    unfinished.finish("", collector.take(Collection()))
