"""Passages that a model writes itself."""

from typing import Any

import torch
import transformers
from torch import Tensor
from tqdm import tqdm

from .._library import Error
from .text import passage_length
from .widening import Widening

WRITTEN_AT_ONCE = 32  # passages


@torch.no_grad()
def write_text(model: Any, tokenizer: Any, tokens: int, seed: int) -> list[Tensor]:
    """Passages sampled from the model's own distribution, whatever its settings for chat.

    Each starts from a random token. From one start, a model keeps to a few kinds of text, and
    rounding fits those too closely.
    """
    if not model.can_generate() or model.config.is_encoder_decoder:
        raise Error(
            f"{type(model).__name__} cannot write text of its own; give it some with --text"
        )
    length = passage_length(model)
    count, passages = -(-tokens // length), []
    torch.manual_seed(seed)
    prompts = torch.randint(min(tokenizer.vocab_size, len(tokenizer)), (count, 1))
    if tokenizer("a").input_ids[0] == tokenizer.bos_token_id:
        prompts = torch.cat((torch.full_like(prompts, tokenizer.bos_token_id), prompts), 1)
    model.generation_config = transformers.GenerationConfig(  # type: ignore[no-untyped-call]
        do_sample=True, top_k=0, max_length=length, pad_token_id=0
    )
    bar = tqdm(
        desc="writing", total=count * (length - prompts.shape[1]), unit=" tokens", disable=None
    )

    def show_progress(written: Tensor, scores: Tensor) -> Tensor:
        bar.update(len(written))
        return scores

    with bar, Widening():
        for batch in torch.split(prompts.to(model.device), WRITTEN_AT_ONCE):
            mask = torch.ones_like(batch)
            passages += model.generate(
                batch, attention_mask=mask, logits_processor=[show_progress]
            ).cpu()
    return passages
