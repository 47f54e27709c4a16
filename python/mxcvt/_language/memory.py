"""Whether a model fits a device, whole or block by block."""

from pathlib import Path
from typing import Any, NamedTuple

import psutil
import torch
from torch import nn

from .._library import Error
from .architecture import find_parts
from .text import READ_AT_ONCE
from .writing import WRITTEN_AT_ONCE

SPARE = 200_000_000  # for kernels' code and workspaces, and for gaps in the heap
# A container's limit, under cgroups of version 2 and 1.
LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


def find_devices(name: str | None) -> list[torch.device]:
    """By default every GPU, or else the CPU."""
    if name in (None, "auto"):
        kind = torch.accelerator.current_accelerator(check_available=True)
        count = torch.accelerator.device_count() if kind else 0
        return [torch.device(str(kind), i) for i in range(count)] or [torch.device("cpu")]
    try:
        one = torch.ones(1, device=name)
        one.item()
    except (RuntimeError, AssertionError, ImportError) as error:  # by the kind of device
        cause = str(error).partition("\n")[0]
        raise Error(f"--device {name} cannot be used ({cause}); leave it out, or say cpu") from None
    return [one.device]


def _has_own_memory(device: torch.device) -> bool:
    return device.type not in ("cpu", "mps")


def used_memory(device: torch.device) -> int:
    """By this process."""
    return 0 if _has_own_memory(device) else int(psutil.Process().memory_info().rss)


def available_memory(device: torch.device) -> int:
    """To this process, with what it uses."""
    if _has_own_memory(device):
        return int(torch.accelerator.get_memory_info(device)[0])
    limits = [path.read_text().strip() for path in map(Path, LIMITS) if path.is_file()]
    free = int(psutil.virtual_memory().available) + used_memory(device)
    return min([free, *(int(limit) for limit in limits if limit.isdecimal())])


class Work(NamedTuple):
    tokens: int
    length: int  # of the longest passage
    itemsize: int  # of weights and activations
    bytes_by_input: int  # that statistics take for each column of a matrix
    has_logits: bool
    writes: bool


class Needs(NamedTuple):
    """In bytes. They are estimates, from the shapes of the weights."""

    whole: int
    by_block: int


def estimate(model: Any, work: Work) -> Needs:
    config, head = model.config.get_text_config(), model.get_output_embeddings()
    parts = find_parts(model).values()
    hidden, heads = (getattr(config, key, 1) for key in ("hidden_size", "num_attention_heads"))
    heads = heads if isinstance(heads, int) else max(heads)

    def matrices(part: nn.Module) -> list[nn.Parameter]:
        modules = (m for m in part.modules() if m is not head and not isinstance(m, nn.Embedding))
        return [p for m in modules for p in m.parameters(recurse=False) if p.ndim > 1]

    def size(part: nn.Module) -> int:
        return sum(map(torch.numel, part.parameters())) * work.itemsize

    def statistics(part: nn.Module) -> int:
        return sum(p.numel() // p.shape[-2] for p in matrices(part)) * work.bytes_by_input

    def loading(part: nn.Module) -> int:
        """A stack is put together from a copy of its experts, and a dtype cast from another."""
        copies = (p.numel() * (work.itemsize if p.ndim > 2 else 2) for p in part.parameters())
        return max(copies, default=0)

    # For each token of one batch, in f32: some copies of the widest layer's inputs and outputs.
    widest = max((max(p.shape[-2:]) for p in matrices(model)), default=hidden)
    scores = heads * work.length if config._attn_implementation == "eager" else 0
    batch = min(max(READ_AT_ONCE, work.length), work.tokens)
    passing = batch * 4 * (6 * widest + 3 * scores)
    logits = 4 * getattr(config, "vocab_size", 0) * (batch + 512) if work.has_logits else 0

    def running(part: nn.Module) -> int:
        return max(loading(part), logits if part is head else passing)

    # Between blocks, each token has its embedding, its hidden state and a row of a mask.
    held = work.tokens * (2 * hidden + work.length) * work.itemsize
    outside = max(size(model) - size(nn.ModuleList(parts)), 0)
    largest = max((size(part) + statistics(part) + running(part) for part in parts), default=0)

    groups = heads // (getattr(config, "num_key_value_heads", None) or heads)
    width = heads * (getattr(config, "head_dim", None) or hidden // heads) // max(groups, 1)
    cached = 2 * getattr(config, "num_hidden_layers", 1) * width * work.itemsize
    cache = cached * min(work.tokens, max(WRITTEN_AT_ONCE, work.length)) if work.writes else 0
    busiest = max(map(running, parts), default=passing)
    return Needs(
        whole=SPARE + size(model) + max(statistics(model), cache) + busiest,
        by_block=SPARE + outside + held + largest,
    )
