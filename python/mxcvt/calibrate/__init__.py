"""Collects statistics of a model's inputs, for `mxcvt quantize --calibration`.

    with mxcvt.calibrate.collect(model) as statistics:
        model(inputs)
    statistics.save("statistics.safetensors")

`python -m mxcvt.calibrate MODEL STATS` does that for a language model. This needs torch.
"""

from ._collect import DEFAULT_RANK, Collection, collect
from ._file import load

__all__ = ["DEFAULT_RANK", "Collection", "collect", "load"]
