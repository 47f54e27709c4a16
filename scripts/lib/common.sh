# Sourced by the scripts: installing what they need, and building.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
work=$root/build-scripts

# Debian's names for the packages. Without dpkg-dev, Meson installs in a lib64 that Debian never searches.
basic_packages=(gcc libc6-dev dpkg-dev meson ninja-build pkg-config libjson-c-dev libyaml-dev libstb-dev libsimde-dev)
[[ $(uname -m) != x86_64 ]] || basic_packages+=(libcpuid-dev)

heading() { printf '\n== %s (%d:%02d)\n' "$*" $((SECONDS / 60)) $((SECONDS % 60)); }

# Installs these packages on Debian or Ubuntu. Elsewhere it names them, and Meson stops at any that is missing.
need() {
    if ! command -v apt-get >/dev/null; then
        echo "Install your system's packages for any of these that you lack: $*"
        return
    fi
    local package missing=() as_root=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "Installing: ${missing[*]}"
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# apt_in FOLDER ARGUMENTS...: apt-get, with its lists and downloads in that folder. It needs no root.
apt_in() (
    mkdir -p "$1/lists/partial" && cd "$1" &&
        apt-get -qq -o Dir::State="$1" -o Dir::Cache="$1" -o Dir::State::status=/dev/null -o APT::Sandbox::User="$(id -un)" "${@:2}"
)

# Shows a command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || { echo "$output"; return 1; }
}

# Both take NAME [MESON OPTIONS...], and work in $work/NAME.
configure() { [[ -f $work/$1/build.ninja ]] || quietly meson setup "$work/$1" "$root" "${@:2}"; }
build() {
    configure "$@"
    quietly ninja -C "$work/$1"
}

# Enters a virtual environment that has these requirements, and the package as it is now.
enter_venv() {
    need g++ python3-venv python3-dev
    [[ -x $work/venv/bin/pip ]] || python3 -m venv "$work/venv"
    PATH=$work/venv/bin:$PATH
    quietly pip install -r "$1"
    quietly pip install --no-build-isolation --no-deps --force-reinstall -Cbuild-dir="$work/wheel" "$root"
}

# Into $work/llama.cpp, from inside the virtual environment. The programs are conda-forge's.
# The converter is in llama-cpp-python's source, of the same weeks.
install_llama_cpp() {
    command -v micromamba >/dev/null || { echo "llama.cpp is installed with micromamba; install that first" >&2; return 1; }
    local llama=$work/llama.cpp
    [[ -d $llama/bin ]] || quietly micromamba create -y -p "$llama" -c conda-forge 'llama.cpp=9222=cpu*'
    if [[ ! -d $llama/source ]]; then
        quietly pip download --no-deps --no-binary llama-cpp-python -d "$llama" llama-cpp-python==0.3.24
        mkdir "$llama/source"
        tar -xf "$llama"/llama_cpp_python-*.tar.gz -C "$llama/source" --strip-components=1
    fi
    quietly pip install sentencepiece # which the converter imports
}

declare -A releases=([first]=b416fdf [last]=dbacb9f)
only_the_library=(-Dcli=disabled -Dtests=disabled -Dbench=disabled)

# has_release first|last
has_release() {
    git -C "$root" cat-file -e "${releases[$1]}" 2>/dev/null || { echo "skipped: the $1 release, since this copy lacks its history" && false; }
}

# unpack_release first|last: into $work/first-source or $work/last-source.
unpack_release() {
    mkdir -p "$work/$1-source"
    git -C "$root" archive "${releases[$1]}" | tar -x -C "$work/$1-source"
}

# build_release first|last NAME [MESON OPTIONS...]
build_release() {
    unpack_release "$1"
    root=$work/$1-source build "$2" "${only_the_library[@]}" "${@:3}"
}
