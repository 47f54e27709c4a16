"""Gives each call, in each place, objects whose address does not lead to their values.

test_foreign.py runs this in a process of its own, since a failure is a crash.
"""

import dataclasses
import faulthandler
import itertools
from unittest import mock

import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.distributed.tensor import DTensor, Replicate, init_device_mesh
from torch.testing._internal.distributed.fake_pg import FakeStore

import mxcvt

faulthandler.enable()
torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=1)
MESH = init_device_mesh("cpu", (1,))
X = torch.ones(1 << 12, 256)
Q = mxcvt.quantize(X, "mxfp4")
SCALES = torch.ones(X.numel() // 8)
WORDS = SCALES.int()

# What is passed, and the calls that take it.
CALLS = [
    (X, lambda x: mxcvt.quantize(x, "nvfp4")),
    (X, lambda x: mxcvt.convert(x, "e4m3")),
    (X, lambda x: mxcvt.convert(X, "f32", out=x)),
    (X, lambda x: mxcvt.dequantize(Q, out=x)),
    (X, lambda x: mxcvt.pk8_encode(x, "e4m3", SCALES)),
    (X, mxcvt.amax),
    (X[0], lambda x: mxcvt.quantize(X, "mxfp4", calibration=mxcvt.Statistics(x))),
    (Q.data, lambda x: mxcvt.wrap(x, Q.scales, "mxfp4", X.shape)),
    (Q.data, lambda x: mxcvt.dequantize(dataclasses.replace(Q, data=x))),
    (Q.data, lambda x: mxcvt.quantize(X, "mxfp4", out=dataclasses.replace(Q, data=x))),
    (Q.data, lambda x: mxcvt.pk8_decode(x, "e2m1", WORDS)),
    (Q.scales, lambda x: mxcvt.quantize(X, "mxfp4", scales=x)),
    (Q.scales, lambda x: mxcvt.repack(dataclasses.replace(Q, scales=x))),
    (Q.scales, lambda x: dataclasses.replace(Q, scales=x)[[1, 2]]),
    (SCALES, lambda x: mxcvt.pk8_encode(X, "e4m3", x)),
    (WORDS, lambda x: mxcvt.pk8_encode(X, "e4m3", SCALES, random=x)),
    (WORDS, lambda x: Q[x]),
]


def doubled(like):
    return torch.stack([like, like])


def shrunk(view, size):
    view.untyped_storage().resize_(size)
    return view


def faked(like):
    return FakeTensorMode().from_tensor(doubled(like))[1]


def lying_capsule(like):
    return mock.Mock(__dlpack__=lambda **_: like, __dlpack_device__=lambda: (1, 0))


MAKERS = [
    lambda like: DTensor.from_local(doubled(like), MESH, [Replicate()])[1],
    lambda like: shrunk(doubled(like)[1], 0),  # as FSDP leaves a parameter
    lambda like: shrunk(doubled(like)[1], like.nbytes + 8),
    lambda like: shrunk(torch.stack([like, like], -1)[..., 1], like.nbytes),
    lambda like: torch._efficientzerotensor((2, *like.shape), dtype=like.dtype)[1],
    lambda like: torch._to_functional_tensor(doubled(like))[1],
    lambda like: like.to("meta"),
    lambda like: like.to_sparse(),
    lambda like: torch.nested.nested_tensor([like, like], layout=torch.jagged),
    lambda like: mock.Mock(spec=torch.Tensor, shape=like.shape, dtype=like.dtype),
    lambda like: mock.Mock(spec=np.ndarray, shape=like.shape, dtype=like.numpy().dtype),
    lambda like: np.empty(like.shape, object),
    faked,
    lying_capsule,
]
WAYS = [
    *(lambda like, call, make=make: call(make(like)) for make in MAKERS),
    lambda like, call: torch.vmap(call)(doubled(like)),
    lambda like, call: torch.func.grad(lambda _, x: call(x))(torch.ones(()), like),
]

for (like, call), way in itertools.product(CALLS, WAYS):
    print(call.__code__.co_firstlineno, WAYS.index(way), flush=True)
    with pytest.raises((TypeError, ValueError, IndexError)):
        way(like, call)

for change in ({"shape": (1 << 20, 256)}, {"format": "mxfp8"}, {"shape": (-1, 2)}, {"data": None}):
    with pytest.raises((TypeError, mxcvt.Error)):
        mxcvt.dequantize(dataclasses.replace(Q, **change))
print("all were refused")
