"""The same conversions by other libraries, on one thread, preallocated where they allow it."""

import ctypes
import functools
import os
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import ml_dtypes
import numkong
import numpy as np
import torch
from operations import PLAIN, Conversion, Run, buffer
from torchao.prototype.mx_formats import mx_tensor
from torchao.prototype.mx_formats.mx_tensor import to_dtype, to_mx
from torchao.prototype.mx_formats.nvfp4_tensor import (
    NVFP4Tensor,
    nvfp4_quantize,
    per_tensor_amax_to_scale,
)

Peers = Iterator[tuple[str, Run]]
MX_ELEMENTS = {"mxfp8": torch.float8_e4m3fn, "mxfp6": "fp6_e2m3", "mxfp4": torch.float4_e2m1fn_x2}


# On a CPU, torch cannot compile a view as E8M0. So torchao is shown a torch where that is uint8.
mx_tensor.torch = types.ModuleType("torch")
vars(mx_tensor.torch).update(vars(torch), float8_e8m0fnu=torch.uint8)


def _eager_and_compiled(name: str, function: Callable[..., object], *arguments: object) -> Peers:
    yield name, functools.partial(function, *arguments)
    torch.compiler.reset()
    compiled = torch.compile(function, fullgraph=True, dynamic=False)
    try:
        compiled(*arguments)
    except Exception as error:  # whichever stage of the compiler gives up
        print(f"{name} does not compile here: {type(error).__name__}")
    else:
        yield f"{name} compiled", functools.partial(compiled, *arguments)


def _as_numpy(x: torch.Tensor) -> Any:
    name = str(x.dtype).removeprefix("torch.")
    return x.view(torch.uint8).numpy().view(getattr(ml_dtypes, name, name))


def _numkong_tensor(x: torch.Tensor) -> tuple[Any, str]:
    name = {torch.float8_e4m3fn: "e4m3"}.get(x.dtype, str(x.dtype).removeprefix("torch."))
    return numkong.from_pointer(x.data_ptr(), tuple(x.shape), name, owner=x), name


def _casts(c: Conversion, direction: str) -> Peers:
    codes = c.data.clone().view(torch.float8_e4m3fn)
    source, target = (c.x, codes) if direction == "encode" else (codes, c.output.view(c.x.dtype))
    yield from _eager_and_compiled("torch", lambda a, b: a.copy_(b), target, source)
    yield "ml_dtypes", functools.partial(np.copyto, _as_numpy(target), _as_numpy(source), "unsafe")
    out, name = _numkong_tensor(target)
    yield "NumKong", functools.partial(numkong.astype, _numkong_tensor(source)[0], name, out=out)


def _torchao(c: Conversion, direction: str) -> Peers:
    def encode(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        if c.format == "nvfp4":
            scales, data = nvfp4_quantize(x, 16, per_tensor_amax_to_scale(x.abs().max()))
        else:
            scales, data = to_mx(x, MX_ELEMENTS[c.format], 32)
        return scales.view(torch.uint8), data

    def decode(scales: torch.Tensor, data: torch.Tensor) -> object:
        if c.format == "nvfp4":
            return NVFP4Tensor(
                data, scales.view(torch.float8_e4m3fn), 16, c.x.dtype, torch.tensor(1e-4)
            ).dequantize(c.x.dtype)
        return to_dtype(data, scales, MX_ELEMENTS[c.format], 32, c.x.dtype)

    x = c.x.view(-1, c.cols)
    if direction == "encode":
        yield from _eager_and_compiled("torchao", encode, x)
    else:
        yield from _eager_and_compiled("torchao", decode, *encode(x))


@functools.cache
def _ggml_library() -> ctypes.CDLL | None:
    path = Path(os.environ.get("BENCH_GGML", ""), "libggml-base.so")
    return ctypes.CDLL(str(path)) if path.exists() else None


def ggml_version() -> str:
    library = _ggml_library()
    if not library:
        return "ggml not installed"
    library.ggml_version.restype = ctypes.c_char_p
    return f"ggml {library.ggml_version().decode()}"


def _ggml(c: Conversion, direction: str) -> Peers:
    """It works on f32 alone, and is not charged for the cast from or to bf16."""
    library = _ggml_library()
    if not library or c.format not in ("mxfp4", "nvfp4"):
        return
    # Its NVFP4 has no tensor scale, so the values are brought into range for it.
    values, blocks = buffer(4 * c.count).view(torch.float32).copy_(c.x * 64), buffer(c.count)

    def call(name: str, source: torch.Tensor, target: torch.Tensor) -> Run:
        function = getattr(library, name)
        function.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64]
        return lambda: function(source.data_ptr(), target.data_ptr(), c.count)

    encode = call(f"quantize_row_{c.format}_ref", values, blocks)
    encode()
    yield (
        "ggml",
        encode if direction == "encode" else call(f"dequantize_row_{c.format}", blocks, values),
    )


def peers(c: Conversion, direction: str) -> dict[str, Run]:
    if c.format == PLAIN:
        return dict(_casts(c, direction))
    return dict([*_torchao(c, direction), *_ggml(c, direction)])
