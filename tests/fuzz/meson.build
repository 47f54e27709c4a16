targets = {'api': {'sources': ['api.c'], 'dependencies': library_deps}}
if is_variable('cli_sources')
  targets += {'checkpoint': {'sources': ['checkpoint.c'], 'dependencies': library_deps + [cli_libraries, libm]}}
endif
includes = [public_include] + (is_variable('cli_includes') ? [cli_includes] : [])

# Without -Dfuzz these are only compiled, so that they keep up with the code.
if not get_option('fuzz')
  foreach name, target : targets
    static_library('fuzz_' + name, include_directories: includes, kwargs: target)
  endforeach
  subdir_done()
endif

# The vector tiers take minutes to compile and seldom branch, so they do not guide the fuzzer.
guided = ['-fsanitize=fuzzer-no-link']
guided_library = static_library(
  'guided_library',
  library_sources,
  c_args: library_args + guided,
  dependencies: library_deps,
  include_directories: library_includes,
  link_with: tier_libraries,
)
foreach name, target : targets
  parts = [guided_library]
  if name == 'checkpoint'
    parts += static_library(
      'guided_cli',
      cli_sources,
      c_args: exact_math + guided,
      dependencies: cli_libraries,
      include_directories: includes,
    )
  endif
  executable(
    'fuzz_' + name,
    c_args: guided,
    include_directories: includes,
    link_args: '-fsanitize=fuzzer',
    link_with: parts,
    kwargs: target,
  )
endforeach
