"""Small checkpoints under the names that real models have."""

from pathlib import Path

import torch
from command import read_json, save_folder
from samples import weights

ATTENTION = ["q_proj", "k_proj", "v_proj", "o_proj"]
MLP = ["gate_proj", "up_proj", "down_proj"]


def model_tensors(experts=0, stacked=False, rows=128, cols=128, seed=0):
    """Two layers. Each matrix has its own magnitude, and so would have its own tensor scale."""
    mlps = [f"mlp.experts.{i}" for i in range(experts)] or ["mlp"]
    inner = [f"self_attn.{leaf}" for leaf in ATTENTION]
    inner += [f"{mlp}.{leaf}" for mlp in mlps for leaf in MLP]
    names = [f"model.layers.{i}.{name}.weight" for i in range(2) for name in inner]
    tensors = {n: weights(rows, cols, seed=seed + i) * (1 + i / 7) for i, n in enumerate(names)}
    for module in [f"model.layers.{i}.mlp.experts" for i in range(2) if stacked]:
        gate, up, down = (
            torch.stack([tensors.pop(f"{module}.{i}.{leaf}.weight") for i in range(experts)])
            for leaf in MLP
        )
        tensors[f"{module}.gate_up_proj"] = torch.cat([gate, up], 1)
        tensors[f"{module}.down_proj"] = down
    wide = {"model.embed_tokens.weight": weights(8, cols), "lm_head.weight": weights(8, cols)}
    return tensors | wide | {"model.norm.weight": weights(cols, seed=seed)}


def save_model(folder="in", experts=0, stacked=False, **options):
    kind = "qwen3_5_moe" if stacked else "qwen3_moe" if experts else "llama"
    config = {"model_type": kind, "dtype": "bfloat16"}
    return save_folder(Path(folder), model_tensors(experts, stacked, **options), config=config)


def settings_of(folder):
    return read_json(Path(folder, "config.json"))["quantization_config"]
