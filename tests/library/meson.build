library_under_test = mxcvt_static_dep
if get_option('simde_tests')
  subdir('simde')
endif

# On Windows, GCC holds cmocka's messages to a printf that lacks %zu.
test_args = exact_math + (on_windows ? ['-Wno-format'] : [])
test_deps = [cmocka, libm, dependency('threads'), library_under_test, declare_dependency(compile_args: test_args)]
support = static_library(
  'support',
  'compare.c', 'formats.c', 'hostile.c', 'oracle_number.c', 'oracle_tensor.c', 'spy.c', 'support.c',
  'system' / system_family + '.c',
  include_directories: library_includes,
  dependencies: test_deps,
)

usual_frames = get_option('b_sanitize') == 'none' and level in ['2', '3'] and not get_option('simde_tests')
programs = {}
foreach name : ['formats', 'rows', 'f64', 'exhaustive', 'known_values', 'gpu_vectors', 'pk8', 'statistics',
                'errors', 'fast_paths', 'calibration', 'dispatch', 'threads']
  programs += {name: executable(
    'test_' + name,
    'test_' + name + '.c',
    c_args: [
      '-DVECTORS_DIR="@0@"'.format(meson.current_source_dir() / '..' / 'vectors'),
      '-DSYSTEM_SOURCE="../../src/system/@0@.c"'.format(system_family),
      '-DUSUAL_FRAMES=@0@'.format(usual_frames.to_int()),
    ],
    include_directories: library_includes,
    link_with: support,
    dependencies: test_deps,
  )}
  test(name, programs[name], env: {'MXCVT_ISA': ''}, suite: 'library', timeout: 900)
endforeach

foreach wanted, chosen : {'scalar': 'scalar', 'sse9': 'auto'}
  test('dispatch_' + wanted, programs['dispatch'], args: chosen, env: {'MXCVT_ISA': wanted}, suite: 'library')
endforeach

# All 2^32 inputs, on demand: meson test --setup sweep --suite sweep
add_test_setup('usual', exclude_suites: 'sweep', is_default: true)
add_test_setup('sweep')
foreach tier : ['scalar'] + tiers.keys()
  test('sweep_' + tier, programs['gpu_vectors'], args: tier, suite: 'sweep', timeout: 0)
endforeach
