"""How far a changed model's predictions are from its own, by the method of docs/choosing.md."""

import math
from collections.abc import Iterator
from pydoc_data.topics import topics
from typing import Any

import torch
import transformers
from torch import Tensor

SMOL, GPT2 = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"
PASSAGES, TOKENS = 8, 512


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


def projections(model: Any) -> dict[str, torch.nn.Linear]:
    """Every Linear but the head."""
    head = model.get_output_embeddings()
    return {
        name: module
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.Linear) and module is not head
    }


class Judge:
    """It remembers what the model predicts now, on passages that are evenly spaced through the
    language reference that Python ships for help()."""

    def __init__(self, name: str) -> None:
        text = "\n".join(topics[topic] for topic in sorted(topics))
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        tokens = torch.tensor(tokenizer(text, verbose=False).input_ids)
        self.model = load_model(name)
        self.passages = [part[:TOKENS] for part in tokens.chunk(PASSAGES)]
        self.reference = list(self._predict())

    def _predict(self) -> Iterator[Tensor]:
        return (self.model(part[None]).logits[0, :-1].log_softmax(1) for part in self.passages)

    def kl_and_perplexity(self) -> tuple[float, float]:
        kl = loss = 0.0
        for part, expected, found in zip(
            self.passages, self.reference, self._predict(), strict=True
        ):
            kl += float((expected.exp() * (expected - found)).sum(1).mean()) / PASSAGES
            loss -= float(found.gather(1, part[1:, None]).mean()) / PASSAGES
        return kl, math.exp(loss)

    def kl(self) -> float:
        return self.kl_and_perplexity()[0]
