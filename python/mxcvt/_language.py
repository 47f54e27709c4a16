"""Running a language model of transformers on text: the user's, or its own."""

import codecs
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor
from torch.overrides import TorchFunctionMode
from tqdm import tqdm

from ._library import Error

PASSAGE = 256  # tokens
WRITTEN_AT_ONCE, READ_AT_ONCE = 32, 4  # passages
WIDENED_AT_ONCE = 1 << 20  # weights, which stay in the cache


class UnusableError(Error):
    """Of a model. Each tool has its own way out."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(f"{name}: {cause}")
        self.cause = cause


class Widening(TorchFunctionMode):
    """Most CPUs multiply 16-bit floats several times slower than f32, and a model in f32 would
    take twice the memory. So each weight is widened a piece at a time."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is not torch.nn.functional.linear or kwargs or not args[0].is_cpu:
            return func(*args, **(kwargs or {}))
        x, weight, bias = args[0], args[1], args[2] if len(args) > 2 else None
        if x.dtype not in (torch.bfloat16, torch.float16) or weight.ndim != 2:
            return func(*args)
        wide, out = x.float(), x.new_empty(*x.shape[:-1], len(weight))
        step = max(WIDENED_AT_ONCE // x.shape[-1], 256)
        for rows in (slice(first, first + step) for first in range(0, len(weight), step)):
            out[..., rows] = func(
                wide, weight[rows].float(), bias if bias is None else bias[rows].float()
            )
        return out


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


def _passage_length(model: Any) -> int:
    positions = getattr(model.config.get_text_config(), "max_position_embeddings", None) or 0
    return min(PASSAGE, positions - 2) if positions > 2 else PASSAGE  # RoBERTa reserves two


def read_text(path: Path) -> str:
    data = path.read_bytes()
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        raise Error(f"{path} is not UTF-8 text (at byte {error.start}); convert it") from None
    if not text.strip():
        raise Error(f"{path} holds no text")
    return text


def cut_text(model: Any, tokenizer: Any, text: str, tokens: int) -> list[Tensor]:
    """Passages from all through the text, each with the tokenizer's special tokens."""
    length = _passage_length(model)
    count = -(-tokens // length)
    stride = max(len(text) // count, 1)
    # No token is that long, so only a short text needs reading whole.
    pieces = (
        [text]
        if stride < 16 * length
        else [text[i * stride :][: 16 * length] for i in range(count)]
    )
    cut = tokenizer(
        pieces, max_length=length, truncation=True, return_overflowing_tokens=len(pieces) == 1
    ).input_ids
    chosen = torch.linspace(0, len(cut) - 1, min(count, len(cut))).round().int().tolist()
    return [torch.tensor(cut[i], dtype=torch.long) for i in chosen]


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
    length = _passage_length(model)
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


def batches(passages: list[Tensor]) -> Iterator[Tensor]:
    """Of equal lengths, since padding would count as input."""
    for length in sorted({len(passage) for passage in passages}, reverse=True):
        yield from torch.split(torch.stack([p for p in passages if len(p) == length]), READ_AT_ONCE)
