project(
  'mxcvt',
  'c',
  version: '1.0.0',
  license: 'MIT',
  meson_version: '>=0.61',
  default_options: ['c_std=c11', 'buildtype=release', 'warning_level=3'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-ffp-contract=off', # a fused multiply-add would change results
  '-Wshadow',
  '-Wmissing-prototypes',
  '-Wvla',
  language: 'c',
)
libm = cc.find_library('m', required: false)
public_include = include_directories('include')

for_python = get_option('python')
if for_python
  python = import('python').find_installation()
  package_dir = python.get_install_dir(pure: false) / 'mxcvt'
endif

subdir('src')
subdir('cli')
if for_python
  subdir('python')
endif
subdir('tests')
subdir('bench')
