python.install_sources(
  'mxcvt/__init__.py', 'mxcvt/_arrays.py', 'mxcvt/_bound.py', 'mxcvt/_cast.py', 'mxcvt/_checks.py',
  'mxcvt/_checkpoint.py', 'mxcvt/_dlpack.py', 'mxcvt/_format.py', 'mxcvt/_hub.py', 'mxcvt/_indexing.py',
  'mxcvt/_library.py', 'mxcvt/_pk8.py', 'mxcvt/_quantize.py',
  'mxcvt/_repack.py', 'mxcvt/_rows.py', 'mxcvt/_statistics.py', 'mxcvt/_strided.py',
  'mxcvt/_system.py', 'mxcvt/_tensor.py', 'mxcvt/_torch_hooks.py', 'mxcvt/_torchao.py',
  'mxcvt/_command.py', 'mxcvt/_native.pyi', 'mxcvt/_tool.py', 'mxcvt/_usual.py',
  'mxcvt/py.typed', 'mxcvt/torch.py',
  subdir: 'mxcvt',
  pure: false,
)
python.install_sources(
  'mxcvt/_language/__init__.py', 'mxcvt/_language/architecture.py', 'mxcvt/_language/attention.py',
  'mxcvt/_language/chat.py', 'mxcvt/_language/checkpoint.py', 'mxcvt/_language/data.py',
  'mxcvt/_language/heap.py', 'mxcvt/_language/loading.py', 'mxcvt/_language/memory.py', 'mxcvt/_language/progress.py',
  'mxcvt/_language/runners.py', 'mxcvt/_language/setup.py', 'mxcvt/_language/tensors.py',
  'mxcvt/_language/text.py', 'mxcvt/_language/weights.py', 'mxcvt/_language/widening.py',
  'mxcvt/_language/writing.py',
  subdir: 'mxcvt' / '_language',
  pure: false,
)
python.install_sources(
  'mxcvt/calibrate/__init__.py', 'mxcvt/calibrate/__main__.py', 'mxcvt/calibrate/_collect.py',
  'mxcvt/calibrate/_file.py', 'mxcvt/calibrate/_read.py', 'mxcvt/calibrate/_replay.py',
  'mxcvt/calibrate/_resume.py', 'mxcvt/calibrate/_run.py', 'mxcvt/calibrate/_sketch.py',
  subdir: 'mxcvt' / 'calibrate',
  pure: false,
)
python.install_sources(
  'mxcvt/evaluate/__init__.py', 'mxcvt/evaluate/__main__.py', 'mxcvt/evaluate/_cache.py', 'mxcvt/evaluate/_card.py',
  'mxcvt/evaluate/_configs.py', 'mxcvt/evaluate/_divergence.py', 'mxcvt/evaluate/_report.py',
  'mxcvt/evaluate/_rounding.py', 'mxcvt/evaluate/_run.py',
  subdir: 'mxcvt' / 'evaluate',
  pure: false,
)

# The extension is on Python's stable ABI, which free-threaded builds lack. Meson's own way to ask for that
# needs version 1.3, and cannot build for another system's Python; a cross file names that one's folder.
stable = python.get_variable('Py_GIL_DISABLED', 0) != 1
prefix = meson.get_external_property('python_prefix', on_windows ? python.get_variable('installed_base') : '')
if prefix == ''
  python_dep = python.dependency().partial_dependency(compile_args: true, includes: true).as_system()
else
  import_library = stable ? 'python3' : 'python' + python.get_variable('py_version_nodot') + 't'
  python_dep = declare_dependency(
    compile_args: ['-isystem', prefix / 'include'] + (on_windows ? ['-DMS_WIN64='] : []),
    dependencies: on_windows ? cc.find_library(import_library, dirs: prefix / 'libs') : [],
  )
endif
unix_suffix = stable ? 'abi3.so' : 'so'
shared_module(
  '_native',
  'native/arrays.c', 'native/module.c', 'native/structs.c',
  name_prefix: '',
  name_suffix: on_windows ? 'pyd' : unix_suffix,
  c_args: stable ? '-DPy_LIMITED_API=0x030a0000' : '-DPy_GIL_DISABLED=1',
  link_args: exact_math + {'linux': ['-Wl,--disable-new-dtags,-rpath,$ORIGIN/lib'], 'macos': ['-Wl,-rpath,@loader_path/lib'], 'windows': []}[system],
  dependencies: [mxcvt_dep, python_dep],
  gnu_symbol_visibility: 'hidden',
  install: true,
  install_dir: package_dir,
)
