"""Writes first inputs for checkpoint.c under the folder given, in a corpus for each parser."""

import json
import math
import struct
import sys
from pathlib import Path

SIZES = {"U8": 1, "F8_E4M3": 1, "BF16": 2, "F32": 4, "U32": 4, "I32": 4, "I8": 1}
MOE = {
    "model_type": "gpt_oss",
    "hidden_size": 32,
    "intermediate_size": 32,
    "rms_norm_eps": math.inf,
}
ONE = struct.pack("<f", 1)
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
    (
        groups(4, "group", group_size=1, type="int", symmetric=False),
        {
            "a.weight_packed": ("I32", 1, 1),
            "a.weight_scale": ("F32", 1, 1),
            "a.weight_zero_point": ("I32", 1, 1),
            "a.weight_shape": ("I32", 2),
        },
        {},
    ),
    (
        groups(8, "channel", type="int"),
        {"a.weight": ("I8", 3, 32), "a.weight_scale": ("F32", 3, 1)},
        {},
    ),
    (
        groups(8, "channel") | {"model_type": "new"},
        {"h.0.c_fc.weight": ("F8_E4M3", 32, 3), "h.0.c_fc.weight_scale": ("BF16", 3, 1)},
        {"mxcvt_family": '{"version":1,"like":"gpt2","entries":[{"fused":{"a":["c_fc"]}}]}'},
    ),
    ({}, NVFP4 | {"a.weight_scale": ("F8_E4M3", 128, 4), "a.comfy_quant": ("U8", 18)}, {}),
    ({}, {"a": ("U8", 48), "a.mxcvt_scales": ("U8", 2, 1)}, own("mxfp6")),
    ({}, {"a": ("U8", 64), "a.mxcvt_scales": ("F32",)}, own("fp8_tensor")),
]


def torchao(kind, **fields):
    return {"tensor_names": "[]", "a.weight": json.dumps({"_type": kind, "_data": fields})}


def quark(*levels):
    layer = {"weight": [*levels]}
    return method("quark", global_quant_config=layer, layer_quant_config={"a": layer})


AO_DATA, AO_SCALES = "a._weight_qdata", "a._weight_scale"
PUBLISHED = [
    (
        {},
        {AO_DATA: ("U8", 2, 16), AO_SCALES: ("U8", 2, 1)},
        torchao("MXTensor", elem_dtype={"_data": "float4_e2m1fn_x2"}, block_size=32),
    ),
    (
        {},
        {AO_DATA: ("U8", 2, 8), AO_SCALES: ("F8_E4M3", 32, 16)},
        torchao("NVFP4Tensor", is_swizzled_scales=True),
    ),
    (
        {},
        {AO_DATA: ("F8_E4M3", 4, 4), AO_SCALES: ("F32", 2, 2)},
        torchao("Float8Tensor", block_size=[2, 2]),
    ),
    (
        quark({"dtype": "fp6_e2m3"}, {"dtype": "fp8", "qscheme": "per_channel", "ch_axis": 0}),
        {"a.weight": ("U8", 2, 24), "a.weight_scale": ("U8", 2, 1)},
        {},
    ),
    (
        quark({"dtype": "fp8_e4m3", "qscheme": "per_block", "block_size": [2, 2]}),
        {"a.weight": ("F8_E4M3", 4, 4), "a.weight_scale": ("F32", 2, 2)},
        {},
    ),
    ({}, {"a.weight": ("F8_E4M3", 4, 4), "a.qscale_weight": ("BF16", 2, 2)}, {}),
    (
        {},
        {"a.weight": ("F8_E4M3", 4, 4), "a.weight_scale": ("F32",)},
        {"_quantization_metadata": json.dumps({"layers": {"a": {"format": "float8_e4m3fn"}}})},
    ),
    (
        {"model_type": "llama4"},
        {f"l.experts.{e}.down_proj.weight": ("BF16", 2, 32) for e in range(2)},
        {"mxcvt_stacks": '{"version":1,"stacks":{"l.experts.down_proj":{"transposed":true}}}'},
    ),
]
MISTRAL = {"qformat_weight": "fp8_e4m3", "qscheme_weight": "BLOCK"}
PARAMS = json.dumps({"quantization": MISTRAL | {"block_size_out": 2, "block_size_in": 2}})
CARD = "\ufeff---\r\ntags: &a [b]\r\nc: *a\r\n--- \r\n<!-- mxcvt -->\nx\n<!-- /mxcvt -->\r\n\r\n# A"


