"""The same conversions by other libraries, on one thread, preallocated where they allow it."""

import ctypes
import functools
import types
from collections.abc import Callable, Iterator
from typing import Any

import ml_dtypes
import numkong
import numpy as np
import openvino
import torch
from openvino import opset13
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
OPENVINO_TYPES = {
    torch.float32: openvino.Type.f32,
    torch.float16: openvino.Type.f16,
    torch.bfloat16: openvino.Type.bf16,
    torch.float8_e4m3fn: openvino.Type.f8e4m3,
}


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


def _openvino(
    make_result: Callable[..., Any], *inputs: tuple[torch.Tensor, Any, list[int]]
) -> Peers:
    """Each input is its bytes, its type and its shape."""
    parameters = [opset13.parameter(shape, type) for _, type, shape in inputs]
    model = openvino.Model([make_result(*parameters)], parameters)
    settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
    for i, (x, _, _) in enumerate(inputs):
        request.get_input_tensor(i).data.view(np.uint8).reshape(-1)[:] = x.view(torch.uint8).numpy()
    yield "OpenVINO", functools.partial(request.infer, share_outputs=True)


def _openvino_mx(c: Conversion, direction: str) -> Peers:
    """Its operations can decode MX, and have nothing that chooses scales."""
    if direction == "encode" or c.format not in ("mxfp4", "mxfp8"):
        return
    types, blocks = openvino.Type, c.count // 32

    def decode(codes: Any, scales: Any) -> Any:
        product = opset13.multiply(*(opset13.convert(x, types.f32) for x in (codes, scales)))
        return opset13.convert(product, OPENVINO_TYPES[c.x.dtype])

    element = types.f4e2m1 if c.format == "mxfp4" else types.f8e4m3
    yield from _openvino(
        decode, (c.data, element, [blocks, 32]), (c.scales, types.f8e8m0, [blocks, 1])
    )


def _casts(c: Conversion, direction: str) -> Peers:
    codes = c.data.clone().view(torch.float8_e4m3fn)
    source, target = (c.x, codes) if direction == "encode" else (codes, c.output.view(c.x.dtype))
    yield from _eager_and_compiled("torch", lambda a, b: a.copy_(b), target, source)
    yield "ml_dtypes", functools.partial(np.copyto, _as_numpy(target), _as_numpy(source), "unsafe")
    out, name = _numkong_tensor(target)
    yield "NumKong", functools.partial(numkong.astype, _numkong_tensor(source)[0], name, out=out)
    own = (source, OPENVINO_TYPES[source.dtype], [c.count])
    yield from _openvino(lambda x: opset13.convert(x, OPENVINO_TYPES[target.dtype]), own)


def _scaled_fp8(c: Conversion, direction: str) -> Peers:
    """No library has these for a CPU, so they are written as people write them."""
    shape = {
        "fp8_tensor": (1, 1, 1, -1),
        "fp8_channel": (-1, 1, 1, c.cols),
        "fp8_block": (-1, min(128, c.count // c.cols), c.cols // 128, 128),
    }[c.format]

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

    # It takes no f16, and is not charged for the cast.
    x = (c.x.bfloat16() if c.x.dtype == torch.float16 else c.x).view(-1, c.cols)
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
    if c.format == "mxint8":  # which none of them has
        return {}
    if c.format.startswith("fp8_"):
        return dict(_scaled_fp8(c, direction))
    return dict([*_torchao(c, direction), *_ggml(c, direction), *_openvino_mx(c, direction)])
