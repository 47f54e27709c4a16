"""Reading and writing some rows of a quantized tensor: `q[key]`, and `q[key] = x`."""

from typing import TypeVar

from . import _format, _native
from . import _library as lib
from ._arrays import Array, Backend, adopt
from ._bound import Bound, Fields, allocate, is_a_copy, part_shape
from ._rows import Key, Selection, select
from ._torch_hooks import untraced

Q = TypeVar("Q", bound=Fields)


def copy(
    q: Q, source: Bound, format: str, picked: Selection | None = None, threads: int | None = None
) -> Q:
    """Of `q`, which `source` is bound to, in a format that needs no rounding."""
    shape = picked.shape if picked else source.shape
    data, scales, tensor = allocate(source.backend, format, shape)
    options = lib.make_options(source.backend.threads(threads), "auto")
    lib.check(_native.repack_rows(tensor, None, *source.rows(picked), options))
    return type(q)(data, scales, q.tensor_scale, shape, format, q.dtype)


def _view(q: Q, source: Bound, picked: Selection) -> Q | None:
    storage, (data, scales) = source.storage, source.arrays
    fields = _format.parse(q.format)[1]
    by_row = _format.has_scales(fields) and _format.has_scales_by_row(fields)
    is_lone = fields.block_rows == lib.WHOLE_AXIS
    if picked.basic is None or (_format.has_scales(fields) and not (by_row or is_lone)):
        return None
    backwards = any(isinstance(k, slice) and (k.step or 1) < 0 for k in picked.basic)
    if backwards or (data.shape, scales.shape) != (storage.data_shape, storage.scales_shape):
        return None
    scales = scales[picked.basic] if by_row else scales
    shape = part_shape(
        picked.shape, is_a_copy=is_a_copy(q), shares_its_scale=is_lone or storage.has_tensor_scale
    )
    return type(q)(data[picked.basic], scales, q.tensor_scale, shape, q.format, q.dtype)


@untraced
def take(q: Q, key: Key) -> Q:
    source = Bound(q)
    picked = select(source.backend, source.shape, key)
    if view := _view(q, source, picked):
        return view
    fields, format = _format.parse(q.format)[1], q.format
    tall = fields.block_rows not in (1, lib.WHOLE_AXIS)
    if tall and (picked.indices is not None or picked.rows.first % fields.block_rows):
        format = _format.parse(format, None, None, fields.block_cols)[0]
    rows = copy(q, source, format, picked)
    if picked.basic is not None:  # where an array would have given a view
        rows.shape = part_shape(rows.shape, is_a_copy=True)
    return rows


@untraced
def put(q: Fields, key: Key, value: Fields) -> None:
    target = Bound.to_write(q, whole=False)
    picked = select(target.backend, target.shape, key)
    source = Bound(copy(value, Bound(value, "value"), value.format))  # since it may be a view of q
    picked.require(source.shape)
    options = lib.make_options(target.backend.threads(None), "auto")
    lib.check(
        _native.repack_rows(*target.rows(picked, to_write=True), source.tensor(), None, options)
    )
    target.write_back()


def quantize_rows(
    out: Fields, key: Key, backend: Backend, x: Array, options: _native.Options
) -> None:
    wide = lib.TYPES[backend.type_named(x.dtype, lib.SOURCE_TYPES, "x.dtype")]
    target = Bound.to_write(out, whole=False)
    target.require(backend)
    picked = select(backend, target.shape, key)
    picked.require(tuple(x.shape))
    x, options.row_stride = backend.as_matrix(x)
    tensor, rows = target.rows(picked, to_write=True)
    address = backend.address(x)
    if not target.excerpt or options.rounding != lib.ROUNDINGS["stochastic"]:
        lib.check(_native.quantize_rows(tensor, rows, address, wide, options))
    else:
        # A value's noise depends on its place in the tensor, and not in the excerpt.
        first_index, pitch = options.first_index, (options.row_stride or tensor.cols) * x.itemsize
        for run, number in target.excerpt.runs():
            options.first_index = (first_index + (number - run.first) * tensor.cols) % 2**64
            lib.check(
                _native.quantize_rows(tensor, run, address + run.first * pitch, wide, options)
            )
    target.write_back()


@untraced
def put_values(q: Fields, key: Key, x: Array) -> None:
    backend, x = adopt(x)
    quantize_rows(q, key, backend, x, lib.make_options(backend.threads(None), "auto"))
