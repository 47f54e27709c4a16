"""Runs llm-compressor, in its own environment, and saves the weights that it would serve.

usage: gptq.py MODEL PASSAGES SCHEME OBSERVER OUT
"""

import sys

import torch
from compressed_tensors.quantization import preset_name_to_scheme
from compressed_tensors.quantization.lifecycle.forward import forward_quantize
from llmcompressor import oneshot
from llmcompressor.modifiers.gptq import GPTQModifier
from pretrained import load_model, projections
from safetensors.torch import save_file
from torch.utils.data import DataLoader

name, passages, preset, observer, out = sys.argv[1:]
model = load_model(name)  # since this CPU may multiply 16-bit floats several times slower
scheme = preset_name_to_scheme(preset, list(projections(model)))
if observer != "default":
    scheme.weights.observer = observer
    # Fine enough to meet every E4M3 scale in its range. The usual 200 only takes longer.
    scheme.weights.observer_kwargs = {"grid": 40} if preset.startswith("NV") else {}
samples = [{"input_ids": p, "attention_mask": torch.ones_like(p)} for p in torch.load(passages)]
oneshot(
    model,
    recipe=GPTQModifier(config_groups={"group_0": scheme}),
    dataset=DataLoader(samples, batch_size=2),  # type: ignore[arg-type]
)
weights = {}
for path, module in projections(model).items():
    module.weight.data.copy_(forward_quantize(module, module.weight, "weight", scheme.weights))
    weights[f"{path}.weight"] = module.weight.data.contiguous()
save_file(weights, out)
