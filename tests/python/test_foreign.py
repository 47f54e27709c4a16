"""Other libraries' arrays, torch's unusual tensors, and files."""

import copy
import dataclasses
import gc
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest
import torch
from samples import as_numpy, assert_same_bits, assert_same_tensor, bits, weights

import mxcvt

HERE = Path(__file__).parent


def python(*arguments):
    result = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_no_object_crashes_the_interpreter():
    assert python(HERE / "hostile_objects.py").endswith("all were refused\n")


def test_subclasses_are_read_for_what_their_memory_holds():
    class LyingTensor(torch.Tensor):
        shape = property(lambda _: torch.Size([1 << 20, 64]))

    class LyingArray(np.ndarray):
        shape = property(lambda _: (1 << 20, 64))

    x = weights(4, 64, dtype=torch.float32)
    for odd in (x.as_subclass(LyingTensor), x.numpy().view(LyingArray), np.ma.array(x.numpy())):
        assert_same_tensor(mxcvt.quantize(odd, "nvfp4"), mxcvt.quantize(x, "nvfp4"))
    out = torch.nn.Parameter(torch.empty(4, 64))
    assert mxcvt.convert(x, "f32", out=out) is out
    assert torch.equal(out, x)


class Foreign:
    """An array of a library that has only DLPack."""

    def __init__(self, array):
        self.__dlpack_device__, self.__dlpack__ = array.__dlpack_device__, array.__dlpack__


class Older(Foreign):
    def __init__(self, array):
        super().__init__(array)
        self.__dlpack__ = lambda stream=None: array.__dlpack__()


NARROW = [
    "bfloat16",
    *(f"float8_{kind}" for kind in ("e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu")),
]


@pytest.mark.parametrize("name", [*NARROW, "float16", "float64", "uint8"])
@pytest.mark.parametrize("library", [Foreign, Older])
def test_dlpack_in_both_directions(name, library):
    x = (weights(6, 8).abs() * 100).to(getattr(torch, name))[1:, ::2]
    array = mxcvt.from_dlpack(library(x))
    assert (array.dtype.name, array.ctypes.data, bits(array)) == (name, x.data_ptr(), bits(x))
    back = torch.from_dlpack(mxcvt.to_dlpack(array.copy()))
    assert (back.dtype, back.shape, bits(back)) == (x.dtype, x.shape, bits(x))


def test_every_call_takes_dlpack():
    x, out = weights(4, 64), torch.empty(4, 64, dtype=torch.bfloat16)
    q = mxcvt.quantize(x, "mxfp4")
    assert_same_tensor(mxcvt.quantize(Foreign(x), "mxfp4"), q)
    assert mxcvt.amax(Foreign(x)) == x.abs().max()
    parts = q.data.view(torch.float4_e2m1fn_x2), q.scales.view(torch.float8_e8m0fnu)
    wrapped, foreign_out = mxcvt.wrap(*map(Foreign, parts), "mxfp4", x.shape), Foreign(out)
    assert mxcvt.dequantize(wrapped, out=foreign_out) is foreign_out
    assert torch.equal(out, mxcvt.dequantize(q))
    assert_same_tensor(wrapped[Foreign(torch.tensor([3, 0]))], q[[3, 0]])


def test_dlpack_keeps_the_memory_for_just_as_long_as_it_is_used():
    owner = np.ones(8, np.uint16)
    alive, array = weakref.ref(owner), mxcvt.from_dlpack(Foreign(owner))
    del owner
    assert alive() is not None
    del array
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("imports", ["torch, mxcvt", "mxcvt, torch", "mxcvt, transformers, torch"])
def test_torch_load_with_its_defaults(imports):
    q = mxcvt.quantize(weights(4, 64), "nvfp4", scale_layout="cublas")[1:]
    torch.save({"weight": q}, "q.pt")
    code = f"""import sys, {imports}
q = torch.load("q.pt")["weight"]
assert "mxcvt" not in repr(sys.meta_path)
q[0] = mxcvt.dequantize(q[0])
print(q, mxcvt.dequantize(q).tolist())"""
    assert python("-c", code) == f"{q} {mxcvt.dequantize(q).tolist()}\n"


@pytest.mark.parametrize("name", ["quantized-1.pt", "quantized-2.pt"])
def test_what_releases_saved(name):
    q = torch.load(HERE.parent / "frozen/stored" / name)
    assert (q.format, q.shape, q.dtype) == ("nvfp4", (2, 3), torch.bfloat16)
    q[0] = q[1]
    assert mxcvt.dequantize(q).tolist() == [[0.5, -1.5, 6]] * 2


def test_it_is_still_a_plain_dataclass():
    q = mxcvt.quantize(as_numpy(weights(4, 64)), "nvfp4")[1:]
    for same in (mxcvt.Quantized(**dataclasses.asdict(q)), copy.deepcopy(q)):
        assert_same_tensor(same, q)
        assert_same_bits(mxcvt.dequantize(same), mxcvt.dequantize(q))
