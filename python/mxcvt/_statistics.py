"""What calibrated rounding knows of a layer's inputs."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from . import _library as lib
from . import _native
from ._arrays import NUMPY, Array, adopt

DEFAULT_RANK = 32


@dataclass(frozen=True, eq=False, slots=True)
class Statistics:
    """Of the inputs that a weight's rows are multiplied by. `mxcvt.calibrate` collects them."""

    mean_squares: Array = field(repr=False)  # [cols]
    factors: Array | None = field(default=None, repr=False)  # [cols, rank], for error feedback
    amax: float | None = None  # their largest magnitude
    tokens: int | None = None  # how many were seen


def _as_f32(array: Array, what: str) -> Array:
    backend, array = adopt(array, what)
    return np.ascontiguousarray(
        array if backend is NUMPY else array.float().numpy(force=True), np.float32
    )


@contextlib.contextmanager
def tables(statistics: Statistics, tensor: _native.Tensor) -> Iterator[int]:
    """An mxcvt_calibration for the tensor."""
    if not isinstance(statistics, Statistics):
        raise TypeError(f"calibration must be a Statistics, not {type(statistics).__name__}")
    cols, given = tensor.cols, statistics.factors
    mean_squares = _as_f32(statistics.mean_squares, "mean_squares")
    factors = np.empty((cols, 0), np.float32) if given is None else _as_f32(given, "factors")
    if mean_squares.shape != (cols,) or factors.shape[:-1] != (cols,):
        raise lib.Error(
            f"rows of {cols} need mean_squares of shape ({cols},) and factors of ({cols}, rank), "
            f"not {mean_squares.shape} and {factors.shape}"
        )
    addresses = NUMPY.address(mean_squares), NUMPY.address(factors)
    status, handle = _native.calibration_create(tensor.format, cols, *addresses, factors.shape[1])
    lib.check(status)
    try:
        yield handle
    finally:
        _native.calibration_free(handle)
