# A wheel carries its own copy, so that the command runs where json-c is not installed.
json = dependency('json-c', version: '>=0.15', static: for_python, required: false)
get_option('cli').require(json.found(), error_message: 'install libjson-c-dev and pkg-config')
if get_option('cli').disabled() or not json.found()
  subdir_done()
endif

cli_includes = include_directories('.')
cli_deps = [json, libm, dependency('threads'), mxcvt_static_dep]
# All but how it starts and stops, which the fuzzer replaces.
cli_parts = static_library(
  'cli_parts',
  'compare.c', 'convert.c', 'help.c', 'info.c', 'options.c',
  'containers/safetensors.c', 'containers/shape.c',
  'layouts/checkpoint.c', 'layouts/layouts.c', 'layouts/markers.c', 'layouts/quantized.c',
  'models/experts.c',
  'plan/config.c', 'plan/plan.c', 'plan/select.c', 'plan/target.c',
  'run/destination.c', 'run/output.c', 'run/side_files.c', 'run/staging.c', 'run/steps.c',
  'support/basics.c', 'support/crew.c', 'support/file.c', 'support/json.c', 'support/memory.c',
  'support/message.c', 'support/progress.c', 'support/terminal.c',
  'weights/encoded.c', 'weights/weight.c',
  dependencies: cli_deps,
)
command = executable(
  'mxcvt',
  'main.c', 'support/stop.c',
  link_with: cli_parts,
  dependencies: cli_deps,
  install: true,
)
if not for_python
  install_man('../docs/mxcvt.1')
endif
