#!/bin/sh
# subproject.sh SOURCE: the library as a static subproject, under a parent with the worst flags.
set -eu
source=$1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
ok() { echo "[       OK ] $1"; }
quietly() { "$@" >log 2>&1 || { cat log && return 1; }; }

mkdir -p parent/subprojects/mxcvt nothing
cp "$source"/examples/kv_cache/* parent
# Without the tests, the benchmarks and the command, so that it fails if it looks at them.
(cd "$source" && cp -r meson.build meson_options.txt include src "$scratch/parent/subprojects/mxcvt")
CFLAGS="-ffast-math -ffp-contract=fast" PKG_CONFIG_LIBDIR=$scratch/nothing \
    quietly meson setup build parent --buildtype=debug -Ddebug=false --unity=on -Dc_std=c99 \
    --force-fallback-for=mxcvt -Dmxcvt:werror=true -Dmxcvt:portable=disabled
quietly ninja -C build
test "$(build/kv_cache)" = "sums: 3 9 18 30 42 54"
test -z "$(find build -name 'libmxcvt.so*')"
test "$(meson introspect build --installed)" = "{}"
ok "the KV cache, with a static subproject that builds the library alone"

# The project's own tests, on that build of the library.
library=$source/tests/library
[ -z "${MXCVT_TEST_TIERS-}" ] || MXCVT_TEST_TIERS=$(echo "$MXCVT_TEST_TIERS" | sed 's/ portable//')
check() {
    $CC -std=c11 -D_GNU_SOURCE -DUSUAL_FRAMES=1 -ffp-contract=off -I"$source/include" -I"$library" "$@" \
        "$library/support.c" "$library/hostile.c" "$library/oracle_number.c" "$library/system/posix.c" \
        build/subprojects/mxcvt/src/libmxcvt.a \
        $(pkg-config --cflags --libs cmocka) -lm -pthread
    quietly ./a.out
}
check "$source/tests/frozen/test_digests.c"
check "$library/test_known_values.c" "$library/oracle_tensor.c"
ok "the same bytes under the parent's -ffast-math"
check "$library/test_threads.c" -I"$source/src" -DSYSTEM_SOURCE='"../../src/system/posix.c"'
ok "as little stack under its debug build"

if $CC -ffast-math -fsyntax-only -I"$source/include" -I"$source/src" "$source/src/check.c" 2>log; then exit 1; fi
grep -q "needs exact arithmetic" log
ok "-ffast-math is an error in a build that does not undo it"
