#!/bin/sh
# command.sh MXCVT FROZEN_FOLDER: the files that releases stored still open, whole, and the
# command still writes 1.0's. tests/command has the rest of its tests, which need Python.
set -eu
mxcvt=$1 frozen=$2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export ASAN_OPTIONS=detect_leaks=0

opens() { # NAME
    case $1 in *.gguf) wide=$1.wide.gguf ;; *) wide=$1.wide.safetensors ;; esac
    "$mxcvt" dequantize "$frozen/stored/$1" "$scratch/$wide" --threads 3
    grep -Fx "$(sha256sum <"$scratch/$wide" | cut -c1-64)  $wide" "$frozen/stored/decoded.sha256"
}

check() { # NAME, then the flags that made it
    name=$1
    shift
    opens "$name"
    "$mxcvt" quantize "$frozen/stored/original" "$scratch/$name" --threads 3 "$@"
    # The config's patterns follow the engines, and are tested against those.
    diff -r -x config.json "$frozen/stored/$name" "$scratch/$name"
    echo "[       OK ] $name"
}

check compressed-tensors --format nvfp4 --scale-rule search
check comfyui.safetensors --format nvfp4 --scale-rule amax --layout comfyui
check mxcvt-mxfp6.safetensors --format mxfp6 --scale-rule rceil --layout mxcvt
check mxcvt-nvfp4.safetensors --format nvfp4 --scale-rule search --layout mxcvt
check mxcvt-fp8_block.safetensors --format fp8_block --scale-rule amax --layout mxcvt

# Stacks of experts that were split without a record, the layouts of 1.1, and a record of a family.
for name in split-gpt-oss split-llama4 fp8 gpt-oss llama.gguf mlx modelopt family-1; do
    opens $name
    echo "[       OK ] $name"
done
