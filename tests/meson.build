cmocka = dependency('cmocka', include_type: 'system', required: get_option('tests'))
if cmocka.found()
  subdir('library')
  subdir('frozen')
  if is_variable('command') and not meson.is_cross_build()
    test('command', find_program('command.sh'), args: [command, meson.current_source_dir() / 'frozen'], suite: 'product', timeout: 300)
  endif
  if system == 'linux' and get_option('b_sanitize') == 'none' and not meson.is_cross_build()
    test('install', find_program('install.sh'), args: [meson.project_source_root(), meson.project_build_root()],
         depends: [shared_mxcvt, static_mxcvt, get_variable('command', [])],
         env: {'CC': ' '.join(cc.cmd_array())}, suite: 'product', timeout: 300)
    test('subproject', find_program('subproject.sh'), args: meson.project_source_root(),
         env: {'CC': ' '.join(cc.cmd_array())}, suite: 'product', timeout: 900, priority: 1)
  endif
endif
if get_option('fuzz') or (cmocka.found() and system == 'linux')
  subdir('fuzz')
endif

# The examples and the fault injector are built by the tests that use them. This shows them to linters.
static_library(
  'linted', '../examples/dlopen.c', '../examples/round_trip.c', '../examples/embedding_table/embedding_table.c',
  '../examples/kv_cache/kv_cache.c', 'cmake/version.c', 'command/faults.c', 'reload.c',
  include_directories: public_include,
  build_by_default: false,
)
