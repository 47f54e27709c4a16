# Without -Dfuzz these are only compiled, so that they keep up with the code.
targets = {'api': {'sources': ['api.c'], 'dependencies': mxcvt_static_dep}}
if is_variable('cli_parts')
  targets += {'checkpoint': {
    'sources': ['checkpoint.c'],
    'include_directories': cli_includes,
    'link_with': cli_parts,
    'dependencies': cli_deps,
  }}
endif
foreach name, target : targets
  if get_option('fuzz')
    executable('fuzz_' + name, link_args: '-fsanitize=fuzzer', kwargs: target)
  else
    static_library('fuzz_' + name, kwargs: target)
  endif
endforeach
