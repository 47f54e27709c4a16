"""`mxcvt quantize` as a function."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ._command import PathLike, watched_report_of
from ._hub import find_model
from ._library import Error

Globs = str | Iterable[str]

# The command would leave out these copies of the weights. Any other file may be part of the model.
_NOT_DOWNLOADED = [
    *(f"*.{suffix}" for suffix in ("gguf", "h5", "msgpack", "onnx*", "ot", "tflite", "mlmodel")),
    *(f"{folder}/*" for folder in ("onnx", "openvino", "coreml", "original", "metal")),
    *("pytorch_model*", "model*.bin", "model*.pt", "model*.pth", "consolidated*", "checkpoint-*/*"),
]


def _path_of(model: PathLike, revision: str | None = None) -> PathLike:
    if not isinstance(model, str):
        return model
    return find_model(model, revision=revision, ignore_patterns=_NOT_DOWNLOADED)


def _flags(options: Mapping[str, Any]) -> Iterator[str]:
    """With =, a value that starts with a dash stays a value."""
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if isinstance(value, bool):
            yield from [flag] * value
        elif isinstance(value, os.PathLike):
            yield f"{flag}={os.fspath(value)}"
        elif isinstance(value, Mapping):
            yield from (f"{flag}={glob}={format}" for glob, format in value.items())
        elif isinstance(value, Iterable) and not isinstance(value, str):
            yield from (f"{flag}={each}" for each in value)
        elif value is not None:
            yield f"{flag}={value}"


def quantize_checkpoint(
    source: PathLike,
    out: PathLike,
    format: str | None = None,
    *,
    size: int | str | None = None,
    bits: float | None = None,
    set: Mapping[str, str] | Globs = (),
    like: PathLike | None = None,
    layout: str | None = None,
    scale_rule: str | None = None,
    calibration: PathLike | None = None,
    activations: str | None = None,
    kv_cache: str | None = None,
    skip: Globs = (),
    only: Globs = (),
    include: Globs = (),
    family: str | None = None,
    models: PathLike | None = None,
    base_model: str | None = None,
    max_shard_size: int | str | None = None,
    threads: int | None = None,
    dry_run: bool = False,
    force: bool = False,
    resume: bool = False,
    progress: bool = True,
    revision: str | None = None,
) -> dict[str, Any]:
    """Runs `mxcvt quantize`, and returns the report that its --json prints.

    Each keyword is the command's option of that name; `mxcvt quantize --help` describes them.
    A failure raises `mxcvt.Error`, with the command's message.

    source, like: a path, or else a model's name on the Hub, which needs huggingface_hub.
    set: the format for each glob, such as {"*.self_attn.*": "fp8_channel"}.
    progress: shows it on sys.stderr, where the command's warnings go in any case.
    revision: the branch, tag or commit of a source on the Hub.
    """
    options = dict(locals())
    for name in ("source", "out", "revision"):
        del options[name]
    if revision is not None and (not isinstance(source, str) or Path(source).exists()):
        raise Error(f"{source} is a path, and revision is only for a model on the Hub")
    options["like"] = like and _path_of(like)
    report: dict[str, Any] = watched_report_of(
        "quantize", _path_of(source, revision), out, flags=_flags(options)
    )
    for engine in report["engines"]:
        if engine["silent"]:
            warnings.warn(
                f"{engine['name']} may load this model wrongly, with no error: "
                + engine["explanation"],
                stacklevel=2,
            )
    return report
