"""From an index into the leading axes to the library's rows, at a cost in proportion to those."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _library as lib
from . import _native
from ._arrays import NUMPY, Array, Backend, adopt

Key = Any  # integers, slices, an Ellipsis, and arrays or lists of integers or booleans


class Selection(NamedTuple):
    shape: tuple[int, ...]  # of the values that it picks
    rows: _native.Rows
    indices: Array | None  # which `rows` points to
    basic: tuple[int | slice, ...] | None  # for each leading axis, if the key has no array

    def numbers(self) -> Array:
        """Of its rows, in order."""
        if self.indices is None:
            return np.arange(self.rows.first, self.rows.first + self.rows.count)
        return self.indices.reshape(-1)

    def require(self, shape: tuple[int, ...]) -> None:
        if shape != self.shape:
            raise lib.Error(f"these rows have the shape {self.shape}, not {shape}")


def _for_each_axis(key: Key, rank: int) -> list[Key]:
    keys = list(key) if isinstance(key, tuple) else [key]
    gap = next((i for i, k in enumerate(keys) if k is Ellipsis), len(keys))
    before, after = keys[:gap], keys[gap + 1 :]
    keys = before + [slice(None)] * (rank - len(before) - len(after)) + after
    if len(keys) > rank:
        raise IndexError(f"too many indices for {rank} axes")
    return keys


def _check_meaning(backend: Backend, key: Key, rank: int) -> None:
    """Refuses what torch or NumPy reads in a way of its own."""
    if backend is not NUMPY and isinstance(key, list) and any(np.ndim(k) for k in key[:32]):
        raise IndexError("torch takes a list of lists for a tuple; pass a tuple, or a tensor")
    if isinstance(key, tuple) and len(key) > rank and backend is NUMPY:
        gap = next((i for i, k in enumerate(key) if k is Ellipsis), 0)
        sides = key[:gap], key[gap + 1 :]
        are_indices = all(side and not all(isinstance(k, slice) for k in side) for side in sides)
        if are_indices and any(np.ndim(k) for k in key):
            raise IndexError("in NumPy, ... for no axis moves the arrays' axes; leave it out")


def _positions(backend: Backend, key: Key, length: int) -> int | range | Array:
    if isinstance(key, slice):
        return range(length)[key]
    if type(key) is int:
        least = most = key
    else:
        # To NumPy, an array without axes is an array all the same, and gives a copy.
        is_array = backend is NUMPY and isinstance(key, np.ndarray)
        if not isinstance(key, list | tuple | range | bool | float | None):
            key = adopt(key, "an index")[1]
        key = np.asarray(key)
        if key.dtype == np.uint8 and backend is not NUMPY:
            raise IndexError("torch takes uint8 for a mask; pass booleans, or wider integers")
        if key.dtype == bool and key.shape == (length,):
            return np.flatnonzero(key)
        if key.size == 0 and key.dtype != bool:
            return key.astype(np.int64)
        if key.dtype.kind not in "iu":
            raise IndexError(f"an index must hold integers, or {length} booleans for this axis")
        least, most = int(key.min()), int(key.max())
        key = key.astype(np.int64) if key.ndim or is_array else least
    if least < -length or most >= length:
        raise IndexError(
            f"index {most if most >= length else least} is outside an axis of {length}"
        )
    return key + length * (key < 0) if least < 0 else key


def _combined(axes: Sequence[tuple[range | Array, int]]) -> Array:
    """The row at each combination of positions, arranged as NumPy would arrange them."""
    offsets = [
        (np.arange(p.start, p.stop, p.step) if isinstance(p, range) else p) * stride
        for p, stride in axes
    ]
    if len(axes) == 1:
        return offsets[0]
    key = tuple(
        slice(None) if isinstance(p, range) else np.arange(p.size).reshape(p.shape) for p, _ in axes
    )
    grids = np.meshgrid(*map(np.ravel, offsets), indexing="ij", copy=False)
    return sum(grid[key] for grid in grids)


def select(backend: Backend, shape: tuple[int, ...], key: Key) -> Selection:
    if not shape:
        raise IndexError("a scalar has no rows")
    if type(key) is not int:
        _check_meaning(backend, key, len(shape))
    *keys, last = _for_each_axis(key, len(shape))
    if not isinstance(last, slice) or range(shape[-1])[last] != range(shape[-1]):
        raise IndexError("only whole rows can be taken, since blocks run along the last axis")
    positions = [_positions(backend, k, n) for k, n in zip(keys, shape, strict=False)]
    is_basic = all(isinstance(p, int | range) for p in positions)

    first = 0
    axes: list[tuple[Any, int]] = []
    for axis, p in enumerate(positions):
        stride = math.prod(shape[axis + 1 : -1])
        if not isinstance(p, int):
            axes.append((p if isinstance(p, range) else np.asarray(p), stride))
        elif is_basic or backend is not NUMPY:
            first += p * stride
        else:  # beside an array, NumPy takes an integer as one too
            axes.append((np.array(p), stride))

    basic = None
    if is_basic:
        basic = tuple(p if isinstance(p, int) else k for p, k in zip(positions, keys, strict=True))
        lengths = [len(p) for p, _ in axes]
        count = math.prod(lengths)
        reach = sum((p[-1] - p[0]) * stride for p, stride in axes) if count else -1
        if reach == count - 1 and all(p.step > 0 for p, _ in axes):
            first = first + sum(p[0] * stride for p, stride in axes) if count else 0
            return Selection((*lengths, shape[-1]), _native.Rows(first, count), None, basic)
    indices = np.asarray(_combined(axes) + first, np.int64, order="C")
    rows = _native.Rows(0, indices.size, NUMPY.address(indices))
    return Selection((*indices.shape, shape[-1]), rows, indices, basic)
