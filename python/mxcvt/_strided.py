"""Some rows of a tensor whose arrays are strided views, which the library cannot address.

Only those rows are copied, so the cost is theirs, and threads may write different rows at once.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from . import _format, _native
from . import _library as lib
from ._arrays import NUMPY, Array, Backend
from ._rows import Selection


def has_rows_apart(
    backend: Backend, format: str, shape: tuple[int, ...], arrays: tuple[Array, Array]
) -> bool:
    """Whether an index into the leading axes of the arrays picks all that a row has."""
    fields, storage = _format.parse(format)[1], _format.storage(format, shape)
    has_own_scales = _format.has_scales(fields) and fields.block_rows != lib.WHOLE_AXIS
    return (
        (not has_own_scales or _format.has_scales_by_row(fields))
        and tuple(tuple(x.shape) for x in arrays) == (storage.data_shape, storage.scales_shape)
        and all(map(backend.is_plain, arrays))
    )


class Excerpt(NamedTuple):
    """A contiguous copy of the picked rows, in their order."""

    tensor: _native.Tensor
    numbers: Array  # of the rows in the tensor
    places: tuple[Array, ...]  # the same, as an index into its leading axes
    parts: list[tuple[Array, Array]]  # each array that has rows, and its copy
    lone_scale: Array  # which `tensor` points to if the rows have none of their own

    @classmethod
    def of(
        cls,
        backend: Backend,
        format: str,
        shape: tuple[int, ...],
        arrays: tuple[Array, Array],
        picked: Selection,
    ) -> "Excerpt":
        numbers, leading = picked.numbers(), shape[:-1] or (1,)
        places = np.unravel_index(numbers, leading) if numbers.size else (numbers,) * len(leading)
        data, scales = map(backend.as_integers, arrays)
        fields = _format.parse(format)[1]
        by_row = _format.has_scales(fields) and _format.has_scales_by_row(fields)
        views = [x if len(shape) > 1 else x[None] for x in ((data, scales) if by_row else (data,))]
        parts = [(view, np.ascontiguousarray(view[places])) for view in views]
        storage = _format.storage(format, (numbers.size, shape[-1]))
        tensor = storage.tensor.on(
            *map(NUMPY.address, (parts[0][1], parts[1][1] if by_row else scales))
        )
        return cls(tensor, numbers, places, parts, scales)

    def runs(self) -> Iterator[tuple[_native.Rows, int]]:
        """Each run of rows that are consecutive in the tensor too, and its first number there."""
        starts = [0, *(np.flatnonzero(np.diff(self.numbers) != 1) + 1).tolist(), self.numbers.size]
        for first, end in itertools.pairwise(starts):
            if first < end:
                yield _native.Rows(first, end - first), int(self.numbers[first])

    def write_back(self) -> None:
        for view, copy in self.parts:
            view[self.places] = copy
