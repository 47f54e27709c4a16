"""Loading any checkpoint in transformers, through the command's dequantization of it."""

import contextlib
import gc
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import safetensors
import torch

from .._command import report_of
from .._language.checkpoint import Checkpoint
from .._language.loading import UnusableError, load_model
from .._library import Error
from ._configs import reader_for
from ._rounding import RoundingInputs


def _dequantize(checkpoint: Checkpoint, folder: Path) -> RoundingInputs:
    out = folder if checkpoint.path.is_dir() else folder / "model.safetensors"
    tensors = report_of("dequantize", checkpoint.path, out)["tensors"]
    sources = {tensor["name"]: tensor["source"] for tensor in tensors if tensor["source"]}
    rounding_of, mode = reader_for(checkpoint), RoundingInputs()
    for path in folder.glob("*.safetensors"):
        with safetensors.safe_open(path, "pt") as file:
            for name in sources.keys() & file.keys():
                if rounding := rounding_of(sources[name]):
                    mode.add(file.get_tensor(name), rounding)
    return mode


@contextlib.contextmanager
def loaded(
    checkpoint: Checkpoint, device: str | None, config: Any = None
) -> Iterator[tuple[Any, RoundingInputs]]:
    """The model, and the mode to run it in. `config` is for a checkpoint that has none.

    It runs in f32, because 16-bit arithmetic has a divergence of its own.
    """
    gc.collect()  # the last model
    # On Windows, a file cannot be deleted while a tensor still maps it.
    with tempfile.TemporaryDirectory(prefix="mxcvt-", ignore_cleanup_errors=True) as scratch:
        folder, mode = Path(scratch), RoundingInputs()
        if checkpoint.layout != "plain":
            mode = _dequantize(checkpoint, folder)
        elif checkpoint.has_config:
            folder = checkpoint.path
        elif checkpoint.path.is_dir():
            shutil.copytree(checkpoint.path, folder, dirs_exist_ok=True)
        else:
            shutil.copy(checkpoint.path, folder / "model.safetensors")
        if not checkpoint.has_config:
            config.save_pretrained(folder)
        try:
            model = load_model(str(folder), device, torch.float32)
        except UnusableError as error:
            raise Error(f"{checkpoint.name} cannot be scored: {error.cause}") from None
        if not model.can_generate() or model.config.is_encoder_decoder:
            raise Error(
                f"{checkpoint.name} does not predict the next token of a text; "
                "mxcvt compare gives the error of its weights"
            )
        yield model, mode
        if mode.by_row and not mode.has_rounded:
            raise Error(
                f"{checkpoint.name}: its activations cannot be rounded, since transformers "
                "changes its weights; to score the weights alone, dequantize it first"
            )
