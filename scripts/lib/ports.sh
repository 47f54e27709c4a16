# Sourced by scripts/test: the stages that build for other systems.

# fetch_source PACKAGE: unpacks the source of one of the system's packages in $work/sources/PACKAGE.
fetch_source() {
    local folder=$work/sources
    [[ ! -d $folder/$1 ]] || return 0
    mkdir -p "$folder/no-parts"
    apt-get indextargets --format '$(ORIGIN) deb-src $(REPO_URI) $(RELEASE) main' |
        sed -En 's/^(Debian|Ubuntu) //p' | sort -u >"$folder/sources.list"
    local options=(-o Dir::Etc::SourceList="$folder/sources.list" -o Dir::Etc::SourceParts="$folder/no-parts")
    apt_in "$folder" "${options[@]}" update
    quietly apt_in "$folder" "${options[@]}" source --download-only "$1"
    quietly dpkg-source -x "$folder/$1"_*.dsc "$folder/$1"
}

# build_dependencies SYSTEM CMAKE_OPTIONS...: installs json-c, libyaml, stb_ds and cmocka in $work/SYSTEM-root,
# and has pkg-config look nowhere else.
build_dependencies() {
    local prefix=$work/$1-root package
    need cmake
    for package in json-c:OFF libyaml:OFF cmocka:ON; do
        local name=${package%:*} shared=${package#*:}
        [[ ! -f $prefix/$name/install_manifest.txt ]] || continue
        fetch_source "$name"
        quietly cmake -G Ninja -S "$work/sources/$name" -B "$prefix/$name" -DCMAKE_INSTALL_PREFIX="$prefix" \
            -DCMAKE_INSTALL_LIBDIR=lib -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS="$shared" -DBUILD_TESTING=OFF \
            -DBUILD_APPS=OFF -DDISABLE_WERROR=ON -DDISABLE_EXTRA_LIBS=ON -DWITH_EXAMPLES=OFF "${@:2}"
        quietly ninja -C "$prefix/$name" install
    done
    printf 'Name: yaml\nDescription: yaml\nVersion: 0\nCflags: -I%s\nLibs: -L%s -lyaml\n' "$prefix/include" "$prefix/lib" \
        >"$prefix/lib/pkgconfig/yaml-0.1.pc" # which its CMake build does not write
    # This one is only a header, and the same for every system.
    cp "$(pkg-config --variable=includedir stb)/stb_ds.h" "$prefix/include"
    printf 'Name: stb\nDescription: stb\nVersion: 0\nCflags: -I%s\n' "$prefix/include" >"$prefix/lib/pkgconfig/stb.pc"
    export PKG_CONFIG_LIBDIR=$prefix/lib/pkgconfig
}

# cross_wheel SYSTEM PLATFORM PYTHON_FOLDER: builds the Python package into $work/SYSTEM-wheel/dist.
cross_wheel() {
    rm -rf "$work/$1-wheel"
    printf "[properties]\npython_prefix = '%s'\n" "$3" >"$work/$1-python.ini"
    _PYTHON_HOST_PLATFORM=$2 MACOSX_DEPLOYMENT_TARGET=11.0 quietly pip wheel --no-build-isolation --no-deps -w "$work/$1-wheel/dist" \
        -Cbuild-dir="$work/$1-wheel" -Csetup-args=--cross-file={"$root/scripts/lib/$1.ini","$work/$1-python.ini"} "$root"
}

# The package's tests, in conda-forge's Python for Windows. Those left out need fork, transformers or
# Microsoft's compiler, or make torch throw a C++ exception, which corrupts wine 8's heap.
test_windows_wheel() {
    local python=$work/windows-python
    local install=(pip install --upgrade --target "$python/Lib/site-packages" --platform win_amd64 --python-version 3.11 --only-binary :all:)
    [[ -f $python/python.exe ]] || quietly micromamba create -y -p "$python" --platform win-64 -c conda-forge python=3.11
    cross_wheel windows win-amd64 "$python"
    if [[ ! -d $python/Lib/site-packages/torch ]]; then
        # pip would choose their dependencies as for Linux.
        quietly "${install[@]}" colorama filelock fsspec jinja2 networkx pytest sympy typing_extensions \
            $(grep -E '^(ml_dtypes|safetensors)=' tests/requirements.txt)
        quietly "${install[@]}" --no-deps "$(grep '^torch=' tests/requirements.txt)"
    fi
    quietly "${install[@]}" --no-deps "$work"/windows-wheel/dist/*.whl
    # Wine lacks calls that NumPy makes of the C library, and that OpenMP makes to place its threads. Each file
    # has a process, so that an exception in one spares the next. Wine can exit with 0 after a crash, so the
    # summary is checked too.
    local name
    for name in api foreign rows usual_calls torch_ops; do
        WINEDLLOVERRIDES=ucrtbase=n,b KMP_AFFINITY=disabled timeout 600 wine "$python/python.exe" -m pytest -q \
            -p no:cacheprovider --disable-warnings "tests/python/test_$name.py" \
            -k 'not (dataloader or transformers or when_compiled or one_graph or torchs_generator or no_object_crashes)' \
            </dev/null 2>&1 | tee "$work/windows-pytest.log"
        grep -qE '^[0-9]+ passed' "$work/windows-pytest.log"
    done
}

stage_windows() (
    [[ $(uname -m) == x86_64 ]] || { echo "skipped: wine runs x86-64 programs only on x86-64"; return; }
    # Without its preloader, wine exits silently whenever its heap lands on an address that Windows fixes.
    need "${basic_packages[@]}" gcc-mingw-w64-x86-64-posix wine wine64 wine64-preloader time
    enter_venv tests/requirements.txt
    # The tests' messages need a printf that has %zu.
    build_dependencies windows -DCMAKE_SYSTEM_NAME=Windows -DCMAKE_C_COMPILER=x86_64-w64-mingw32-gcc-posix \
        -DCMAKE_C_FLAGS=-D__USE_MINGW_ANSI_STDIO

    export WINEPREFIX=$work/wine WINEDEBUG=-all LC_ALL=C.UTF-8 WINEPATH="$work/windows-root/bin;/usr/x86_64-w64-mingw32/lib"
    quietly wine winecfg -v win10
    # Wine would start its server and its services anew for each program.
    wineserver -w && wineserver -p && wine wineboot </dev/null &>/dev/null
    trap 'wineserver -k' EXIT

    build windows --cross-file scripts/lib/windows.ini "${strict[@]}" -Dbench=disabled
    MXCVT_TEST_TIERS=${MXCVT_TEST_TIERS/ portable/} run_tests windows
    MXCVT_WINDOWS_COMMAND=$work/windows/cli/mxcvt.exe \
        pytest -q tests/windows tests/command --deselect tests/command/test_nothing_is_lost.py
    if command -v micromamba >/dev/null; then
        test_windows_wheel
    else
        echo "skipped: the wheel and its tests, since their Python is installed with micromamba"
    fi
)

stage_macos() (
    need "${basic_packages[@]}" llvm
    enter_venv tests/requirements.txt # for its zig, and a Meson that knows it
    cd "$work"                        # asked for its version, zig leaves an a.o behind
    local llvm=$(llvm-config --bindir)/llvm
    build_dependencies macos -DCMAKE_SYSTEM_NAME=Darwin -DCMAKE_C_COMPILER='python-zig;cc;-target;aarch64-macos.11.0' \
        -DCMAKE_AR="$llvm-ar" -DCMAKE_RANLIB="$llvm-ranlib" -DCMAKE_INSTALL_NAME_TOOL="$llvm-install-name-tool"
    build macos --cross-file "$root/scripts/lib/macos.ini" "${strict[@]}" -Dbench=disabled
    # The stable ABI's headers need only the sizes of types, which this system's Python has alike.
    local headers=$(python -c 'import sysconfig; print(sysconfig.get_path("include"))') own=$work/macos-root/include
    cp -r "$headers"/. "$own"
    gcc -E -dM -undef -D__linux__ -D"__$(uname -m)__" -D__LP64__ -D__AARCH64EL__ -include "$headers/pyconfig.h" -x c /dev/null | grep -v '^#define __' >"$own/pyconfig.h"
    cross_wheel macos macosx-11.0-arm64 "$work/macos-root"

    local library=$work/macos/src/libmxcvt.1.dylib binary
    for binary in "$library" "$work/macos/cli/mxcvt"; do
        [[ $(llvm-objdump --macho --private-header "$binary") == *ARM64* ]]
        llvm-objdump --macho --dylibs-used "$binary" | { ! grep -vE ':$|libSystem|libmxcvt'; }
    done
    llvm-nm -g --defined-only --format=just-symbols "$library" | sed -n 's/^_\([^_]\)/\1/p' | LC_ALL=C sort | diff "$root/tests/frozen/symbols.txt" -
    python -m zipfile -l "$work"/macos-wheel/dist/*-macosx_11_0_arm64.whl | grep -c mxcvt/lib/libmxcvt.dylib >/dev/null
    echo "The library, the command, the tests and the wheel were compiled and linked for arm64. Nothing was run."
)
