"""The models and the text on which the benchmarks use mxcvt evaluate's measure."""

from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import huggingface_hub
import torch
import transformers

from mxcvt._language.architecture import Architecture
from mxcvt._language.loading import load_as_stored
from mxcvt._language.runners import Whole
from mxcvt._language.text import PASSAGE
from mxcvt._language.writing import write_text
from mxcvt.calibrate.__main__ import DEFAULT_TOKENS
from mxcvt.evaluate._divergence import Reference, Score

SMOL, GPT2 = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"
PASSAGES, TOKENS = 8, 512
# The language reference that Python ships for help(). No model is calibrated on it.
TEXT = "\n".join(topics[topic] for topic in sorted(topics))


def download(name: str) -> str:
    patterns = ["*.json", "*.txt", "model*.safetensors"]
    return str(huggingface_hub.snapshot_download(name, allow_patterns=patterns))


def load_model(name: str) -> Any:
    """In f32, and with a Linear for each Conv1D, which is one stored transposed."""
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    for path, module in list(model.named_modules()):
        if isinstance(module, transformers.Conv1D):
            linear = torch.nn.Linear(module.nx, module.nf, device="meta")
            linear.weight, linear.bias = (
                torch.nn.Parameter(module.weight.T.contiguous()),
                module.bias,
            )
            model.set_submodule(path, linear)
    return model.requires_grad_(False)


def with_own_text(name: str, passages: Path | None = None) -> tuple[Whole, list[torch.Tensor]]:
    """The model and the text that mxcvt calibrate takes. A file keeps the text for later."""
    architecture = Architecture(name)
    model = load_as_stored(architecture, "cpu")
    if passages and passages.exists():
        return Whole(model), torch.load(passages)
    written = write_text(model, architecture.load_tokenizer(), DEFAULT_TOKENS, PASSAGE, seed=0)
    if passages:
        torch.save(written, passages)
    return Whole(model), written


def projections(model: Any) -> dict[str, torch.nn.Linear]:
    """Every Linear but the head."""
    head = model.get_output_embeddings()
    return {
        name: module
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.Linear) and module is not head
    }


class Judge:
    """It scores its model against what that predicted at first, on evenly spaced passages."""

    def __init__(self, name: str) -> None:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        tokens = torch.tensor(tokenizer(TEXT, verbose=False).input_ids)
        self.model = load_model(name)
        self.reference = Reference(
            Whole(self.model), [part[:TOKENS] for part in tokens.chunk(PASSAGES)]
        )

    def score(self) -> Score:
        return self.reference.score(Whole(self.model))
