# The library with the x86 tiers built over SIMDe, and no other vector tier. Without -m flags the
# compiler uses none of their instructions. Higher optimisation saves less time than it takes.
simde_sources = portable_sources + files('cpu.c')
simde_args = exact_math + ['-O1', '-Wno-psabi']
foreach name, tier : x86_tiers
  simde_sources += tier[0]
  simde_args += '-DHAVE_' + name.to_upper()
endforeach

library_under_test = declare_dependency(
  link_with: static_library('over_simde', simde_sources, c_args: simde_args, dependencies: library_deps,
                            include_directories: [include_directories('.', is_system: true), library_includes],
                            implicit_include_directories: false),
  include_directories: public_include,
)
