project(
  'mxcvt',
  'c',
  version: '1.2.0',
  license: 'MIT',
  meson_version: '>=0.61',
  default_options: ['c_std=c11', 'buildtype=release', 'warning_level=3'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-Wshadow',
  '-Wmissing-prototypes',
  '-Wvla',
  language: 'c',
)
# Reordered or fused arithmetic would change results. As a target's own flags, these come after any
# that the environment or a parent project gives.
exact_math = ['-fno-fast-math', '-ffp-contract=off']
exact_math += cc.get_supported_arguments('-Wno-overriding-option', '-Wno-overriding-t-option')
# The names of the files that this system takes from each system/ folder.
system = {'windows': 'windows', 'darwin': 'macos'}.get(host_machine.system(), 'linux')
on_windows = system == 'windows'
system_family = on_windows ? 'windows' : 'posix'
libm = cc.find_library('m', required: false)
public_include = include_directories('include')

for_python = get_option('python')
if for_python
  python = import('python').find_installation()
  package_dir = python.get_install_dir(pure: false) / 'mxcvt'
endif

subdir('src')
# A subproject is the library alone, unless its command is asked for by name.
if meson.is_subproject()
  if get_option('cli').enabled() and not get_option('auto_features').enabled()
    subdir('cli')
  endif
  subdir_done()
endif
subdir('packaging')
subdir('cli')
if for_python
  subdir('python')
  subdir_done()
endif
subdir('tests')
subdir('bench')
