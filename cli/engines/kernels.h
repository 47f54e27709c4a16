/* The shapes that the GPU kernels of vLLM and SGLang take, on one GPU and divided among several. */
#pragma once

#include "layouts/layout.h"

/* As fp8_block has in the fp8 layout, for which some loaders have code of their own. */
static inline bool has_inverse_scales(const Scheme *scheme) {
    return equal(scheme->scales, "_scale_inv");
}

/* For fp8_block with activations, which come in whole tiles. Fused matrices may not share one. */
bool has_whole_tiles(const Model *model, const Weight *weight, const Scheme *scheme);

/* The name and shape of a weight in the group that the engine has no kernel for, or NULL. */
const char *without_kernel(Bits engine, const Output *output, const FormatGroup *group);

/* The usable tensor-parallel sizes up to 8, in words, or NULL if the quantized model allows all
 * that the unquantized one does. */
const char *parallel_sizes(Bits engine, const Output *output);
