# Unoptimised, the kernels' inlined bodies take half a megabyte of stack.
level = get_option('optimization') in ['1', '2', '3', 's'] ? get_option('optimization') : '3'
kernel_args = ['-O' + level] + exact_math
# Loading two fields of a struct as one vector, just after they were stored, stalls the CPU.
library_args = kernel_args + ['-fno-tree-slp-vectorize']
library_deps = on_windows ? [] : [dependency('threads')]
private_libraries = on_windows ? [] : ['-pthread'] # the same, for CMake
library_includes = [public_include, include_directories('.')]
as_a_part = {
  'include_directories': library_includes,
  'gnu_symbol_visibility': 'hidden',
  'pic': true,
  'override_options': ['c_std=c11', 'unity=off'], # whatever a parent project has
}

avx2_flags = ['-mavx2', '-mf16c', '-mbmi2']
if on_windows and cc.get_id() == 'gcc'
  # There GCC spills wide vectors with aligned moves, to a stack that it aligns to only 16 bytes.
  avx2_flags += '-Wa,-muse-unaligned-vector-move'
endif
avx512_flags = avx2_flags + ['-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl']
icl_flags = avx512_flags + ['-mavx512vbmi', '-mavx512vbmi2', '-mavx512vnni', '-mgfni']

# Each tier is a static library with its own flags: name -> [source, flags].
tiers = {}
x86_tiers = {
  'avx2': [files('avx2/kernels.c'), avx2_flags],
  'avx512': [files('avx512/kernels.c'), avx512_flags],
  'avx512icl': [files('avx512/icl_kernels.c'), icl_flags],
}
if host_machine.cpu_family() == 'aarch64'
  tiers += {'neon': ['neon/kernels.c', []]}
elif get_option('portable').require(cc.has_header('simde/arm/neon.h'), error_message: 'install libsimde-dev').allowed()
  # SIMDe asks Clang to vectorise its loops, which it cannot always do.
  tiers += {'portable': ['neon/kernels.c', cc.get_supported_arguments('-Wno-pass-failed')]}
endif
if host_machine.cpu_family() == 'x86_64'
  tiers += x86_tiers
  libcpuid = dependency('libcpuid', required: get_option('libcpuid').disable_auto_if(meson.is_subproject()))
  if libcpuid.found()
    library_args += '-DHAVE_LIBCPUID'
    library_deps += libcpuid
    private_libraries += 'cpuid'
  endif
elif host_machine.cpu_family() != 'aarch64'
  library_deps += libm # for fenv.h
  private_libraries += 'm'
endif

tier_libraries = []
foreach name, tier : tiers
  library_args += '-DHAVE_' + name.to_upper()
  tier_libraries += static_library('tier_' + name, tier[0], c_args: kernel_args + tier[1], kwargs: as_a_part)
endforeach

portable_sources = files(
  'array.c', 'calibration.c', 'check.c', 'check_scales.c', 'format.c', 'machine.c', 'status.c', 'tensor.c',
  'driver/amax.c', 'driver/calibration_tables.c', 'driver/decode.c', 'driver/decode_lut.c', 'driver/dispatch.c',
  'driver/encode.c', 'driver/encode_calibrated.c', 'driver/layout.c', 'driver/noise.c', 'driver/output.c',
  'driver/plan_array.c', 'driver/plan_matrix.c', 'driver/repack.c', 'driver/search.c', 'driver/threads.c',
  'driver/tiling.c', 'core/types.c', 'scalar/feedback.c', 'scalar/kernels.c', 'scalar/number.c',
  'system' / system_family + '.c',
)
library_sources = portable_sources + files('system/cpu.c')
objects = static_library('objects', library_sources, c_args: library_args, dependencies: library_deps, kwargs: as_a_part)
parts = {'link_whole': [objects] + tier_libraries, 'dependencies': library_deps}

static_mxcvt = static_library('mxcvt', install: not for_python and not meson.is_subproject(), kwargs: parts)
mxcvt_static_dep = declare_dependency(link_with: static_mxcvt, include_directories: public_include)

if meson.is_subproject() and get_option('default_library') == 'static'
  mxcvt_dep = mxcvt_static_dep
else
  # A wheel cannot hold symbolic links, so there the library has just the one name.
  naming = for_python ? {'install_dir': package_dir / 'lib'} : {'version': meson.project_version(), 'soversion': 1}
  # Linking with -ffast-math would make every program that loads it flush subnormals.
  shared_mxcvt = shared_library('mxcvt', install: true, link_args: exact_math, vs_module_defs: 'system/windows.def',
                                kwargs: parts + naming)
  mxcvt_dep = declare_dependency(link_with: shared_mxcvt, include_directories: public_include)
endif

meson.override_dependency('mxcvt', mxcvt_dep)
