"""Loading a model."""

import sys
from typing import Any

import torch
import transformers

from .._library import Error


class UnusableError(Error):
    """Of a model. Each tool has its own way out."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(f"{name}: {cause}")
        self.cause = cause


def check_device(device: str | None) -> None:
    try:
        if device not in (None, "auto"):
            torch.empty(1, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:  # by the kind of device
        cause = str(error).partition("\n")[0]
        raise Error(
            f"--device {device} cannot be used ({cause}); leave it out, or say cpu"
        ) from None


def load_model(name: str, device: str | None, dtype: torch.dtype | str = "auto") -> Any:
    """By default in its own dtype."""
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    config = transformers.AutoConfig.from_pretrained(name)
    named = getattr(transformers, (config.architectures or [""])[0], None)
    kind: Any = named or transformers.AutoModelForCausalLM
    if device is None:
        device = "auto" if torch.accelerator.is_available() else "cpu"
    model, loading = kind.from_pretrained(
        name, dtype=dtype, device_map=device, output_loading_info=True, ignore_mismatched_sizes=True
    )
    if model.main_input_name != "input_ids":
        raise UnusableError(name, "it does not read text")
    # Random weights spoil the inputs of every later layer. None follows a pooler.
    unloaded = [*loading["missing_keys"], *(key for key, *_ in loading["mismatched_keys"])]
    if missing := [key for key in unloaded if "pooler" not in key.split(".")]:
        raise UnusableError(
            name, f"transformers finds no values for {len(missing)} weights, such as {min(missing)}"
        )
    model.set_experts_implementation("eager")  # the batched one multiplies by copies of weights
    return model.eval()


def load_tokenizer(name: str) -> Any:
    return transformers.AutoTokenizer.from_pretrained(name)
