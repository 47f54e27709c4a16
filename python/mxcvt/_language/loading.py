"""Loading a model through transformers: all at once, or without its weights."""

import os
import sys
from typing import Any

import torch
import transformers

from .._library import Error
from .architecture import Architecture
from .tensors import Tensors


class UnusableError(Error):
    """Of a model. Each tool has its own way out."""


class _Unread:
    """It stands in for a tensor in a file, and loads as one without values."""

    def __init__(self, shape: list[int]) -> None:
        self.shape = shape

    def __getitem__(self, index: object) -> "_Unread":
        return self

    def to(self, device: object, dtype: torch.dtype) -> torch.Tensor:
        return torch.empty(self.shape, dtype=dtype, device="meta")


def _load(architecture: Architecture, name: str | None, **options: Any) -> Any:
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    # Its threads would read all the weights before any is converted and freed.
    os.environ.setdefault("HF_DEACTIVATE_ASYNC_LOAD", "1")
    model, loading = type(architecture.outline).from_pretrained(
        name,
        trust_remote_code=architecture.trust_remote_code,
        output_loading_info=True,
        ignore_mismatched_sizes=True,
        **options,
    )
    # Random weights spoil the inputs of every later layer. None follows a pooler.
    unloaded = [*loading["missing_keys"], *(key for key, *_ in loading["mismatched_keys"])]
    if missing := [key for key in unloaded if "pooler" not in key.split(".")]:
        raise UnusableError(
            f"transformers finds no values for {len(missing)} weights, such as {min(missing)}"
        )
    model.set_experts_implementation("eager")  # the batched one multiplies by copies of weights
    return model.eval().requires_grad_(False)


def load_as_stored(architecture: Architecture, device: str) -> Any:
    """For weights that only transformers reads. `device` may be auto, for every GPU."""
    return _load(architecture, architecture.name, dtype="auto", device_map=device)


def _load_plain(
    architecture: Architecture,
    tensors: Tensors,
    values: dict[str, Any],
    device: str,
    dtype: torch.dtype | None,
) -> Any:
    config = architecture.unquantized_config()
    dtype = dtype or config.dtype or tensors.dtype
    return _load(
        architecture, None, config=config, state_dict=values, dtype=dtype, device_map=device
    )


def load_whole(
    architecture: Architecture, tensors: Tensors, device: str, dtype: torch.dtype | None = None
) -> Any:
    """By default in its own dtype."""
    with tensors.opened(tensors.shapes) as values:
        return _load_plain(architecture, tensors, values, device, dtype)


def load_empty(architecture: Architecture, tensors: Tensors, dtype: torch.dtype | None) -> Any:
    """What the checkpoint holds is checked, but stays on the meta device. The rest, such as the
    tables of rotary embeddings, is on the CPU."""
    values = {name: _Unread(shape) for name, shape in tensors.shapes.items()}
    return _load_plain(architecture, tensors, values, "cpu", dtype)
