# What lets other builds find the installed library.
if for_python
  install_data('../include/mxcvt.h', install_dir: package_dir / 'include')
  libdir = package_dir / 'lib'
  places = ['/lib', '/include'] # only how they lie to each other matters
else
  install_headers('../include/mxcvt.h')
  import('pkgconfig').generate(
    shared_mxcvt,
    libraries_private: library_deps,
    description: 'Converts arrays between f32, f16, bf16 and FP8, FP6, FP4 with block scales',
  )
  libdir = get_option('libdir')
  places = [get_option('prefix') / libdir, get_option('prefix') / get_option('includedir')]
endif

names = {
  'linux': ['libmxcvt.so.1', 'libmxcvt.so'],
  'macos': ['libmxcvt.1.dylib', 'libmxcvt.dylib'],
  'windows': ['libmxcvt-1.dll', 'libmxcvt.dll'],
}
# A DLL lies among the programs, and is linked through a stub.
shared_dir = on_windows and not for_python ? get_option('prefix') / get_option('bindir') : places[0]
foreach name : ['mxcvt-config.cmake', 'mxcvt-config-version.cmake']
  configure_file(
    input: name + '.in',
    output: name,
    configuration: {
      'version': meson.project_version(),
      'libdir': places[0],
      'includedir': places[1],
      'shared_path': shared_dir / names[system][for_python ? 1 : 0],
      'private_libraries': ';'.join(private_libraries),
    },
    install_dir: libdir / 'cmake' / 'mxcvt',
  )
endforeach
