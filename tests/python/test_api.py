import os
import pickle
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest
import torch
from samples import as_numpy, assert_same_bits, assert_same_tensor, bits, weights

import mxcvt


def test_importing_leaves_torch_alone():
    code = "import sys, mxcvt; print('torch' in sys.modules, mxcvt.default_isa())"
    result = subprocess.run(
        [sys.executable, "-c", code],
        capture_output=True,
        text=True,
        env=os.environ | {"MXCVT_ISA": "scalar"},
    )
    assert result.stdout == "False scalar\n"


@pytest.mark.parametrize(
    ("format", "data", "row_bytes", "scales", "scales_shape"),
    [
        ("mxfp8", "float8_e4m3fn", 64, "uint8", (2, 3, 2)),
        ("mxfp8_e5m2", "float8_e5m2", 64, "uint8", (2, 3, 2)),
        ("mxfp6", "uint8", 48, "uint8", (2, 3, 2)),
        ("mxfp4", "uint8", 32, "uint8", (2, 3, 2)),
        ("mxint8", "int8", 64, "uint8", (2, 3, 2)),
        ("nvfp4", "uint8", 32, "float8_e4m3fn", (2, 3, 4)),
        ("fp8_tensor", "float8_e4m3fn", 64, "float32", ()),
        ("fp8_channel,scale_type=bf16", "float8_e4m3fn", 64, "bfloat16", (2, 3, 1)),
        ("fp8_block,block=1x128", "float8_e4m3fn", 64, "float32", (2, 3, 1)),
        ("mxfp4,packing=gguf", "uint8", 34, "uint8", (0,)),
        ("mxfp8,scale_layout=cublas", "float8_e4m3fn", 64, "uint8", (128, 4)),
    ],
)
def test_each_ecosystem_gets_its_own_dtypes(format, data, row_bytes, scales, scales_shape):
    x = weights(2, 3, 64)
    by_torch, by_numpy = mxcvt.quantize(x, format), mxcvt.quantize(as_numpy(x), format)
    assert_same_tensor(by_torch, by_numpy)
    for q, source in ((by_torch, x), (by_numpy, as_numpy(x))):
        assert (q.format, q.shape) == (format, (2, 3, 64))
        assert (q.data.shape, q.scales.shape) == ((2, 3, row_bytes), scales_shape)
        assert [str(part.dtype).removeprefix("torch.") for part in (q.data, q.scales)] == [
            data,
            scales,
        ]
        y = mxcvt.dequantize(q)
        assert (type(y), y.dtype, y.shape) == (type(source), source.dtype, source.shape)
    assert (mxcvt.dequantize(by_torch) - x).norm() < 0.15 * x.norm()


@pytest.mark.parametrize("format", mxcvt.FORMATS)
@pytest.mark.parametrize("shape", [(), (1,), (7,), (0,), (3, 0), (0, 32), (2, 1, 3, 33)])
def test_any_shape(format, shape):
    for x in (torch.full(shape, 1.5), np.full(shape, 1.5, np.float16)):
        q = mxcvt.quantize(x, format)
        again = mxcvt.wrap(q.data, q.scales, format, shape, tensor_scale=q.tensor_scale)
        y = mxcvt.dequantize(again)
        assert y.shape == shape
        np.testing.assert_allclose(np.asarray(y), 1.5, rtol=1e-6)


def test_every_supported_tier_gives_the_same_bytes():
    x = weights(70, 100)
    assert set(mxcvt.supported_isas()) > {"scalar"}
    for isa in mxcvt.supported_isas():
        assert_same_tensor(mxcvt.quantize(x, "nvfp4", isa=isa), mxcvt.quantize(x, "nvfp4"))
    missing = "avx2" if "neon" in mxcvt.supported_isas() else "neon"
    with pytest.raises(mxcvt.Error, match="not supported by this CPU"):
        mxcvt.quantize(x, "nvfp4", isa=missing)


