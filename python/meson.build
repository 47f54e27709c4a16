python.install_sources(
  'mxcvt/__init__.py', 'mxcvt/_arrays.py', 'mxcvt/_cast.py', 'mxcvt/_format.py',
  'mxcvt/_library.py', 'mxcvt/_quantize.py', 'mxcvt/py.typed', 'mxcvt/torch.py',
  subdir: 'mxcvt',
  pure: false,
)
