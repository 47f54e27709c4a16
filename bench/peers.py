"""The same conversions by other libraries, on one thread, preallocated where they allow it."""

import ctypes
import functools
import types
from collections.abc import Callable, Iterator
from typing import Any

import ml_dtypes
import numkong
import numpy as np
import torch
from operations import PLAIN, WORK, Conversion, Run, buffer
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


def _scaled_fp8(c: Conversion, direction: str) -> Peers:
    """No library has these for a CPU, so they are written as people write them."""
    shape = (
        (-1, 1, 1, c.cols)
        if c.format == "fp8_channel"
        else (-1, min(128, c.count // c.cols), c.cols // 128, 128)
    )

    def encode(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        scales = x.abs().amax((1, 3), keepdim=True).float() / 448
        return (x.float() / scales).to(torch.float8_e4m3fn), scales

    def decode(codes: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
        return (codes.float() * scales).to(c.x.dtype)

    x = c.x.view(shape)
    if direction == "encode":
        yield from _eager_and_compiled("torch", encode, x)
    else:
        yield from _eager_and_compiled("torch", decode, *encode(x))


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
def _ggml_library() -> ctypes.CDLL:
    return ctypes.CDLL(str(WORK / "ggml/bin/libggml-base.so"))


def ggml_version() -> str:
    function = _ggml_library().ggml_version
    function.restype = ctypes.c_char_p
    return f"ggml {function().decode()}"


def _ggml(c: Conversion, direction: str) -> Peers:
    """It works on f32 alone, and is not charged for the cast from or to bf16."""
    if c.format not in ("mxfp4", "nvfp4"):
        return
    # Its NVFP4 has no tensor scale, so the values are brought into range for it.
    values, blocks = buffer(4 * c.count).view(torch.float32).copy_(c.x * 64), buffer(c.count)

    def call(name: str, source: torch.Tensor, target: torch.Tensor) -> Run:
        function = getattr(_ggml_library(), name)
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
    if c.format.startswith("fp8_"):
        return dict(_scaled_fp8(c, direction))
    return dict([*_torchao(c, direction), *_ggml(c, direction)])
