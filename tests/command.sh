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
    # The config's patterns follow the engines, and are tested against those. 1.0 wrote no card.
    diff -r -x config.json -x README.md "$frozen/stored/$name" "$scratch/$name"
    echo "[       OK ] $name"
}

check compressed-tensors --format nvfp4 --scale-rule search
check comfyui.safetensors --format nvfp4 --scale-rule amax --layout comfyui
check mxcvt-mxfp6.safetensors --format mxfp6 --scale-rule rceil --layout mxcvt
check mxcvt-nvfp4.safetensors --format nvfp4 --scale-rule search --layout mxcvt
check mxcvt-fp8_block.safetensors --format fp8_block --scale-rule amax --layout mxcvt

# Stacks of experts that were split without a record, the layouts of 1.1, a record of a family,
# and 1.2's shards.
for name in split-gpt-oss split-llama4 fp8 gpt-oss llama.gguf mlx modelopt family-1 card-1; do
    opens $name
    echo "[       OK ] $name"
done

"$mxcvt" repack "$frozen/stored/card-1" "$scratch/repacked" --layout modelopt
grep -Fx 'base_model: acme/Tiny' "$scratch/repacked/README.md"
grep -F '512 tokens of a.jsonl' "$scratch/repacked/README.md"
echo "[       OK ] the card of 1.2"

"$mxcvt" quantize "$frozen/stored/llama" "$scratch/new" --format nvfp4 --models "$frozen/stored/models-1.json" >"$scratch/said"
grep 'unquantized, such as .*down_proj' "$scratch/said"
grep -Fx "not in SGLang: a limit of the user's" "$scratch/said"
echo "[       OK ] models-1.json"
