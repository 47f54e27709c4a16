"""Running a language model on passages while its inputs are collected."""

from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from .._language.text import batches
from .._language.widening import Widening
from ._collect import Collection, collect


def predict(model: Any, batch: Tensor) -> None:
    inputs: dict[str, Any] = {"use_cache": False} if model.can_generate() else {}
    if model.config.is_encoder_decoder:
        inputs["decoder_input_ids"] = batch
    model(input_ids=batch, **inputs)


@torch.no_grad()
def read_passages(model: Any, passages: list[Tensor], rank: int) -> Collection:
    bar = tqdm(desc="reading", total=sum(map(len, passages)), unit=" tokens", disable=None)
    with bar, Widening(), collect(model, rank) as collection:
        for batch in batches(passages):
            predict(model, batch.to(model.device))
            bar.update(batch.numel())
    return collection
