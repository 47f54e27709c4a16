/* The commands of the engines that load a Hugging Face folder. */
#ifndef CLI_SERVING_H
#define CLI_SERVING_H

#include "layout.h"

static inline Loader *engine_loader(enum Engine engine) {
    if (engine == VLLM)
        return NEW(Loader, "vLLM", "vllm serve ", .after = "");
    if (engine == SGLANG)
        return NEW(Loader, "SGLang", "sglang serve --model-path ", .after = "");
    return NEW(Loader, "transformers", "from_pretrained(", ")", .is_python = true);
}

/* Engines have kernels for MX formats only in bf16, and transformers decodes them to that. */
static inline void ask_for_bf16(Loader *loader, const Model *model) {
    if (loader->is_python)
        loader->after = ", dtype=\"bfloat16\")";
    else if (model->dtype != dtype_of(MXCVT_BF16))
        add_once(&loader->flags, "--dtype bfloat16");
}

static inline Loader *mlx_loader(void) {
    return NEW(Loader, "mlx-lm", "mlx_lm.chat --model ", .after = "");
}

#endif
