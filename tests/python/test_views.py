"""Views, stacks, and arrays that come from elsewhere."""

import copy
import dataclasses
import io
import itertools
import pickle
import threading
import tracemalloc
import warnings

import numpy as np
import pytest
import torch
from samples import as_numpy, assert_same_bits, assert_same_tensor, weights

import mxcvt
import mxcvt.torch

either_library = pytest.mark.parametrize("convert", [torch.clone, as_numpy], ids=["torch", "numpy"])

# ---- Rows of a strided view ----


@either_library
@pytest.mark.parametrize(
    "format", ["mxfp8", "nvfp4", "fp8_tensor", "fp8_channel", "mxfp4,packing=gguf"]
)
@pytest.mark.parametrize(
    "key", [(1, 2), (slice(None), slice(1, 3)), ([2, 0], [4, 1]), (0, slice(0, 0))]
)
def test_rows_of_a_view_are_as_those_of_a_copy(format, convert, key):
    parent = mxcvt.quantize(convert(weights(3, 12, 64)), format, amax=0.1)
    before = mxcvt.dequantize(parent)
    view = parent[:, 1:11:2]
    twin = mxcvt.repack(view)
    assert_same_bits(mxcvt.dequantize(view, rows=key), mxcvt.dequantize(twin)[key])
    x = convert(weights(3, 5, 64, seed=1))[key]
    for options in ({}, {"rounding": "stochastic", "seed": 5, "first_index": 7}):
        for target in (view, twin):
            mxcvt.quantize(x, format, out=target, rows=key, **options)
        assert_same_bits(mxcvt.dequantize(view), mxcvt.dequantize(twin))
    before[:, 1:11:2] = mxcvt.dequantize(twin)
    assert_same_bits(mxcvt.dequantize(parent), before)


