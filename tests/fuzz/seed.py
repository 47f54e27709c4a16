"""Writes a first corpus for checkpoint.c into the folder given: a tiny model in each layout."""

import json
import math
import struct
import sys
from pathlib import Path

SIZES = {"U8": 1, "F8_E4M3": 1, "BF16": 2, "F32": 4, "U32": 4}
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
    (
        method("modelopt"),
        {
            "l.experts.down_proj": ("U8", 2, 8, 4),
            "l.experts.down_proj_weight_scale": ("F8_E4M3", 2, 1, 4),
            "l.experts.down_proj_weight_scale_2": ("F32", 2),
        },
        {},
    ),
    (
        method("fp8", weight_block_size=[2, 3]),
        {"a.weight": ("F8_E4M3", 5, 8), "a.scale": ("U8", 3, 3)},
        {},
    ),
    (
        {"model_type": "qwen3_moe", "quantization": {"bits": 4}},
        {
            "l.0.switch_mlp.up_proj.weight": ("U32", 2, 3, 4),
            "l.0.switch_mlp.up_proj.scales": ("U8", 2, 3, 1),
        },
        {},
    ),
    (
        {},
        {"scaled_fp8": ("F8_E4M3", 0), "a.weight": ("F8_E4M3", 2, 4), "a.scale_weight": ("F32",)},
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
    for key, (dtype, *shape) in tensors:
        end = offset + SIZES[dtype] * math.prod(shape)
        entries[key] = {"dtype": dtype, "shape": shape, "data_offsets": [offset, end]}
        offset = end
    return entries


def name(text, length="<Q"):
    return struct.pack(length, len(text)) + text.encode()


def statistics_files():
    ones = struct.pack("<f", 1)
    weights = {"layers.0.mlp.up_proj.weight": {"input": "x", "signs": ["ffffffff"]}}
    tensors = {"x.mean_squares": ("F32", 32), "x.factors": ("F32", 32, 1), "x.amax": ("F32",)}
    record = {"mxcvt_statistics": json.dumps({"version": 1, "weights": weights})}
    yield name(json.dumps(header(tensors.items(), record))) + 65 * ones

    stem = "blk.0.ffn_down_exps.weight"
    yield struct.pack("<I", 1) + name(stem, "<I") + struct.pack("<2I", 1, 64) + 64 * ones
    sums = name(f"{stem}.in_sum2") + struct.pack("<I2QIQ", 2, 32, 2, 0, 0)
    counts = name(f"{stem}.counts") + struct.pack("<I2QIQ", 2, 1, 2, 0, 256)
    start = b"GGUF" + struct.pack("<IQQ", 3, 2, 0) + sums + counts
    yield start + bytes(-len(start) % 32) + 66 * struct.pack("<f", 99)


def gguf_file():
    pairs = name("general.architecture") + struct.pack("<I", 8) + name("llama")
    pairs += name("tokens") + struct.pack("<IIQ", 9, 8, 1) + name("a")
    pairs += name("general.alignment") + struct.pack("<II", 4, 8)
    tensors = name("blk.0.attn_q.weight") + struct.pack("<I2QIQ", 2, 64, 2, 30, 0)
    tensors += name("blk.0.ffn_up_exps.weight") + struct.pack("<I3QIQ", 3, 64, 1, 2, 40, 256)
    tensors += name("blk.0.ffn_up_exps.scale") + struct.pack("<IQIQ", 1, 2, 0, 328)
    return b"GGUF" + struct.pack("<IQQ", 3, 3, 3) + pairs + tensors + bytes(344)


def save(label, content):
    """With a few commands: a format and a layout, and then the verb and its flags."""
    for command in ((96, 0), (16, 3), (26, 6), (34, 0), (46, 2), (60, 2), (79, 0), (0, 1), (0, 9)):
        Path(sys.argv[1], f"seed-{label}-{command}").write_bytes(bytes(command) + content)


for number, (config, tensors, metadata) in enumerate(MODELS):
    *most, last = tensors.items()
    index = {"weight_map": {most[0][0]: "a.safetensors", last[0]: "b.safetensors"}}
    parts = (config, index, header(most, metadata), header([last], {}))
    content = (
        "".join(json.dumps(part, separators=(",", ":")) + "\0" for part in parts)
        + '{"format":"nvfp4"}'
    )
    save(number, content.encode())

save("gguf", gguf_file())
for number, content in enumerate(statistics_files()):
    Path(sys.argv[1], f"seed-statistics-{number}").write_bytes(bytes((255, number)) + content)
