# With mxcvt installed, or its source in subprojects/mxcvt:
#
#     meson setup build && ninja -C build && build/kv_cache
project('kv_cache', 'c')

mxcvt = dependency('mxcvt', static: true, allow_fallback: true)
executable('kv_cache', 'kv_cache.c', dependencies: mxcvt)
