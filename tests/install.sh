#!/bin/sh
# install.sh SOURCE BUILD: installs into a scratch folder, and uses the library from there.
set -eu
source=$1 build=$2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
ok() { echo "[       OK ] $1"; }

meson install -C "$build" --no-rebuild --destdir "$scratch/root" >/dev/null
libdir=$(dirname "$(find "$scratch/root" -name libmxcvt.so.1)")
export PKG_CONFIG_PATH="$libdir/pkgconfig" PKG_CONFIG_SYSROOT_DIR="$scratch/root" LD_LIBRARY_PATH="$libdir"
cflags="-Wall -Wextra -Werror $(pkg-config --cflags mxcvt)"
libs=$(pkg-config --libs mxcvt)

$CC $cflags "$source/examples/round_trip.c" $libs
test "$(./a.out)" = "136 bytes: 0.5 -1.5 6"
readelf -d a.out | grep -q 'NEEDED.*libmxcvt\.so\.1\]'
ok "through pkg-config"

$CC $cflags "$source/examples/round_trip.c" $(pkg-config --static --libs mxcvt | sed 's/-lmxcvt/-l:libmxcvt.a/')
test "$(LD_LIBRARY_PATH= ./a.out)" = "136 bytes: 0.5 -1.5 6"
ok "statically"

$CC $cflags "$source/examples/dlopen.c" -ldl
test "$(./a.out)" = "38 aa 7e"
$CC $cflags -D_GNU_SOURCE "$source/tests/reload.c" -ldl
./a.out
ok "through dlopen, again and again"

sed -n '/^```c$/,/^```$/{/^```/!p}' "$source/README.md" >readme.c
$CC $cflags readme.c $libs
test "$(./a.out)" = "0.5 -1.5 6"
ok "the README's program"

# The installation is not where it was configured to be, so this shows that it can be moved.
prefix=$(dirname "$(dirname "$(find "$scratch/root" -name mxcvt.h)")")
configure() { cmake -G Ninja -DCMAKE_PREFIX_PATH="$prefix" -DCMAKE_C_FLAGS="-Wall -Wextra -Werror" "$@"; }
configure -S "$source/examples/embedding_table" -B table >/dev/null
ninja -C table >/dev/null
test "$(LD_LIBRARY_PATH= table/embedding_table)" = "tokens 907 3 907: 3 4 3"
readelf -d table/embedding_table | grep -q 'NEEDED.*libmxcvt\.so\.1\]'
ok "the embedding table, through CMake"

version=$(pkg-config --modversion mxcvt)
configure -S "$source/tests/cmake" -B versions -DVERSION="$version" >/dev/null
ninja -C versions >/dev/null
test "$(LD_LIBRARY_PATH= versions/version)" = "$version $version"
ok "statically through CMake, with one version in the header, the library and the build"

echo '#include <mxcvt.h>' >header.c
$CC $cflags -pedantic -std=c99 -fsyntax-only header.c
if command -v c++ >/dev/null; then
    c++ $cflags -pedantic -std=c++11 -fsyntax-only -x c++ header.c
else
    echo "skipped: the header as C++, for want of a compiler"
fi
ok "the header alone"

nm -D --defined-only --format=just-symbols "$libdir/libmxcvt.so.1" | LC_ALL=C sort | diff "$source/tests/frozen/symbols.txt" -
test -z "$(nm -g --defined-only --format=just-symbols "$libdir/libmxcvt.a" | grep -v -e '^mxcvt_' -e ':$' -e '^$')"
ok "the exported symbols"
