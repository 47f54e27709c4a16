sample_library = static_library('sample', 'sample.c', dependencies: [libm, mxcvt_static_dep])
executable('demo', 'demo.c', link_with: sample_library, dependencies: [libm, mxcvt_static_dep])
executable('counted', 'counted.c', dependencies: mxcvt_static_dep, build_by_default: false)

has_cpp = add_languages('cpp', required: get_option('bench'), native: false)
google_benchmark = dependency('benchmark', required: get_option('bench'))
openmp = dependency('openmp', required: get_option('bench'))
if has_cpp and google_benchmark.found() and openmp.found()
  widths = {'16': []} + (host_machine.cpu_family() == 'x86_64' ? {'32': avx2_flags, '64': avx512_flags} : {})
  loops = []
  foreach bytes, flags : widths
    loops += static_library('limit_' + bytes, 'limit.c', c_args: ['-O3', '-DVECTOR_BYTES=' + bytes] + flags,
                            include_directories: library_includes, pic: true)
  endforeach
  shared_library('limit', 'pool.c', 'repeat.c', link_whole: loops, dependencies: openmp,
                 include_directories: public_include)
  benchmark('kernels', executable(
    'kernels',
    'kernels.c', 'slots.c', 'harness.cpp',
    include_directories: library_includes,
    link_with: sample_library,
    dependencies: [google_benchmark, mxcvt_static_dep],
  ), timeout: 0)
endif