@pytest.mark.parametrize("format", ["mxfp8", "fp8_block"])
def test_threads_write_different_rows_of_a_view(format):
    rows = 128 if format == "fp8_block" else 1
    whole = mxcvt.quantize(np.zeros((4 * 20 * rows, 256), "f4"), format)
    half = whole.scales[:, : whole.scales.shape[1] // 2]
    view = mxcvt.wrap(whole.data[:, :128], half, format, (whole.shape[0], 128))

    def fill(thread):
        for first in range(thread * rows, view.shape[0], 4 * rows):
            view[first : first + rows] = np.ones((rows, 128), "f4")

    threads = [threading.Thread(target=fill, args=(i,)) for i in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (mxcvt.dequantize(whole) == np.repeat([1, 0], 128)).all()


def test_a_row_of_a_view_takes_the_memory_of_a_row():
    view = mxcvt.quantize(np.zeros((8, 8192, 128), "f2"), "mxfp8")[:, :-1]
    tracemalloc.start()
    view[0, 5] = mxcvt.dequantize(view, rows=(0, 4))
    view[:, 6] = view[[0, 1, 2, 3, 4, 5, 6, 7], 5]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 17


# ---- Copies and files ----


def through_torch(objects):
    file = io.BytesIO()
    torch.save(objects, file)
    return torch.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("format", ["fp8_tensor", "nvfp4"])
@pytest.mark.parametrize("duplicate", [copy.copy, dataclasses.replace])
def test_a_shallow_copy_of_a_view_is_a_view(format, duplicate):
    q = mxcvt.quantize(weights(16, 64), format)
    with pytest.raises(mxcvt.Error, match="shares a scale"):
        mxcvt.quantize(weights(8, 64) / 100, format, out=duplicate(q[:8]))


@pytest.mark.parametrize("format", ["fp8_tensor", "nvfp4", "fp8_channel"])
@pytest.mark.parametrize(
    "store",
    [
        copy.deepcopy,
        through_torch,
        *(lambda x, p=p: pickle.loads(pickle.dumps(x, p)) for p in (2, 5)),
    ],
)
def test_a_stored_view_is_a_tensor_of_its_own(format, store):
    q = mxcvt.quantize(weights(16, 64), format)
    parent, part = store([q, q[:8]])
    assert (part.data.dtype, part.scales.dtype) == (q.data.dtype, q.scales.dtype)
    assert_same_tensor(part, q[:8])
    mxcvt.quantize(weights(8, 64) / 100, format, out=part)
    assert_same_tensor(parent, q)


# ---- Indices ----


@either_library
def test_an_index_means_what_it_does_to_an_array_or_raises(convert):
    q = mxcvt.quantize(convert(weights(3, 3, 3, 32)), "mxfp8")
    values, array = mxcvt.dequantize(q), torch.tensor if convert is torch.clone else np.array
    each = [1, slice(None), ..., [2, 0], [[0, 1], [1, 2]], array(1), array([2, 0]), True]
    each += [
        [True, False, True],
        np.int8([-1, 0]),
        np.uint8([1, 0, 1]),
        torch.tensor([1, 0, 1]).byte(),
    ]
    keys = [*each, *itertools.product(each, repeat=2)]
    keys += [
        (slice(None), a, ..., b, slice(None)) for a, b in itertools.product(each[:7], repeat=2)
    ]
    understood = 0
    for key in keys:
        try:
            found = mxcvt.dequantize(q[key])
        except (IndexError, TypeError):
            continue
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                expected = values[key]
            except (IndexError, TypeError, ValueError, RuntimeError):  # which lacks such integers
                continue
        assert (key, found.shape) == (key, expected.shape)
        assert_same_bits(found, expected)
        understood += 1
    assert understood > 50


# ---- Shapes and values ----


@pytest.mark.parametrize("format", ["mxfp8", "mxfp4", "nvfp4", "fp8_block"])
@pytest.mark.parametrize("shape", [(256, 512), (256, 256)])
def test_transposed_arrays_are_refused(format, shape):
    x = weights(*shape)
    q = mxcvt.quantize(x, format)
    whole = {"tensor_scale": q.tensor_scale} if format == "nvfp4" else {}
    for data, scales in ((q.data.T, q.scales), (q.data, q.scales.T)):
        with pytest.raises(mxcvt.Error, match="shape"):
            mxcvt.wrap(data, scales, format, shape, **whole)
    with pytest.raises(mxcvt.Error, match="shape"):
        mxcvt.quantize(x, format, scales=q.scales.T, **whole)


def test_arrays_may_merge_or_split_axes_but_not_swap_them():
    q = mxcvt.quantize(weights(2, 4, 64), "mxfp4")
    for shape in ((256,), (256, 1), (8, 32), (2, 128), (2, 4, 2, 16), (1, 2, 2, 2, 32)):
        assert_same_tensor(mxcvt.wrap(q.data.view(shape), q.scales, "mxfp4", q.shape), q)
    for shape in ((4, 2, 32), (32, 8), (16, 16)):
        with pytest.raises(mxcvt.Error, match="must be flat or"):
            mxcvt.wrap(q.data.view(shape), q.scales, "mxfp4", q.shape)


@pytest.mark.parametrize(
    ("format", "change", "message"),
    [
        ("nvfp4", lambda q: {"tensor_scale": 0}, "positive"),
        ("nvfp4", lambda q: {"tensor_scale": float("inf")}, "finite"),
        ("nvfp4", lambda q: {"scales": q.scales.view(torch.uint8) | 128}, "negative"),
        ("fp8_channel", lambda q: {"scales": -q.scales}, "negative"),
        ("fp8_tensor", lambda q: {"scales": q.scales / 0}, "infinite"),
        ("mxfp4,packing=bytes", lambda q: {"data": q.data + 16}, "below 16"),
    ],
)
def test_impossible_values_are_refused(format, change, message):
    q = mxcvt.quantize(weights(4, 64), format)
    parts = {"data": q.data, "scales": q.scales, "tensor_scale": q.tensor_scale} | change(q)
    with pytest.raises(mxcvt.Error, match=message):
        mxcvt.wrap(format=format, shape=q.shape, **parts)


@pytest.mark.parametrize("format", ["nvfp4", "fp8_channel", "mxfp4"])
def test_what_a_nan_gives_can_be_wrapped(format):
    q = mxcvt.quantize(torch.full((2, 32), torch.nan), format)
    again = mxcvt.wrap(q.data, q.scales, format, q.shape, tensor_scale=q.tensor_scale)
    assert mxcvt.dequantize(again).isnan().all()


def test_a_format_as_a_config_spells_it():
    assert mxcvt.quantize(weights(8, 64), "FP8_BLOCK", block=[128, 128]).format == "fp8_block"


# ---- Stacks ----


@either_library
@pytest.mark.parametrize("rows", [100, 200, 256])
def test_each_matrix_of_a_stack_has_its_own_tiles(rows, convert):
    x = weights(2, rows, 256) * torch.tensor([1000, 0.001]).view(2, 1, 1).bfloat16()
    each = [mxcvt.quantize(matrix, "fp8_block") for matrix in x]
    expected = torch.stack([mxcvt.dequantize(q) for q in each])
    q = mxcvt.quantize(convert(x), "fp8_block")
    assert q.format == ("fp8_block" if rows == 256 else "fp8_block,block=1x128")
    assert_same_bits(mxcvt.dequantize(q), expected)
    assert_same_bits(mxcvt.dequantize(mxcvt.quantize(convert(-x), "fp8_block", out=q)), -expected)
    assert_same_bits(mxcvt.torch.fake_quantize(x, "fp8_block"), expected)

    data, scales = (torch.stack([getattr(q, part) for q in each]) for part in ("data", "scales"))
    assert_same_bits(
        mxcvt.dequantize(mxcvt.wrap(data, scales, "fp8_block", x.shape), x.dtype), expected
    )
    assert_same_bits(mxcvt.dequantize(mxcvt.quantize(x, "fp8_block", scales=scales)), expected)


def test_a_stack_that_was_saved_with_straddling_tiles_still_decodes():
    folded = mxcvt.quantize(weights(200, 128), "fp8_block")
    saved = mxcvt.Quantized(
        folded.data.view(2, 100, 128), folded.scales, 1.0, (2, 100, 128), "fp8_block", "bf16"
    )
    assert_same_bits(mxcvt.dequantize(through_torch(saved)), mxcvt.dequantize(folded))
    with pytest.raises(mxcvt.Error, match="its own blocks"):
        mxcvt.wrap(saved.data, saved.scales, "fp8_block", saved.shape)
