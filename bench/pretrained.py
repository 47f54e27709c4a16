"""The models that the benchmarks quantize. Peers import this too, and they have no mxcvt."""

import re
from typing import Any

import huggingface_hub
import torch
import transformers

SMOL, GPT2 = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"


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


def projections(model: Any) -> dict[str, torch.nn.Linear]:
    """Every Linear but the head."""
    head = model.get_output_embeddings()
    return {
        name: module
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.Linear) and module is not head
    }


def shared_amax(linears: dict[str, torch.nn.Linear]) -> dict[str, float]:
    """For each Linear, the largest magnitude in it and in those that engines fuse with it. The
    command gives such a set one tensor-level scale."""
    sets = {name: re.sub(r"\b([qkv]|gate|up)_proj$", "", name) for name in linears}
    largest: dict[str, float] = {}
    for name, linear in linears.items():
        largest[sets[name]] = max(largest.get(sets[name], 0), float(linear.weight.abs().max()))
    return {name: largest[sets[name]] for name in linears}
