"""Importing this registers `torch.ops.mxcvt.*`, which torch.compile can trace.

A format may carry changes, as `Quantized.format` does: "nvfp4,scale_layout=cublas". The quantize op
returns codes and one-byte scales as uint8, because torch's checks cannot compare float8 tensors.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.autograd import forward_ad

from . import _cast, _format, _quantize, _tensor
from ._arrays import torch_backend

__all__ = ["fake_quantize"]


def _as_bytes(part: Tensor) -> Tensor:
    return part.view(torch.uint8) if part.itemsize == 1 else part


@torch.library.custom_op("mxcvt::quantize", mutates_args=())
def _quantize_op(
    x: Tensor, format: str, scale_rule: str = "default", rounding: str = "nearest", seed: int = 0
) -> tuple[Tensor, Tensor, Tensor]:
    q = _quantize.quantize(x, format, scale_rule=scale_rule, rounding=rounding, seed=seed)
    return (
        _as_bytes(q.data),
        _as_bytes(q.scales),
        x.new_full((), q.tensor_scale, dtype=torch.float32),
    )


@_quantize_op.register_fake
def _(
    x: Tensor, format: str, scale_rule: str = "default", rounding: str = "nearest", seed: int = 0
) -> tuple[Tensor, Tensor, Tensor]:
    # The library needs numbers. It is not asked about leading axes that can stay symbolic.
    format = _format.for_stack(format, x.shape)
    fields = _format.parse(format)[1]
    free = x.shape[:-1] if _format.has_scales_by_row(fields) else ()
    storage = _format.storage(format, tuple(map(int, x.shape[len(free) :])))
    scales_dtype = torch_backend(torch).dtypes[storage.scales_type]
    scales_shape = (*free, *storage.scales_shape) if _format.has_scales(fields) else (0,)
    return (
        x.new_empty((*free, *storage.data_shape), dtype=torch.uint8),
        x.new_empty(scales_shape, dtype=scales_dtype if scales_dtype.itemsize > 1 else torch.uint8),
        x.new_empty((), dtype=torch.float32),
    )


@torch.library.custom_op("mxcvt::dequantize", mutates_args=())
def _dequantize_op(
    data: Tensor,
    scales: Tensor,
    tensor_scale: Tensor,
    format: str,
    shape: Sequence[int],
    dtype: torch.dtype,
) -> Tensor:
    format = _format.for_stack(format, shape)
    q = _tensor.wrap(data, scales, format, shape, tensor_scale=float(tensor_scale))
    return _quantize.dequantize(q, dtype)  # type: ignore[no-any-return]


@_dequantize_op.register_fake
def _(
    data: Tensor,
    scales: Tensor,
    tensor_scale: Tensor,
    format: str,
    shape: Sequence[int],
    dtype: torch.dtype,
) -> Tensor:
    return data.new_empty(shape, dtype=dtype)


@torch.library.custom_op("mxcvt::convert", mutates_args=())
def _convert_op(
    x: Tensor,
    dtype: torch.dtype,
    overflow: str = "default",
    rounding: str = "nearest",
    seed: int = 0,
) -> Tensor:
    return _cast.convert(x, dtype, overflow=overflow, rounding=rounding, seed=seed)  # type: ignore[no-any-return]


@_convert_op.register_fake
def _(
    x: Tensor,
    dtype: torch.dtype,
    overflow: str = "default",
    rounding: str = "nearest",
    seed: int = 0,
) -> Tensor:
    return x.new_empty(x.shape, dtype=dtype)


@torch.library.custom_op("mxcvt::_round_trip", mutates_args=())
def _round_trip_op(
    x: Tensor,
    format: str,
    scale_rule: str,
    rounding: str,
    seed: int,
    drawn_seed: Tensor | None,
    amax: Tensor | None,
    tensor_scale: Tensor | None,
) -> Tensor:
    q = _quantize.quantize(
        x,
        format,
        scale_rule=scale_rule,
        rounding=rounding,
        seed=seed if drawn_seed is None else int(drawn_seed),
        amax=None if amax is None else float(amax),
        tensor_scale=None if tensor_scale is None else float(tensor_scale),
    )
    return _quantize.dequantize(q, overflow="saturate")  # type: ignore[no-any-return]


_round_trip_op.register_fake(lambda x, *_: x.new_empty(x.shape))
_round_trip_op.register_autograd(lambda _, gradient: (gradient, *[None] * 7))


def _fake_quantize_op(
    x: Tensor,
    format: str,
    scale_rule: str = "default",
    rounding: str = "nearest",
    seed: int = 0,
    drawn_seed: Tensor | None = None,
    amax: Tensor | None = None,
    tensor_scale: Tensor | None = None,
) -> Tensor:
    shared = (None if each is None else each.detach() for each in (amax, tensor_scale))
    settings = format, scale_rule, rounding, seed, drawn_seed, *shared
    in_forward_mode = forward_ad.unpack_dual(x).primal is not x  # type: ignore[no-untyped-call]
    if not in_forward_mode and not torch._C._are_functorch_transforms_active():
        return _round_trip_op(x, *settings)  # type: ignore[no-any-return]
    # There a custom op can have no derivative. A clone has the right ones.
    y = x.clone(memory_format=torch.contiguous_format)
    y.detach().copy_(_round_trip_op(x.detach(), *settings))
    return y


torch.library.define(
    "mxcvt::fake_quantize", torch.library.infer_schema(_fake_quantize_op, mutates_args=())
)
torch.library.impl("mxcvt::fake_quantize", "CompositeImplicitAutograd", _fake_quantize_op)


def _as_tensor(number: float | Tensor | None) -> Tensor | None:
    """A compiled graph can take a new tensor at each step, whereas a float would be a constant."""
    if number is None or isinstance(number, Tensor):
        return number
    return torch.scalar_tensor(number, dtype=torch.float64, device="cpu")


def fake_quantize(
    x: Tensor,
    format: str,
    *,
    scale_rule: str = "default",
    rounding: str = "nearest",
    seed: int | None = None,
    amax: float | Tensor | None = None,
    tensor_scale: float | Tensor | None = None,
) -> Tensor:
    """`x` after a round trip through the format. Its derivatives pass straight through.

    seed: of stochastic rounding. Without it, each call draws one from torch's generator.
    amax: the largest magnitude among all the tensors that share x's tensor-level scale.
    tensor_scale: nvfp4's own. It and amax may be tensors of one element, and get no gradient.
    """
    drawn = None
    if seed is None and rounding == "stochastic":
        # Unlike randint, this op keeps eager's sequence when it is compiled.
        drawn = torch.ops.aten.random.default(x.new_empty((), dtype=torch.int64))
    settings = scale_rule, rounding, seed or 0, drawn, _as_tensor(amax), _as_tensor(tensor_scale)
    return torch.ops.mxcvt.fake_quantize(x, format, *settings)  # type: ignore[no-any-return]
