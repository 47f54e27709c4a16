"""Formats as text, such as "nvfp4,scale_layout=cublas", and the arrays that each is stored in."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from . import _library as lib
from . import _native
from ._arrays import matrix_shape

_NAMED = lib.Choices("format", *lib.FORMATS)
_KEYS = lib.Choices("a format's key", "element", "scale_type", "block", "packing", "scale_layout")
_ENUMS = {
    "element": ("element", lib.TYPES),
    "scale_type": ("scale", lib.TYPES),
    "packing": ("packing", lib.PACKINGS),
    "scale_layout": ("scale_layout", lib.SCALE_LAYOUTS),
}


def _parse_block(text: str) -> tuple[int, int]:
    sides = [str(lib.WHOLE_AXIS) if side == "all" else side for side in text.split("x")]
    if len(sides) > 2 or not all(s.isdecimal() and 0 < int(s) <= lib.WHOLE_AXIS for s in sides):
        raise lib.Error(f'block must be like "16", "128x128", "1xall" or "allxall", not {text!r}')
    return int(sides[0]) if len(sides) == 2 else 1, int(sides[-1])


def _fields(format: _native.Format) -> dict[str, str]:
    fields = {key: names.names[getattr(format, name)] for key, (name, names) in _ENUMS.items()}
    sides = (format.block_rows, format.block_cols)
    fields["block"] = "x".join("all" if side == lib.WHOLE_AXIS else str(side) for side in sides)
    return fields


def parse(text: str, *values: object) -> tuple[str, _native.Format]:
    """The format's usual spelling, and its struct. `values` are those of the keys, or None."""
    try:
        return _parse(text, *values)
    except TypeError:  # a config has its block as a list, which cannot be a key of the cache
        return _parse(text, *(tuple(v) if isinstance(v, list) else v for v in values))


@functools.lru_cache(maxsize=256)
def _parse(text: str, *values: object) -> tuple[str, _native.Format]:
    name, *changes = (part.strip() for part in str(text).lower().split(","))
    format = _native.Format()
    lib.check(_native.format_from_name(format, lib.FORMATS[_NAMED[name]]))
    usual = _fields(format)

    settings = {key: value for key, _, value in (change.partition("=") for change in changes)}
    for key, given in zip(_KEYS, values, strict=False):
        if given is not None:
            settings[key] = "x".join(map(str, given)) if isinstance(given, tuple) else str(given)
    if settings.get("scale_type") == "none":
        settings.setdefault("block", "32")
    for key, value in settings.items():
        if _KEYS[key] == _KEYS["block"]:
            format.block_rows, format.block_cols = _parse_block(value)
        else:
            setattr(format, _ENUMS[key][0], _ENUMS[key][1][value])

    fields = _fields(format)
    changed = [f"{key}={fields[key]}" for key in _KEYS if fields[key] != usual[key]]
    return ",".join([name, *changed]), format


class Storage(NamedTuple):
    """What follows from a format and a shape."""

    tensor: _native.Tensor  # without buffers
    data_shape: tuple[int, ...]
    data_type: str
    data_size: int
    scales_shape: tuple[int, ...]
    scales_type: str
    scales_size: int
    has_tensor_scale: bool


def has_scales(format: _native.Format) -> bool:
    return bool(format.scale != lib.TYPES["none"] and format.packing != lib.PACKINGS["gguf"])


def has_scales_by_row(format: _native.Format) -> bool:
    """Whether scales keep the leading axes of the shape."""
    return bool(format.block_rows == 1 and format.scale_layout == lib.SCALE_LAYOUTS["row_major"])


def straddles(format: _native.Format, shape: Sequence[int]) -> bool:
    """Whether a block would hold rows of two matrices of a stack."""
    is_stack = len(shape) > 2 and math.prod(shape[:-2]) > 1
    return is_stack and format.block_rows != lib.WHOLE_AXIS and shape[-2] % format.block_rows != 0


def for_stack(text: str, shape: Sequence[int]) -> str:
    """The format, or if its blocks would straddle matrices, that of their single rows."""
    usual, format = parse(text)
    return parse(text, None, None, format.block_cols)[0] if straddles(format, shape) else usual


def _scales_shape(tensor: _native.Tensor, shape: Sequence[int]) -> tuple[int, ...]:
    format = tensor.format
    if not has_scales(format):
        return (0,)
    if format.block_rows == lib.WHOLE_AXIS:
        return ()
    rows = shape[:-1] if has_scales_by_row(format) else (tensor.scale_rows,)
    return (*rows, tensor.scale_cols)


@functools.lru_cache(maxsize=1024)
def storage(text: str, shape: tuple[int, ...]) -> Storage:
    format, tensor = parse(text)[1], _native.Tensor()
    if not all(0 <= length < 2**63 for length in (*shape, *matrix_shape(shape))):
        raise lib.Error(f"the shape {shape} is impossible")
    lib.check(_native.tensor_init(tensor, format, *matrix_shape(shape)))
    element, scale = lib.TYPES.names[format.element], lib.TYPES.names[format.scale]
    packed = element in lib.SUB_BYTE_TYPES and format.packing != lib.PACKINGS["bytes"]
    return Storage(
        tensor,
        (*shape[:-1], tensor.row_bytes),
        "bytes" if packed else element,
        tensor.data_size,
        _scales_shape(tensor, shape),
        # Copying a float8_e8m0fnu tensor into a loader's uint8 one would change the bytes.
        "bytes" if scale in ("e8m0", "none") else scale,
        tensor.scales_size,
        scale == "e4m3",
    )
