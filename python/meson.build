python.install_sources(
  'mxcvt/__init__.py', 'mxcvt/_arrays.py', 'mxcvt/_bound.py', 'mxcvt/_cast.py', 'mxcvt/_checks.py',
  'mxcvt/_dlpack.py', 'mxcvt/_format.py', 'mxcvt/_indexing.py', 'mxcvt/_library.py', 'mxcvt/_pk8.py', 'mxcvt/_quantize.py',
  'mxcvt/_repack.py', 'mxcvt/_rows.py', 'mxcvt/_statistics.py', 'mxcvt/_strided.py',
  'mxcvt/_system.py', 'mxcvt/_tensor.py', 'mxcvt/_torch_hooks.py', 'mxcvt/_torchao.py',
  'mxcvt/py.typed', 'mxcvt/torch.py',
  subdir: 'mxcvt',
  pure: false,
)
python.install_sources(
  'mxcvt/calibrate/__init__.py', 'mxcvt/calibrate/__main__.py', 'mxcvt/calibrate/_collect.py',
  'mxcvt/calibrate/_file.py', 'mxcvt/calibrate/_language.py', 'mxcvt/calibrate/_sketch.py',
  subdir: 'mxcvt' / 'calibrate',
  pure: false,
)
