"""Builds extension.cpp against the installed package, and runs it. Needs ninja and setuptools."""

from pathlib import Path

import torch
from torch.utils.cpp_extension import load

import mxcvt

library_dir = mxcvt.get_library_dir()
load(
    name="mxcvt_example",
    sources=[str(Path(__file__).with_name("extension.cpp"))],
    extra_include_paths=[mxcvt.get_include()],
    extra_cflags=["-O2", "-fopenmp"],  # without which at::parallel_for is a plain loop
    extra_ldflags=[f"-L{library_dir}", "-lmxcvt", f"-Wl,-rpath,{library_dir}"],
    is_python_module=False,
)

x = torch.randn(128, 256, dtype=torch.bfloat16)
data, scales = torch.ops.example.to_mxfp4(x)
q = mxcvt.quantize(x, "mxfp4")
print("same bytes as mxcvt.quantize:", torch.equal(data, q.data) and torch.equal(scales, q.scales))
