"""Moving codes and scales, with nothing rounded."""

from . import _format
from . import _library as lib
from ._rows import Key, Selection, select
from ._tensor import Block, Bound, Quantized, allocate, is_a_copy, part_shape
from ._torch_hooks import untraced


def _copy(
    source: Bound, format: str, picked: Selection | None = None, threads: int | None = None
) -> Quantized:
    shape = picked.shape if picked else source.shape
    copy, tensor = allocate(source.backend, format, shape, source.q.dtype)
    options = lib.make_options(source.backend.threads(threads), "auto")
    lib.check(lib.repack_rows(tensor, None, *source.rows(picked), options))
    copy.tensor_scale = source.q.tensor_scale
    return copy


@untraced
def repack(
    q: Quantized,
    *,
    packing: str | None = None,
    scale_layout: str | None = None,
    block: Block | None = None,
    threads: int | None = None,
) -> Quantized:
    """A copy of `q` with the same values, in another packing or scale layout.

    block: single rows of taller blocks, as 16 is of "16x16". Their scales are repeated.
    """
    source = Bound(q)
    format = _format.parse(q.format, None, None, block, packing, scale_layout)[0]
    return _copy(source, format, None, threads)


def _view(source: Bound, picked: Selection) -> Quantized | None:
    q, storage, (data, scales) = source.q, source.storage, source.arrays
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
    return Quantized(data[picked.basic], scales, q.tensor_scale, shape, q.format, q.dtype)


@untraced
def take(q: Quantized, key: Key) -> Quantized:
    source = Bound(q)
    picked = select(source.backend, source.shape, key)
    if view := _view(source, picked):
        return view
    fields, format = _format.parse(q.format)[1], q.format
    tall = fields.block_rows not in (1, lib.WHOLE_AXIS)
    if tall and (picked.indices is not None or picked.rows.first % fields.block_rows):
        format = _format.parse(format, None, None, fields.block_cols)[0]
    copy = _copy(source, format, picked)
    if picked.basic is not None:  # where an array would have given a view
        copy.shape = part_shape(copy.shape, is_a_copy=True)
    return copy


@untraced
def put(q: Quantized, key: Key, value: Quantized) -> None:
    target = Bound.to_write(q, whole=False)
    picked = select(target.backend, target.shape, key)
    source = Bound(_copy(Bound(value, "value"), value.format))  # since it may be a view of q
    picked.require(source.shape)
    options = lib.make_options(target.backend.threads(None), "auto")
    lib.check(lib.repack_rows(*target.rows(picked, to_write=True), source.tensor(), None, options))
    target.write_back()
