# In a wheel or on Windows, the command must run where nothing else is installed.
json = dependency('json-c', version: '>=0.15', include_type: 'system', static: for_python or on_windows,
                  required: false)
get_option('cli').require(json.found(), error_message: 'install libjson-c-dev and pkg-config')
if get_option('cli').disabled() or not json.found()
  subdir_done()
endif

cli_includes = include_directories('.')
cli_deps = [json, libm, dependency('threads'), mxcvt_static_dep]
# All but how it starts and stops, which the fuzzer replaces.
cli_sources = files(
  'compare.c', 'convert.c', 'help.c', 'info.c', 'options.c', 'report.c',
  'containers/folder.c', 'containers/gguf.c', 'containers/imatrix_dat.c',
  'containers/safetensors.c', 'containers/shape.c', 'containers/shard.c', 'containers/splits.c',
  'layouts/auto_round.c', 'layouts/checkpoint.c', 'layouts/comfyui.c',
  'layouts/compressed_tensors.c', 'layouts/engines.c', 'layouts/exclusions.c', 'layouts/fp8.c',
  'layouts/gpt_oss.c', 'layouts/kernels.c', 'layouts/layout.c', 'layouts/layouts.c',
  'layouts/llama_cpp.c', 'layouts/mlx.c', 'layouts/modelopt.c', 'layouts/own.c', 'layouts/places.c',
  'layouts/plain.c', 'layouts/published.c', 'layouts/quark.c', 'layouts/targets.c',
  'layouts/torchao.c', 'layouts/unclaimed.c', 'layouts/verdicts.c',
  'models/experts.c', 'models/families.c', 'models/faults.c', 'models/gguf_names.c', 'models/kin.c',
  'models/model.c', 'models/names.c', 'models/unlisted.c',
  'plan/activations.c', 'plan/cache.c', 'plan/calibration.c', 'plan/choose.c', 'plan/config.c',
  'plan/globs.c', 'plan/like.c', 'plan/plan.c', 'plan/select.c', 'plan/sets.c', 'plan/shards.c',
  'plan/summary.c', 'plan/target.c',
  'run/destination.c', 'run/fingerprint.c', 'run/output.c', 'run/read_ahead.c', 'run/rewrite.c',
  'run/side_files.c', 'run/staging.c', 'run/steps.c', 'run/tables.c', 'run/write_behind.c',
  'statistics/collected.c', 'statistics/heads.c', 'statistics/imatrix.c', 'statistics/open.c',
  'statistics/statistics.c',
  'support/basics.c', 'support/crew.c', 'support/file.c', 'support/json.c', 'support/memory.c',
  'support/message.c', 'support/progress.c', 'support/terminal.c', 'support/system' / system + '.c',
  'weights/codes.c', 'weights/encoded.c', 'weights/scheme.c', 'weights/tensors.c',
  'weights/weight.c',
)
if not on_windows
  cli_sources += files('support/system/posix.c')
endif
cli_parts = static_library('cli_parts', cli_sources, c_args: exact_math, dependencies: cli_deps)
command = executable(
  'mxcvt',
  'main.c', 'support/stop.c',
  link_args: exact_math + (on_windows ? ['-static'] : []),
  link_with: cli_parts,
  dependencies: cli_deps,
  install: true,
)
if not for_python
  install_man('../docs/mxcvt.1')
endif
