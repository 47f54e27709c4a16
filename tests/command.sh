#!/bin/sh
# command.sh MXCVT FROZEN_FOLDER: the files that version 1.0 stored still open, whole, and the
# command still writes them. tests/command has the rest of its tests, which need Python.
set -eu
mxcvt=$1 frozen=$2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export ASAN_OPTIONS=detect_leaks=0

opens() { # NAME
    "$mxcvt" dequantize "$frozen/stored/$1" "$scratch/$1.wide.safetensors" --threads 3
    grep -x "$(sha256sum <"$scratch/$1.wide.safetensors" | cut -c1-64)  $1.wide.safetensors" "$frozen/stored/decoded.sha256"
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
check mxcvt-fp8_block.safetensors --format fp8_block --layout mxcvt

# Stacks of experts that were split without a record.
for name in split-gpt-oss split-llama4; do
    opens $name
    echo "[       OK ] $name"
done
