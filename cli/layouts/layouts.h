/* The list of layouts. */
#pragma once

#include "layout.h"

/* In the order in which they are probed and preferred, up to NULL. */
extern const Layout *const layouts[];
extern const Layout auto_round_layout, comfyui_layout, compressed_tensors_layout, fp8_layout,
    gguf_layout, gpt_oss_layout, mlx_layout, modelopt_layout, own_layout, plain_layout,
    quark_layout, torchao_layout;

/* The scheme that one of GGUF's weights gets for the format of this one. */
const Scheme *gguf_variant(const Output *output, const Weight *weight, const Scheme *scheme);

/* NULL past the last. */
const Layout *writable_layout(size_t index);

/* Whether a layout describes itself there, so that it is stale in another checkpoint. */
bool is_layout_metadata(const char *key);
bool is_layout_file(const char *name);
