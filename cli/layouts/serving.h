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

static inline Loader *mlx_loader(void) {
    return NEW(Loader, "mlx-lm", "mlx_lm.chat --model ", .after = "");
}

#endif
