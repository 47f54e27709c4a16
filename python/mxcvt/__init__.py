"""Converts torch tensors and NumPy arrays between f32, f16, bf16 and FP8, FP6, FP4.

    q = mxcvt.quantize(x, "mxfp4")
    y = mxcvt.dequantize(q)

Tensors must be on the CPU. `quantize_checkpoint` quantizes a whole model on the disk.

Importing this does not import torch. `mxcvt.torch` has the custom ops and `fake_quantize`, and
`mxcvt.calibrate` collects statistics of a model's inputs.
"""

from . import _system  # noqa: F401 - first, since it lets Windows find the library
from ._cast import amax, convert
from ._checkpoint import quantize_checkpoint
from ._dlpack import from_dlpack, to_dlpack
from ._library import (
    FORMATS,
    Error,
    default_isa,
    get_include,
    get_library_dir,
    supported_isas,
)
from ._library import VERSION as __version__  # noqa: N811
from ._pk8 import pk8_decode, pk8_encode
from ._quantize import dequantize, quantize
from ._repack import repack
from ._statistics import Statistics
from ._tensor import Quantized, wrap
from ._torch_hooks import allow_in_torch_load as _allow_in_torch_load
from ._torchao import from_torchao, to_torchao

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
    "from_dlpack",
    "from_torchao",
    "get_include",
    "get_library_dir",
    "pk8_decode",
    "pk8_encode",
    "quantize",
    "quantize_checkpoint",
    "repack",
    "supported_isas",
    "to_dlpack",
    "to_torchao",
    "wrap",
]

# The second name is the one in the files of release 1.0.0.
_allow_in_torch_load(Quantized, (Quantized, "mxcvt._quantize.Quantized"))
