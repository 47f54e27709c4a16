"""Passages that a model writes itself."""

from typing import Any

import torch
import transformers
from torch import Tensor

from .heap import Heap
from .progress import progress_bar
from .widening import Widening

WRITTEN_AT_ONCE = 8192  # tokens, which the KV cache holds


def _draw(scores: Tensor, generator: torch.Generator) -> Tensor:
    """Gives scores by which one token, drawn from each row's distribution, is the only choice.
    torch.multinomial takes a random number for every entry of the vocabulary, and this just one."""
    ends = scores.softmax(1).cumsum(1)
    points = torch.rand(len(scores), 1, generator=generator).to(ends.device) * ends[:, -1:]
    drawn = torch.searchsorted(ends, points, right=True).clamp(max=scores.shape[1] - 1)
    return torch.zeros_like(scores).scatter_(1, drawn, 1)


@torch.no_grad()
def write_text(model: Any, tokenizer: Any, tokens: int, length: int, seed: int) -> list[Tensor]:
    """Passages sampled from the model's own distribution, whatever its settings for chat.

    Each starts from a random token. From one start, a model keeps to a few kinds of text, and
    rounding fits those too closely.
    """
    count, generator = -(-tokens // length), torch.Generator().manual_seed(seed)
    vocabulary = min(tokenizer.vocab_size, len(tokenizer))
    prompts = torch.randint(vocabulary, (count, 1), generator=generator)
    if tokenizer("a").input_ids[0] == tokenizer.bos_token_id:
        prompts = torch.cat((torch.full_like(prompts, tokenizer.bos_token_id), prompts), 1)
    model.generation_config = transformers.GenerationConfig(  # type: ignore[no-untyped-call]
        do_sample=False, max_length=length, pad_token_id=0
    )
    bar, passages = progress_bar("writing", count * (length - prompts.shape[1])), []
    heap = Heap()

    def sample(written: Tensor, scores: Tensor) -> Tensor:
        bar.update(len(written))
        heap.trim_if_grown()  # the cache moves at each step, and leaves a gap
        return _draw(scores, generator)

    with bar, Widening():
        for batch in torch.split(prompts.to(model.device), max(WRITTEN_AT_ONCE // length, 1)):
            mask = torch.ones_like(batch)
            passages += model.generate(batch, attention_mask=mask, logits_processor=[sample]).cpu()
    return passages