def header(tensors, metadata):
    entries, offset = {"__metadata__": metadata}, 0
    for key, (dtype, *shape) in tensors:
        end = offset + SIZES[dtype] * math.prod(shape)
        entries[key] = {"dtype": dtype, "shape": shape, "data_offsets": [offset, end]}
        offset = end
    return entries


def name(text, length="<Q"):
    return struct.pack(length, len(text)) + text.encode()


def statistics_file():
    weights = {"layers.0.mlp.up_proj.weight": {"input": "x", "signs": ["ffffffff"]}}
    tensors = {"x.mean_squares": ("F32", 32), "x.factors": ("F32", 32, 1), "x.amax": ("F32",)}
    record = {"mxcvt_statistics": json.dumps({"version": 1, "weights": weights})}
    return name(json.dumps(header(tensors.items(), record))) + 65 * ONE


def importance_matrices():
    stem = "blk.0.ffn_down_exps.weight"
    yield struct.pack("<I", 1) + name(stem, "<I") + struct.pack("<2I", 1, 64) + 64 * ONE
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
    tensors += name("blk.0.ffn_down.weight") + struct.pack("<I2QIQ", 2, 64, 2, 8, 336)
    return b"GGUF" + struct.pack("<IQQ", 3, 4, 3) + pairs + tensors + bytes(480)


def gguf_split(number):
    pairs = name("general.architecture") + struct.pack("<I", 8) + name("llama")
    for key, value in {"no": number, "count": 2, "tensors.count": 2}.items():
        pairs += name(f"split.{key}") + struct.pack("<IH", 2, value)
    tensor = name(f"blk.{number}.ffn_up.weight") + struct.pack("<I2QIQ", 2, 64, 1, 39 * number, 0)
    return b"GGUF" + struct.pack("<IQQ", 3, 1, 4) + pairs + tensor + bytes(288)


def folder(config, tensors, metadata, params="", card=""):
    *most, last = tensors.items()
    index = {"weight_map": {most[0][0]: "a.safetensors", last[0]: "b.safetensors"}}
    parts = (config, index, header(most, metadata), header([last], {}))
    # The data repeats, so it can be a marker, or a weight_shape of [1, 1].
    data = "\1\0\0\0" if "a.weight_shape" in tensors else '{"format":"nvfp4"}'
    texts = (json.dumps(part, separators=(",", ":")) for part in parts)
    return "\0".join([*texts, params, card, data]).encode()


# A format and a layout, and then the verb and its flags.
CONVERTING = [(96, 0), (16, 3), (26, 6), (34, 0), (46, 2), (60, 2), (79, 0), (0, 1), (0, 9)]
CALIBRATING = [(255, 0), (255, 1)]
CORPORA = {
    "layouts": (CONVERTING, [folder(*model) for model in MODELS]),
    "published": (CONVERTING, [folder(*model, PARAMS) for model in PUBLISHED]),
    "card": (CONVERTING, [folder(*MODELS[0], PARAMS, CARD)]),
    "gguf": (CONVERTING, [gguf_file(), gguf_split(0) + gguf_split(1)]),
    "statistics": (CALIBRATING, [statistics_file()]),
    "imatrix": (CALIBRATING, [*importance_matrices()]),
}

for parser, (commands, contents) in CORPORA.items():
    corpus = Path(sys.argv[1], parser)
    corpus.mkdir(parents=True, exist_ok=True)
    for number, content in enumerate(contents):
        for command in commands:
            (corpus / f"seed-{number}-{command}").write_bytes(bytes(command) + content)
