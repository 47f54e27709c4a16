"""Moving codes and scales, with nothing rounded."""

from . import _format
from ._bound import Bound
from ._indexing import copy
from ._tensor import Block, Quantized
from ._torch_hooks import untraced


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
    return copy(q, source, format, None, threads)
