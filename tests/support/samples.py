"""Seeded inputs, and comparing by bits."""

import ml_dtypes
import numpy as np
import torch


def weights(*shape, dtype=torch.bfloat16, seed=0):
    return (torch.randn(shape, generator=torch.Generator().manual_seed(seed)) * 0.02).to(dtype)


def wide_ranging(rows, cols, dtype):
    """Rows of normal data, scaled from tiny to huge."""
    exponents = torch.linspace(-100, 100, rows).round().unsqueeze(1)
    return (weights(rows, cols, dtype=torch.float32) * 2.0**exponents).to(dtype)


def bits(array):
    if isinstance(array, torch.Tensor):
        flat = array.detach().contiguous().reshape(-1)
        return flat.view(torch.uint8).numpy().tobytes() if flat.numel() else b""
    return np.asarray(array).tobytes()


def assert_same_bits(actual, expected):
    a, b = (np.frombuffer(bits(array), np.uint8) for array in (actual, expected))
    assert a.size == b.size
    assert np.flatnonzero(a != b)[:5].tolist() == []


def assert_same_tensor(a, b):
    assert_same_bits(a.data, b.data)
    assert_same_bits(a.scales, b.scales)
    assert (a.tensor_scale, a.shape, a.format) == (b.tensor_scale, b.shape, b.format)


def as_numpy(bf16):
    return bf16.view(torch.int16).numpy().view(ml_dtypes.bfloat16)


def correlated(tokens, cols, seed=0):
    """Like a layer's inputs: channels of very different sizes, which share a few directions."""
    generator = torch.Generator().manual_seed(seed)
    sizes, directions = (
        torch.randn(cols, generator=generator).exp(),
        torch.randn(4, cols, generator=generator),
    )
    shared = torch.randn(tokens, 4, generator=generator) @ directions
    return (shared + torch.randn(tokens, cols, generator=generator) / 2) * sizes
