"""q[key] and q[key] = x, against the same on the decoded values."""

import random
import tracemalloc

import numpy as np
import pytest
import torch
from samples import as_numpy, assert_same_bits, assert_same_tensor, weights

import mxcvt

SHAPE = (3, 5, 16, 64)
BY_ROW = [
    "mxfp8",
    "mxfp6,scale_layout=cdna4",
    "nvfp4",
    "nvfp4,packing=gguf",
    "nvfp4,packing=high_first,scale_layout=cublas",
    "fp8_tensor",
    "fp8_channel",
    "mxfp4,scale_type=none",
]
TALL = ["nvfp4,block=16x16", "fp8_block", "fp8_block,block=128x1", "mxfp4,block=32x1"]
either_library = pytest.mark.parametrize("convert", [torch.clone, as_numpy], ids=["torch", "numpy"])


def keys(is_torch, count=60):
    """None of them names a row twice."""
    chance, array = random.Random(0), torch.tensor if is_torch else np.array

    def for_axis(length):
        low, high = sorted(chance.choices(range(-length, length + 2), k=2))
        two = chance.sample(range(-length, 0), 2)
        steps = [1, 2] if is_torch else [1, 2, -1]
        mask = array([i in (0, length - 1) for i in range(length)])
        basic = [two[0], two[0] + length, slice(None), slice(low, high, chance.choice(steps))]
        return chance.choice([*basic, *basic, two, array(two), array([two]).T, mask])

    for _ in range(count):
        key = tuple(map(for_axis, SHAPE[: chance.randint(1, 3)]))
        yield key[0] if len(key) == 1 else key
    yield from (
        ...,
        (),
        [],
        np.int8(1),
        (..., slice(7, 8), slice(None)),
        (1, ..., [2], slice(0, 64)),
    )


@either_library
@pytest.mark.parametrize("format", BY_ROW + TALL)
def test_reading(format, convert):
    q = mxcvt.quantize(convert(weights(*SHAPE)), format)
    values = mxcvt.dequantize(q)
    for key in keys(convert is torch.clone):
        expected = values[key]
        for found in (mxcvt.dequantize(q[key]), mxcvt.dequantize(q, rows=key)):
            assert (key, found.shape, found.dtype) == (key, expected.shape, expected.dtype)
            assert_same_bits(found, expected)


@either_library
@pytest.mark.parametrize("format", BY_ROW)
def test_writing(format, convert):
    old, new = (convert(weights(*SHAPE, seed=seed)) for seed in range(2))
    other = mxcvt.quantize(new, format, amax=0.1)
    for key in keys(convert is torch.clone, 25):
        mixed = convert(weights(*SHAPE))
        mixed[key] = new[key]
        for value in (new[key], other[key]):
            q = mxcvt.quantize(old, format, amax=0.1)
            q[key] = value
            assert_same_tensor(q, mxcvt.quantize(mixed, format, amax=0.1))


def test_writing_with_options_gives_the_bytes_of_the_whole():
    x, options = weights(300, 96), {"rounding": "stochastic", "seed": 3}
    for format, step in (("mxfp4,scale_layout=cublas", 7), ("fp8_block", 128)):
        q = mxcvt.quantize(torch.zeros_like(x), format)
        for first in range(0, 300, step):
            band = slice(first, first + step)
            mxcvt.quantize(x[band], format, out=q, rows=band, **options)
        assert_same_tensor(q, mxcvt.quantize(x, format, **options))


def test_a_slice_shares_memory_and_an_array_of_indices_does_not():
    q = mxcvt.quantize(torch.zeros(4, 6, 32), "mxfp8")
    gathered = q[[1, 2]]
    mxcvt.quantize(torch.ones(2, 6, 32), "mxfp8", out=q[1:3])
    q[:, 4:][3] = torch.full((2, 32), 2.0)
    q[0, :2] = q[3, 3:5]
    gathered[0, 0] = torch.full((32,), 4.0)
    assert mxcvt.dequantize(q)[:, :, 0].sum(1).tolist() == [2, 6, 6, 4]
    assert mxcvt.dequantize(gathered)[:, :, 0].sum(1).tolist() == [4, 0]


def test_bands_of_taller_blocks_keep_them_if_they_start_on_one():
    q = mxcvt.quantize(weights(300, 128), "fp8_block")
    assert [q[128:200].format, q[1:129].format] == ["fp8_block", "fp8_block,block=1x128"]


ONES = torch.ones(2, 32)


@pytest.mark.parametrize(
    ("format", "call", "kind", "message"),
    [
        ("mxfp4", lambda q: q[8], IndexError, "8 is outside an axis of 8"),
        ("mxfp4", lambda q: q[[0, -9]], IndexError, "-9 is outside"),
        ("mxfp4", lambda q: q[np.uint64([2**64 - 1])], IndexError, "outside"),
        ("mxfp4", lambda q: q[:, :16], IndexError, "whole rows"),
        ("mxfp4", lambda q: q[0, :, :], IndexError, "too many"),
        ("mxfp4", lambda q: q[[True, False]], IndexError, "8 booleans"),
        ("mxfp4", lambda q: q[None], IndexError, "integers"),
        ("mxfp4", lambda q: q[1.0], IndexError, "integers"),
        ("mxfp4", list, TypeError, "not iterable"),
        ("mxfp4", lambda q: q.__setitem__(None, ONES), IndexError, "integers"),
        ("mxfp4", lambda q: q.__setitem__(slice(3), ONES), ValueError, r"\(3, 32\), not \(2, 32\)"),
        ("mxfp4", lambda q: mxcvt.quantize(ONES, q.format, rows=0), ValueError, "needs an out"),
        (
            "nvfp4",
            lambda q: mxcvt.quantize(ONES, q.format, out=q[:2]),
            ValueError,
            "shares a scale",
        ),
        ("nvfp4", lambda q: q.__setitem__([0, 1], ONES), ValueError, "as zeros get"),
        ("fp8_tensor", lambda q: q.__setitem__([0, 1], ONES), ValueError, "as zeros get"),
        ("fp8_block", lambda q: q.__setitem__(slice(2), ONES), ValueError, "blocks whole"),
        (
            "nvfp4",
            lambda q: q.__setitem__([0, 1], mxcvt.quantize(ONES, q.format)),
            ValueError,
            "share a scale",
        ),
        (
            "mxfp4,scale_layout=cublas",
            lambda q: mxcvt.quantize(ONES, q.format, out=q[:2]),
            ValueError,
            "would be lost",
        ),
        (
            "mxfp4,scale_layout=cublas",
            lambda q: q[2:].__setitem__([0, 1], ONES),
            ValueError,
            "would be lost",
        ),
    ],
)
def test_mistakes_change_nothing(format, call, kind, message):
    q = mxcvt.quantize(torch.zeros(8, 32), format)
    with pytest.raises(kind, match=message):
        call(q)
    assert_same_tensor(q, mxcvt.quantize(torch.zeros(8, 32), format))


@pytest.mark.parametrize("format", ["mxfp4", "mxfp4,scale_layout=cublas"])
def test_memory_goes_with_the_rows_and_not_with_the_table(format):
    shape = (2, 1 << 20, 128)
    q = mxcvt.wrap(np.zeros(1 << 27, np.uint8), np.zeros(1 << 23, np.uint8), format, shape)
    tracemalloc.start()
    for key in ((1, slice(5, 9)), (slice(None), [17, 99999]), ([0, 1], [3, 4])):
        q[key] = mxcvt.dequantize(q[key]) + 1
        assert (mxcvt.dequantize(q, rows=key) == 1).all()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20
