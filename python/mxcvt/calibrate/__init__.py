"""Collects statistics of a model's inputs, for `mxcvt quantize --calibration`.

    with mxcvt.calibrate.collect(model) as statistics:
        model(inputs)
    statistics.save("statistics.safetensors")

`mxcvt calibrate MODEL STATS` does that for a language model. This needs torch.
"""

import importlib
from typing import TYPE_CHECKING

from .._statistics import DEFAULT_RANK

__all__ = ["DEFAULT_RANK", "Collection", "collect", "load"]

if TYPE_CHECKING:
    from ._collect import collect
    from ._file import Collection, load
else:
    # Imported on first use, so that the tool can say what to install if torch is missing.
    _HOMES = {"Collection": "._file", "collect": "._collect", "load": "._file"}

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_HOMES[name], __name__), name)
