"""What both tools settle before they read any weight: the text, the device, and whether it fits."""

import argparse
from typing import Any

import torch
from torch import Tensor

from .._library import Error
from . import loading, memory, text
from .architecture import Architecture
from .heap import limit_kernel_caches
from .runners import ByBlock, Runner, Whole
from .tensors import Tensors
from .weights import Weights
from .writing import write_text


def _in_megabytes(size: int) -> str:
    """Rounded up, with room for the next run to start a little larger."""
    return f"{(size // 50_000_000 + 2) * 50}MB"


class Setup:
    def __init__(self, name: str, arguments: argparse.Namespace, seed: int) -> None:
        limit_kernel_caches()
        self.arguments, self.seed = arguments, seed
        self.devices = memory.find_devices(arguments.device)
        self.architecture = Architecture(name, arguments.trust_remote_code)
        self.tokenizer = self.architecture.load_tokenizer()
        self.length = text.passage_length(self.architecture.config, arguments.length)
        self.column: str | None = None
        self.passages: list[Tensor] = []
        self.by_block = False

    def read_text(self) -> None:
        """Or checks that the model can write its own."""
        a = self.arguments
        if a.text:
            request = text.Request(a.tokens, self.length, self.seed, a.column)
            self.passages, self.column = text.read_passages(a.text, self.tokenizer, request)
        elif not self.architecture.predicts_text:
            raise Error(f"{self.architecture.name} cannot write text; give it some with --text")

    def write_text(self, model: Any) -> None:
        """Unless the user gave some."""
        if not self.passages:
            tokens = self.arguments.tokens
            self.passages = write_text(model, self.tokenizer, tokens, self.length, self.seed)

    def fit(self, dtype: torch.dtype | None, bytes_by_input: int, has_logits: bool) -> None:
        """Chooses to run block by block if the whole does not fit, and fails if that does not."""
        architecture, bound, device = self.architecture, self.arguments.memory, self.devices[0]
        lengths = [*map(len, self.passages)]
        work = memory.Work(
            tokens=sum(lengths) or self.arguments.tokens,
            length=max(lengths, default=self.length),
            itemsize=(dtype or architecture.config.dtype or torch.float32).itemsize,
            bytes_by_input=bytes_by_input,
            has_logits=has_logits,
            writes=not self.passages,
        )
        used = memory.used_memory(device)
        whole, by_block = (used + need for need in memory.estimate(architecture.outline, work))
        if whole <= (bound or sum(map(memory.available_memory, self.devices))):
            return
        room = bound or memory.available_memory(device)
        there_is = f"{'--memory gives it' if bound else f'{device} has'} {room / 1e6:.0f}MB"
        if not self.passages:
            raise Error(
                f"{architecture.name} needs about {_in_megabytes(whole)} to write its own text, "
                f"and {there_is}; add --text FILE, which it can read block by block"
                + ("" if device.type == "cpu" else ", or try --device cpu")
            )
        if by_block > room:
            raise Error(
                f"{architecture.name} needs about {_in_megabytes(min(by_block, whole))} even "
                f"block by block, and {there_is}; raise --memory to that, or lower --tokens or "
                "--length"
            )
        self.by_block = True

    def load(
        self, architecture: Architecture, tensors: Tensors, dtype: torch.dtype | None
    ) -> Runner:
        if self.by_block:
            empty = loading.load_empty(architecture, tensors, dtype)
            return ByBlock(Weights(empty, tensors, self.devices[0]))
        return Whole(loading.load_whole(architecture, tensors, self.device_map(), dtype))

    def device_map(self) -> str:
        return "auto" if len(self.devices) > 1 else str(self.devices[0])
