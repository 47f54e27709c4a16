"""Writes a first corpus for checkpoint.c into the folder given: a tiny model in each layout."""

import json
import math
import sys
from pathlib import Path

SIZES = {"U8": 1, "F8_E4M3": 1, "BF16": 2, "F32": 4}
MOE = {
    "model_type": "gpt_oss",
    "hidden_size": 32,
    "intermediate_size": 32,
    "rms_norm_eps": math.inf,
}
PACKED = ("U8", 32, 16)
NVFP4 = {"a.weight": ("U8", 16, 8), "a.weight_scale_2": ("F32",)}


def method(name, **settings):
    return MOE | {"quantization_config": {"quant_method": name} | settings}


def groups(bits, strategy, **more):
    weights = {"num_bits": bits, "type": "float", "strategy": strategy} | more
    return method("compressed-tensors", config_groups={"g": {"weights": weights}})


def own(format):
    return {
        "mxcvt": json.dumps(
            {"version": 1, "tensors": {"a": {"format": format, "shape": [2, 32], "dtype": "F16"}}}
        )
    }


MODELS = [
    (
        MOE,
        {
            "l.experts.gate_up_proj": ("BF16", 2, 32, 64),
            "l.experts.gate_up_proj_bias": ("BF16", 2, 64),
            "q_proj.weight": ("F32", 3, 32),
            "k_proj.weight": ("F32", 3, 32),
        },
        {},
    ),
    (
        method("mxfp4"),
        {
            "l.experts.down_proj_blocks": ("U8", 2, 32, 1, 16),
            "l.experts.down_proj_scales": ("U8", 2, 32, 1),
        },
        {},
    ),
    (
        method("fp8", weight_block_size=[128, 128]),
        {"a.weight": ("F8_E4M3", 130, 32), "a.weight_scale_inv": ("F32", 2, 1)},
        {},
    ),
    (
        method("modelopt"),
        NVFP4 | {"a.weight_scale": ("F8_E4M3", 16, 1), "a.input_scale": ("F32",)},
        {},
    ),
    (groups(8, "channel"), {"a.weight": ("F8_E4M3", 3, 32), "a.weight_scale": ("BF16", 3, 1)}, {}),
    (
        groups(4, "group", group_size=32),
        {
            f"l.experts.0.{part}_proj.weight_{kind}": shape
            for part in ("gate", "up", "down")
            for kind, shape in (("packed", PACKED), ("scale", ("U8", 32, 1)))
        },
        {},
    ),
    ({}, NVFP4 | {"a.weight_scale": ("F8_E4M3", 128, 4), "a.comfy_quant": ("U8", 18)}, {}),
    ({}, {"a": ("U8", 48), "a.mxcvt_scales": ("U8", 2, 1)}, own("mxfp6")),
    ({}, {"a": ("U8", 64), "a.mxcvt_scales": ("F32",)}, own("fp8_tensor")),
]


def header(tensors, metadata):
    entries, offset = {"__metadata__": metadata}, 0
    for name, (dtype, *shape) in tensors:
        end = offset + SIZES[dtype] * math.prod(shape)
        entries[name] = {"dtype": dtype, "shape": shape, "data_offsets": [offset, end]}
        offset = end
    return entries


for number, (config, tensors, metadata) in enumerate(MODELS):
    *most, last = tensors.items()
    index = {"weight_map": {most[0][0]: "a.safetensors", last[0]: "b.safetensors"}}
    parts = (config, index, header(most, metadata), header([last], {}))
    content = (
        "".join(json.dumps(part, separators=(",", ":")) + "\0" for part in parts)
        + '{"format":"nvfp4"}'
    )
    for choice in (4, 16, 26, 39, 50, 106):
        Path(sys.argv[1], f"seed-{number}-{choice}").write_bytes(bytes([choice]) + content.encode())