VIEWS = {
    "row-strided": lambda x: x[..., 3:67],
    "every other row": lambda x: x[:, ::2],
    "uneven rows": lambda x: x[:, :5],
    "every other column": lambda x: x[..., ::2],
    "transposed": lambda x: x.swapaxes(1, 2),
    "one column": lambda x: x[..., 5:6],
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("cols", [96, 5000])
def test_views_give_what_their_copies_do(view, cols):
    base = weights(3, 8, cols)
    copy = view(base).contiguous()
    for x in (view(base), view(as_numpy(base))):
        assert_same_tensor(mxcvt.quantize(x, "nvfp4"), mxcvt.quantize(copy, "nvfp4"))
        assert_same_bits(
            mxcvt.convert(x, "e4m3", rounding="stochastic"),
            mxcvt.convert(copy, "e4m3", rounding="stochastic"),
        )
        assert mxcvt.amax(x) == copy.abs().max()


def test_transposed_values():
    x = torch.tensor([[1.0, 2, 3], [4, 5, 6]]).T
    assert bits(mxcvt.convert(x, torch.float8_e4m3fn)).hex(" ") == "38 48 40 4a 44 4c"


def test_unusual_arrays(tmp_path):
    x = weights(4, 64, dtype=torch.float32)
    np.save(tmp_path / "x.npy", x.numpy())
    unaligned = np.frombuffer(b"." + bits(x), np.float32, offset=1).reshape(4, 64)
    for unusual, plain in [
        (np.load(tmp_path / "x.npy", mmap_mode="r"), x),
        (unaligned, x),
        (x.numpy()[::-1], x.flip(0)),
        (np.broadcast_to(x.numpy()[0], (4, 64)), x[0].repeat(4, 1)),
        (x[0].expand(4, 64), x[0].repeat(4, 1)),
        (torch.nn.Parameter(x), x),
        (torch.complex(x, x).conj().imag, -x),
    ]:
        assert_same_tensor(mxcvt.quantize(unusual, "mxfp6"), mxcvt.quantize(plain, "mxfp6"))


def test_rows_are_not_copied(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "contiguous", lambda _: pytest.fail("copied"))
    x = weights(4, 6, 5000)[..., 2:4500]
    assert mxcvt.quantize(x, "mxfp4").shape == mxcvt.convert(x, "e5m2").shape == x.shape


def test_out():
    x = weights(8, 64)
    q = mxcvt.quantize(torch.zeros_like(x), "nvfp4")
    address = q.data.data_ptr()
    assert mxcvt.quantize(x, "nvfp4", out=q) is q
    assert q.data.data_ptr() == address
    assert_same_tensor(q, mxcvt.quantize(x, "nvfp4"))

    canvas = torch.full((8, 100), 7.0)
    mxcvt.dequantize(q, out=canvas[:, 10:74])
    assert torch.equal(canvas[:, 10:74], mxcvt.dequantize(q, "f32"))
    assert (canvas[:, :10] == 7).all() & (canvas[:, 74:] == 7).all()


def test_wrap_shares_memory_and_takes_bytes():
    q = mxcvt.quantize(weights(4, 64), "mxfp4", packing="high_first", block=16)
    assert q.format == "mxfp4,block=1x16,packing=high_first"
    wrapped = mxcvt.wrap(q.data.flatten(), q.scales.view(torch.float8_e8m0fnu), q.format, q.shape)
    assert wrapped.data.data_ptr() == q.data.data_ptr()
    assert_same_tensor(wrapped, q)
    assert_same_tensor(mxcvt.wrap(bits(q.data), bits(q.scales), q.format, q.shape), q)
    assert_same_tensor(pickle.loads(pickle.dumps(q)), q)


@pytest.mark.parametrize("format", ["mxfp8", "mxfp4", "fp8_channel"])
@pytest.mark.parametrize("convert", [torch.clone, as_numpy])
def test_a_write_through_a_wrapped_view_arrives(format, convert):
    cache = mxcvt.quantize(convert(weights(2, 4, 9, 64)), format)
    key = convert(weights(2, 4, 1, 64, seed=1))
    expected = mxcvt.dequantize(cache)
    expected[:, :, 7:8] = mxcvt.dequantize(mxcvt.quantize(key, format))
    view = mxcvt.wrap(cache.data[:, :, 7:8], cache.scales[:, :, 7:8], format, key.shape)
    mxcvt.quantize(key, format, out=view)
    assert_same_bits(mxcvt.dequantize(cache), expected)

    folded = mxcvt.wrap(cache.data[:, :, 6:8], cache.scales[:, :, 6:8], format, (16, 64))
    assert_same_bits(mxcvt.dequantize(folded, "bf16"), expected[:, :, 6:8])
    with pytest.raises(mxcvt.Error, match="write would be lost"):
        mxcvt.quantize(convert(weights(16, 64)), format, out=folded)


def test_an_out_that_overlaps_later_rows_is_refused_first():
    memory = weights(2, 8192, dtype=torch.float32)
    before = memory.clone()
    with pytest.raises(mxcvt.Error, match="overlaps"):
        mxcvt.convert(memory[:, :4096], "f32", out=memory[1].view(2, 4096))
    assert torch.equal(memory, before)


@pytest.mark.parametrize("array", [np.array, lambda x: torch.tensor(x, dtype=torch.float64)])
def test_f64_is_rounded_once(array):
    x = array([-431.99999999999994, 0.25000000000000006])
    assert bits(mxcvt.convert(x, "e4m3")).hex() == "fd28"
    assert bits(mxcvt.convert(x, "e2m1")).hex() == "0f01"
    q = mxcvt.quantize(x, "mxfp8")
    y = mxcvt.dequantize(q)
    assert (y.dtype, y.tolist()) == (x.dtype, [-416, 0.25])
    assert mxcvt.amax(x) == 432 - 2**-15


def test_repack():
    x = weights(130, 128)
    q = mxcvt.quantize(x, "nvfp4")
    for order in ({"packing": "gguf"}, {"packing": "high_first", "scale_layout": "cublas"}):
        moved = mxcvt.repack(q, **order)
        assert_same_tensor(moved, mxcvt.quantize(x, "nvfp4", **order))
        assert_same_tensor(mxcvt.repack(moved, packing="low_first", scale_layout="row_major"), q)
        assert moved.dtype == x.dtype

    square = mxcvt.quantize(x, "nvfp4", block="16x16")
    for_a_gpu = mxcvt.repack(square, block=16, scale_layout="cublas")
    assert for_a_gpu.format == "nvfp4,scale_layout=cublas"
    assert_same_bits(mxcvt.dequantize(for_a_gpu), mxcvt.dequantize(square))


@pytest.mark.parametrize(
    ("format", "block", "transposed"),
    [("nvfp4", "16x16", "16x16"), ("fp8_block", "128x1", "1x128"), ("mxfp8", "256x1", "1x256")],
)
def test_the_blocks_of_training_recipes_commute_with_transposing(format, block, transposed):
    x = weights(300, 272)
    y = mxcvt.dequantize(mxcvt.quantize(x, format, block=block))
    assert torch.equal(y.T, mxcvt.dequantize(mxcvt.quantize(x.T, format, block=transposed)))
    assert (y - x).norm() < 0.15 * x.norm()


@pytest.mark.parametrize("format", ["mxfp8", "mxfp6", "mxfp4", "mxint8"])
@pytest.mark.parametrize("shape", [(3, 40), (21,)])
def test_packed_8(format, shape):
    element = {"mxfp8": "e4m3", "mxfp6": "e2m3", "mxfp4": "e2m1", "mxint8": "int8"}[format]
    x = weights(*shape)
    q = mxcvt.quantize(x, format, block=8)
    codes = q.scales.int()
    data = mxcvt.pk8_encode(x, element, (codes << 23 | 12345).view(torch.float32))
    assert (data.dtype, data.shape, bits(data)) == (q.data.dtype, q.data.shape, bits(q.data))
    ragged = {"shape": shape} if shape[-1] % 8 else {}
    y = mxcvt.pk8_decode(data, element, codes << 16 | 77, "bf16", scale_byte=2, **ragged)
    assert torch.equal(y, mxcvt.dequantize(q))


def test_packed_8_with_random_words():
    x, words = np.full(16, 1.0625, np.float32), np.uint32([2**19 - 1, 2**19])
    assert mxcvt.pk8_encode(x, "e4m3", np.ones(2, "f4"), random=words)[::8].tolist() == [1, 1.125]


def test_options_reach_the_library():
    x = np.full((2, 32), 7, np.float32)
    assert [
        mxcvt.quantize(x, "mxfp4", scale_rule=rule).scales[0, 0] for rule in ("floor", "rceil")
    ] == [127, 128]
    assert mxcvt.quantize(x, "nvfp4", amax=2688).tensor_scale == 1
    assert mxcvt.quantize(x, "nvfp4", tensor_scale=0.5).tensor_scale == 0.5
    given = mxcvt.quantize(x, "fp8_channel", scales=np.float32([1, 2**-10]), overflow="nonfinite")
    assert bits(given.data[:, 0]).hex() == "4e7f"
    assert given.scales.tolist() == [[1], [2**-10]]
    assert mxcvt.convert(x, "e2m1", rounding="zero").tolist()[0][0] == 6

    noisy = np.full(4096, 1.03125, np.float32)
    whole = mxcvt.convert(noisy, "e4m3", rounding="stochastic", seed=5)
    assert bits(whole[1000:]) == bits(
        mxcvt.convert(noisy[1000:], "e4m3", rounding="stochastic", seed=5, first_index=1000)
    )
    assert bits(whole) != bits(mxcvt.convert(noisy, "e4m3", rounding="stochastic", seed=6))


def test_torch_holds_fp4_and_fp6_in_bytes():
    codes = mxcvt.convert(torch.tensor([0.5, -6, 100]), "e2m1")
    assert (codes.dtype, codes.tolist()) == (torch.uint8, [1, 15, 7])
    assert mxcvt.convert(codes, torch.float16, source="e2m1").tolist() == [0.5, -6, 6]
    assert mxcvt.convert(codes, "e3m2", source="e2m1").tolist() == [0x08, 0x36, 0x16]
    assert mxcvt.convert(
        torch.tensor([127, 129], dtype=torch.uint8), "e2m1", source="e8m0"
    ).tolist() == [2, 6]


X = torch.ones(2, 32)
Q = mxcvt.quantize(X, "mxfp4")
READ_ONLY = np.frombuffer(bytes(256), np.float32).reshape(2, 32)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: mxcvt.quantize(X, "mxfp5"), ValueError, "one of mxfp8, .*nvfp4.*not 'mxfp5'"),
        (lambda: mxcvt.quantize(X.long(), "mxfp4"), TypeError, "float32.*bfloat16.*int64"),
        (lambda: mxcvt.quantize(X.numpy().astype(">f4"), "mxfp4"), TypeError, ">f4"),
        (lambda: mxcvt.quantize(X.to("meta"), "mxfp4"), TypeError, "on the CPU"),
        (lambda: mxcvt.quantize(X.to_sparse(), "mxfp4"), TypeError, "dense"),
        (lambda: mxcvt.quantize([1.0], "mxfp4"), TypeError, "torch.Tensor or a numpy"),
        (lambda: mxcvt.quantize(X, "mxfp4", rounding="up"), ValueError, "nearest, zero, stoch"),
        (lambda: mxcvt.quantize(X, "mxfp4,colour=red"), ValueError, "element, scale_type"),
        (lambda: mxcvt.quantize(X, "mxfp4", block=24), ValueError, "block"),
        (lambda: mxcvt.quantize(X, "mxfp4", block=2**32 + 32), ValueError, "block"),
        (lambda: mxcvt.quantize(X, "mxfp8", scale_rule="search"), ValueError, "rule"),
        (lambda: mxcvt.quantize(X, "mxfp4", scale_rule="given"), ValueError, "needs scales"),
        (lambda: mxcvt.quantize(X, "mxfp4", scales=torch.ones(2)), TypeError, "uint8"),
        (lambda: mxcvt.quantize(X, "nvfp4", tensor_scale=0), ValueError, "positive"),
        (lambda: mxcvt.quantize(X, "mxfp4", threads=-1), ValueError, "threads"),
        (lambda: mxcvt.quantize(X, "mxfp8", out=Q), ValueError, "format mxfp8"),
        (lambda: mxcvt.dequantize(X), TypeError, "Quantized"),
        (lambda: mxcvt.dequantize(Q, out=torch.ones(2, 31)), ValueError, "shape"),
        (lambda: mxcvt.dequantize(Q, out=torch.ones(32, 2).T), ValueError, "contiguous"),
        (lambda: mxcvt.dequantize(Q, out=torch.ones(32).expand(2, 32)), ValueError, "contiguous"),
        (lambda: mxcvt.wrap(Q.data, Q.scales, "mxfp4", (2, 64)), ValueError, "64 bytes"),
        (lambda: mxcvt.wrap(Q.data, Q.scales.numpy(), "mxfp4", (2, 32)), TypeError, "same library"),
        (lambda: mxcvt.wrap(Q.data, Q.scales, "mxfp4", (-2, -32)), ValueError, "impossible"),
        (
            lambda: mxcvt.wrap(Q.data, Q.scales, "mxfp4", (2, 32), tensor_scale=2),
            ValueError,
            "only nvfp4",
        ),
        (lambda: mxcvt.dequantize(replace(Q, tensor_scale=2)), ValueError, "only nvfp4"),
        (lambda: mxcvt.quantize(X, "nvfp4", scales=Q.data[0, :4], amax=1), ValueError, "not amax"),
        (
            lambda: mxcvt.quantize(X, "mxfp4", out=replace(Q, scales=Q.scales[0].expand(2, 1))),
            ValueError,
            "repeats",
        ),
        (lambda: mxcvt.repack(X), TypeError, "Quantized"),
        (lambda: mxcvt.repack(Q, block=16), ValueError, "single rows"),
        (lambda: mxcvt.pk8_encode(X, "e4m3", torch.ones(7)), ValueError, "32 bytes"),
        (lambda: mxcvt.pk8_encode(X[:, :20], "e4m3", torch.ones(6)), ValueError, "groups of 8"),
        (lambda: mxcvt.pk8_decode(Q.data, "e2m1", torch.ones(8)), TypeError, "uint32"),
        (
            lambda: mxcvt.pk8_decode(Q.data, "e2m1", torch.ones(8).int(), scale_byte=2**32),
            ValueError,
            "0, 1, 2",
        ),
        (lambda: mxcvt.convert(X, "f64"), ValueError, "f32"),
        (lambda: mxcvt.convert(X, "fp8"), ValueError, "e4m3"),
        (lambda: mxcvt.convert(Q.data, "f32"), TypeError, "source"),
        (lambda: mxcvt.convert(X.numpy(), "f32", out=READ_ONLY), ValueError, "read-only"),
        (lambda: mxcvt.convert(X, "f32", out=X), ValueError, "overlap"),
    ],
)
def test_mistakes_say_what_is_accepted(call, kind, message):
    with pytest.raises(kind, match=message):
        call()


def test_the_gil_is_released():
    """Another thread sees the output half written, which it could not while waiting for the GIL."""
    x, out = np.ones(1 << 24, np.float32), np.zeros(1 << 24, np.float16)
    worker = threading.Thread(
        target=lambda: mxcvt.convert(x, "f16", isa="scalar", threads=1, out=out)
    )
    seen = set()
    worker.start()
    while worker.is_alive():
        seen.add((float(out[0]), float(out[-1])))
    assert (1, 0) in seen


class Quantizing(torch.utils.data.Dataset):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        x = np.full(1 << 22, 2.0**index, np.float32)
        return int(mxcvt.quantize(x, "mxfp4", threads=2).scales[-1])


def test_dataloader_workers_after_a_threaded_call():
    assert Quantizing()[0] == 125
    loader = torch.utils.data.DataLoader(
        Quantizing(), num_workers=2, timeout=120, multiprocessing_context="fork"
    )
    assert [int(code) for code in loader] == [125, 126]
