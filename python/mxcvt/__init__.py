"""Converts torch tensors and NumPy arrays between f32, f16, bf16 and FP8, FP6, FP4.

    q = mxcvt.quantize(x, "mxfp4")
    y = mxcvt.dequantize(q)

Importing this does not import torch. `mxcvt.torch` has the custom ops and `fake_quantize`, and
`mxcvt.calibrate` collects statistics of a model's inputs.
"""

from ._cast import amax, convert
from ._library import (
    FORMATS,
    Error,
    default_isa,
    get_include,
    get_library_dir,
    supported_isas,
)
from ._library import VERSION as __version__  # noqa: N811
from ._quantize import Quantized, dequantize, quantize, wrap
from ._statistics import Statistics

__all__ = [
    "FORMATS",
    "Error",
    "Quantized",
    "Statistics",
    "__version__",
    "amax",
    "convert",
    "default_isa",
    "dequantize",
    "get_include",
    "get_library_dir",
    "quantize",
    "supported_isas",
    "wrap",
]
