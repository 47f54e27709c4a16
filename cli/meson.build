# In a wheel or on Windows, the command must run where nothing else is installed.
json = dependency('json-c', version: '>=0.15', include_type: 'system', static: for_python or on_windows,
                  required: false)
yaml = dependency('yaml-0.1', include_type: 'system', static: for_python or on_windows, required: false)
# Only its header is used, which may also be on the compiler's own path.
stb = dependency('stb', include_type: 'system', required: false).partial_dependency(compile_args: true)
has_libraries = json.found() and yaml.found() and cc.has_header('stb_ds.h', dependencies: stb)
get_option('cli').require(has_libraries, error_message: 'install libjson-c-dev, libyaml-dev, libstb-dev and pkg-config')
if get_option('cli').disabled() or not has_libraries
  subdir_done()
endif

# Files that the command holds as C strings.
data = []
foreach name : ['common', 'engines', 'exceptions', 'gguf_names', 'models']
  data += '../data' / name + '.json'
endforeach
foreach name, paths : {'data': data, 'help': ['help.txt'], 'options': ['options.txt']}
  literals = []
  foreach path : paths
    content = import('fs').read(path)
    literals += '"' + content.replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n') + '"'
  endforeach
  configure_file(output: 'embedded_' + name + '.h',
                 configuration: {'EMBEDDED_' + name.to_upper(): ', '.join(literals)})
endforeach

cli_includes = include_directories('.')
cli_libraries = declare_dependency(dependencies: [json, yaml, stb],
                                   compile_args: ['-Wno-overlength-strings', '-DYAML_DECLARE_STATIC'])
cli_deps = [cli_libraries, libm, dependency('threads'), mxcvt_static_dep]
# All but how it starts and stops, which the fuzzer replaces.
cli_sources = files(
  'compare.c', 'convert.c', 'helpers.c', 'info.c', 'options.c', 'report.c', 'report_fit.c',
  'card/card.c', 'card/markdown.c', 'card/metadata.c', 'card/read.c', 'card/section.c',
  'containers/folder.c', 'containers/gguf.c', 'containers/hub.c', 'containers/imatrix_dat.c',
  'containers/safetensors.c', 'containers/shape.c', 'containers/shard.c', 'containers/splits.c',
  'engines/conditions.c', 'engines/kernels.c', 'engines/limits.c', 'engines/rules.c',
  'engines/unquantized.c', 'engines/verdicts.c',
  'layouts/auto_round.c', 'layouts/checkpoint.c', 'layouts/comfyui.c',
  'layouts/compressed_tensors.c', 'layouts/exclusions.c', 'layouts/fp8.c', 'layouts/gpt_oss.c',
  'layouts/layout.c', 'layouts/layouts.c', 'layouts/llama_cpp.c', 'layouts/mlx.c',
  'layouts/modelopt.c', 'layouts/own.c', 'layouts/plain.c', 'layouts/prefixes.c',
  'layouts/published.c', 'layouts/quark.c', 'layouts/targets.c', 'layouts/torchao.c',
  'layouts/unclaimed.c',
  'models/catalog.c', 'models/experts.c', 'models/family.c', 'models/fields.c', 'models/fused.c',
  'models/gguf_names.c', 'models/model.c', 'models/names.c', 'models/suggest.c',
  'models/unlisted.c',
  'plan/activations.c', 'plan/cache.c', 'plan/calibration.c', 'plan/candidates.c', 'plan/choose.c',
  'plan/config.c', 'plan/fit.c', 'plan/formats.c', 'plan/fused_sets.c', 'plan/gains.c',
  'plan/globs.c', 'plan/like.c', 'plan/make.c', 'plan/plan.c', 'plan/review.c', 'plan/select.c',
  'plan/sharding.c', 'plan/shards.c', 'plan/summary.c',
  'run/destination.c', 'run/fingerprint.c', 'run/read_ahead.c', 'run/rewrite.c', 'run/side_files.c',
  'run/staging.c', 'run/steps.c', 'run/tables.c', 'run/write.c', 'run/write_behind.c',
  'statistics/collected.c', 'statistics/heads.c', 'statistics/imatrix.c', 'statistics/open.c',
  'statistics/outputs.c', 'statistics/source.c', 'statistics/statistics.c',
  'support/basics.c', 'support/collections.c', 'support/file.c', 'support/json.c',
  'support/memory.c', 'support/message.c', 'support/progress.c', 'support/tasks.c',
  'support/terminal.c', 'support/yaml.c',
  'weights/codes.c', 'weights/encoded.c', 'weights/foreign.c', 'weights/q8_0.c',
  'weights/scheme.c', 'weights/tensors.c', 'weights/weight.c',
  'support/system' / system + '.c',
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
