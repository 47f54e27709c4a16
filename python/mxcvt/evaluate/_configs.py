"""What each layout's config has an engine round, besides the weights."""

import fnmatch
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .._language.checkpoint import Checkpoint
from .._language.tensors import files_of, open_file
from .._library import Error
from ._rounding import E2M1, E2M3, E3M2, E4M3, INT8, TENSOR, TOKEN, Rounding

# The activations that go with each format of weights, where a layout says no more.
USUAL = {
    "nvfp4": Rounding(E2M1, 16, "e4m3"),
    "mxfp4": Rounding(E2M1, 32, "e8m0"),
    "mxfp8": Rounding(E4M3, 32, "e8m0"),
    "fp8_tensor": Rounding(E4M3, TENSOR),
    "fp8_channel": Rounding(E4M3, TOKEN),
    "fp8_block": Rounding(E4M3, 128),
}

# Takes a weight's module, its format and its stored scale of activations. It raises KeyError for
# activations of a kind that is not known here.
Reader = Callable[[str, str, float | None], Rounding | None]


def _read_json(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.is_file() else {}


def _settings(path: Path) -> Any:
    config = _read_json(path / "config.json")
    places = config, config.get("text_config") or {}
    keys = "quantization_config", "compression_config"
    return next((place[key] for key in keys for place in places if place.get(key)), {})


def _modelopt_settings(path: Path) -> Any:
    return _read_json(path / "hf_quant_config.json").get("quantization") or _settings(path)


def shards(path: Path) -> Iterator[Any]:
    for shard in files_of(path):
        with open_file(shard) as file:
            yield file


def _in_groups(element: Any, size: int) -> Rounding:
    return Rounding(element, size, {16: "e4m3", 32: "e8m0"}.get(size, "f32"))


def _compressed_tensors(path: Path) -> Reader:
    groups = [g for g in _settings(path)["config_groups"].values() if g.get("weights")]

    def is_named(module: str, target: str) -> bool:
        return bool(re.match(target[3:], module)) if target.startswith("re:") else target == module

    def read(module: str, format: str, scale: float | None) -> Rounding | None:
        bits = 4 if "4" in format else 6 if "6" in format else 8
        alike = [group for group in groups if group["weights"]["num_bits"] == bits]
        named = [g for g in alike if any(is_named(module, target) for target in g["targets"])]
        chosen = named[:1] or [group for group in alike if "Linear" in group["targets"]] or alike
        inputs, *others = (group.get("input_activations") for group in chosen)
        if any(other != inputs for other in others) or (inputs or {}).get("symmetric") is False:
            raise KeyError(inputs)
        if not inputs:
            return None
        elements = {("float", 8): E4M3, ("float", 4): E2M1, ("int", 8): INT8}
        element = elements[inputs["type"], inputs["num_bits"]]
        if inputs.get("group_size"):
            return _in_groups(element, inputs["group_size"])
        return Rounding(element, {"token": TOKEN, "tensor": TENSOR}[inputs["strategy"]])

    return read


def _modelopt(path: Path) -> Reader:
    settings = _modelopt_settings(path)

    def read(module: str, format: str, scale: float | None) -> Rounding | None:
        layer = (settings.get("quantized_layers") or {}).get(module, settings)
        algorithm = layer.get("quant_algo") or ""
        if algorithm.startswith("W4A16") or (format == "nvfp4" and not scale):
            return None
        return USUAL["fp8_tensor" if algorithm.startswith("W4A8") else format]

    return read


def _fp8(path: Path) -> Reader:
    """DeepSeek-V4's FP4 experts read the same activations as its other weights."""
    return lambda module, format, scale: USUAL["fp8_block" if format == "mxfp4" else format]


def _quark(path: Path) -> Reader:
    settings = _settings(path)

    def read(module: str, format: str, scale: float | None) -> Rounding | None:
        layers = (settings.get("layer_quant_config") or {}).items()
        named = [layer for glob, layer in layers if fnmatch.fnmatchcase(module, glob)]
        inputs = (named[0] if named else settings["global_quant_config"]).get("input_tensors")
        if not inputs:
            return None
        inputs = inputs[0] if isinstance(inputs, list) else inputs  # nvfp4 has two levels
        elements = {"fp8_e4m3": E4M3, "fp6_e2m3": E2M3, "fp6_e3m2": E3M2, "fp4": E2M1}
        element = elements[inputs["dtype"]]
        if inputs["qscheme"] == "per_group":
            return _in_groups(element, inputs["group_size"])
        return Rounding(element, {"per_channel": TOKEN, "per_tensor": TENSOR}[inputs["qscheme"]])

    return read


def _auto_round(path: Path) -> Reader:
    settings = _settings(path)

    def read(module: str, format: str, scale: float | None) -> Rounding | None:
        layer = settings | (settings.get("extra_config") or {}).get(module, {})
        bits = layer.get("act_bits") or 16
        return None if bits > 8 else USUAL[format if format == "nvfp4" else f"mxfp{bits}"]

    return read


def _torchao(path: Path) -> Reader:
    metadata = {key: text for file in shards(path) for key, text in (file.metadata() or {}).items()}

    def read(module: str, format: str, scale: float | None) -> Rounding | None:
        fields = json.loads(metadata[f"{module}.weight"])["_data"]
        return USUAL[format] if fields.get("act_quant_kwargs") else None

    return read


def _comfyui(path: Path) -> Reader:
    markers: dict[str, Any] = {}
    for file in shards(path):
        described = json.loads((file.metadata() or {}).get("_quantization_metadata", "{}"))
        markers |= {
            name: m for name, m in described.get("layers", {}).items() if isinstance(m, dict)
        }
        for name in filter(lambda name: name.endswith(".comfy_quant"), file.keys()):
            markers[name.rpartition(".")[0]] = json.loads(file.get_tensor(name).numpy().tobytes())

    def read(module: str, format: str, scale: float | None) -> Rounding | None:
        if markers.get(module, {}).get("full_precision_matrix_mult"):
            return None
        return USUAL[format]._replace(stored=1.0 if format == "fp8_tensor" else None)

    return read


# The others do not quantize activations, or leave that to the engine.
READERS = {
    "compressed-tensors": _compressed_tensors,
    "modelopt": _modelopt,
    "fp8": _fp8,
    "quark": _quark,
    "auto-round": _auto_round,
    "torchao": _torchao,
    "comfyui": _comfyui,
}


def reader_for(checkpoint: Checkpoint) -> Callable[[dict[str, Any]], Rounding | None]:
    """The result takes a weight's `source`, from the report of mxcvt dequantize."""
    if checkpoint.layout not in READERS:
        return lambda source: None
    read = READERS[checkpoint.layout](checkpoint.path)

    def rounding_of(source: dict[str, Any]) -> Rounding | None:
        module, scale = source["name"].rpartition(".")[0], source["input_scale"]
        try:
            rounding = read(module, source["format"], scale)
        except (KeyError, re.error):
            raise Error(
                f"{checkpoint.name}: mxcvt cannot round the activations of {module!r} as the "
                "config says; to score the weights alone, dequantize it first"
            ) from None
        if rounding and scale and (rounding.block <= 0 or rounding.scales == "e4m3"):
            return rounding._replace(stored=scale)
        return rounding

    return rounding_of


def cache_is_fp8(checkpoint: Checkpoint) -> bool | None:
    """Whether the KV cache is FP8 under stored scales, or None if it is not quantized."""
    settings = _settings(checkpoint.path) | _modelopt_settings(checkpoint.path)
    if quark := settings.get("kv_cache_quant_config"):
        outputs = (layer.get("output_tensors") or {} for layer in quark.values())
        return all(o.get("dtype") == "fp8_e4m3" and not o.get("is_dynamic") for o in outputs)
    cache = settings.get("kv_cache_quant_algo") or settings.get("kv_cache_scheme")
    if not isinstance(cache, dict):
        return cache.upper() == "FP8" if cache else None
    is_static = not cache.get("dynamic") and cache.get("strategy") in (None, "tensor", "attn_head")
    return is_static and (cache.get("type"), cache.get("num_bits")) == ("float", 8)
