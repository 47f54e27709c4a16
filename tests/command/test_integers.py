"""compressed-tensors' integers, against that package's own compressors."""

from pathlib import Path

import pytest
import torch
from command import assert_same_tensors, load, read_json, refusal, run, run_json, save_folder
from compressed_tensors.compressors import BaseCompressor
from compressed_tensors.quantization import QuantizationArgs, QuantizationScheme
from compressed_tensors.quantization.utils import calculate_qparams
from models import settings_of
from samples import weights

OUT, M = Path("out"), "model.layers.0.mlp.down_proj"


def compressed(x, format, **arguments):
    """The module's tensors, its group in the config, and the weight that the package decodes."""
    args = QuantizationArgs(type="int", **arguments)
    scheme = QuantizationScheme(targets=["Linear"], weights=args)
    groups = x.float().unflatten(1, (-1, args.group_size or x.shape[1]))
    groups = groups.flatten()[None] if args.strategy == "tensor" else groups
    scale, zero = calculate_qparams(groups.amin(-1), groups.amax(-1), args)
    compressor = BaseCompressor.get_value_from_registry(format)
    given = {"weight": x, "weight_scale": scale.to(x.dtype), "weight_zero_point": zero}
    stored = compressor.compress(given, scheme)
    decoded = compressor.decompress(stored, scheme)["weight"]
    return stored, scheme.model_dump(mode="json"), decoded


def save(modules, config=None):
    tensors = {f"{m}.{k}": x for m, (stored, *_) in modules.items() for k, x in stored.items()}
    groups = {m: group for m, (_, group, _) in modules.items()}
    settings = {"quant_method": "compressed-tensors", "config_groups": groups}
    config = {"dtype": "bfloat16", "quantization_config": settings} | (config or {})
    return save_folder(Path("in"), tensors, config=config)


@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize(
    ("format", "bits", "strategy", "size", "shape"),
    [
        ("pack-quantized", 4, "group", 32, (1100, 1056)),
        ("pack-quantized", 4, "group", 384, (5, 768)),
        ("pack-quantized", 4, "channel", None, (13, 203)),
        ("pack-quantized", 8, "group", 128, (67, 256)),
        ("pack-quantized", 8, "channel", None, (2, 1_050_001)),
        ("int-quantized", 8, "channel", None, (300, 1000)),
        ("int-quantized", 8, "tensor", None, (300, 1000)),
        ("int-quantized", 4, "group", 32, (9, 64)),
    ],
)
def test_they_decode_as_the_package_decodes_them(format, bits, strategy, size, shape, symmetric):
    x = weights(*shape) + 0.01
    module = compressed(
        x, format, num_bits=bits, strategy=strategy, group_size=size, symmetric=symmetric
    )
    save({M: module})
    assert list(run_json("info", "in")["formats"]) == [f"int{bits}"]
    run("dequantize", "in", OUT)
    assert_same_tensors(load(OUT), {f"{M}.weight": module[2]})
    assert "quantization_config" not in read_json(OUT / "config.json")


def int4(x, **more):
    return compressed(x, "pack-quantized", num_bits=4, strategy="group", group_size=32, **more)


def test_int4_experts_become_nvfp4_as_their_values_would():
    leaves = ("gate_proj", "up_proj", "down_proj")
    names = [f"model.layers.0.mlp.experts.{i}.{leaf}" for i in range(2) for leaf in leaves]
    save(
        {m: int4(weights(128, 128, seed=i)) for i, m in enumerate(names)}, {"model_type": "kimi_k2"}
    )
    run("dequantize", "in", "exact", "--dtype=f32")
    for source, out in (("in", "ours"), ("exact", "expected")):
        run("quantize", source, out, "--format=nvfp4", "--family=deepseek_v3")
    assert_same_tensors(load(Path("ours")), load(Path("expected")))
    assert settings_of("ours")["format"] == "nvfp4-pack-quantized"


def test_one_model_may_mix_widths_and_groups():
    other = compressed(weights(8, 128), "pack-quantized", num_bits=8, group_size=64)
    modules = {M: int4(weights(8, 256)), M.replace("down", "up"): other}
    save(modules)
    run("dequantize", "in", OUT)
    assert_same_tensors(load(OUT), {f"{m}.weight": each[2] for m, each in modules.items()})


def test_they_are_never_written_or_kept():
    save({M: int4(weights(8, 64)), M.replace("down", "up"): int4(weights(8, 64))})
    assert "its int4 codes" in refusal("repack", "in", OUT, "--layout=compressed-tensors")
    assert "reads but does not write" in refusal("quantize", "in", OUT, "--like=in")
    assert "are decoded" in run("quantize", "in", OUT, "--format=mxfp8", f"--skip={M}").stderr
    assert load(OUT)[f"{M}.weight"].dtype == torch.bfloat16


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda stored: stored.pop("weight_zero_point"), "no scales that fit"),
        (lambda stored: stored.pop("weight_shape"), "no scales that fit"),
        (lambda stored: stored["weight_shape"].add_(8), "no scales that fit"),
        (lambda stored: stored.update(weight_g_idx=torch.arange(64).int()), "cannot undo"),
    ],
)
def test_what_would_decode_wrongly_is_refused(change, message):
    module = int4(weights(8, 64), symmetric=False)
    change(module[0])
    save({M: module})
    assert message in refusal("dequantize", "in", OUT)
