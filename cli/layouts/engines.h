/* What vLLM, SGLang and transformers accept, in any of the layouts that they share. */
#ifndef CLI_ENGINES_H
#define CLI_ENGINES_H

#include "layout.h"
#include "models/experts.h"

enum { TILE = 128 }; /* fp8_block's */

/* Those layouts' functions. */
const char *engines_refusal(const Output *output);
bool engines_split(const Output *output, const Scheme *scheme);
const char *engines_keep_wide(const Output *output, const Weight *weight, const Scheme *scheme,
                              bool included);
void mark_stacks(const Output *output, const List *entries, Shard *shard);

/* Those that may have the model. */
static inline Engines engines_of(const Model *model) {
    return model->is_known ? model->family.engines : VLLM | SGLANG | TRANSFORMERS;
}

bool is_expert(const Entry *entry);
/* Whether the config has the engine quantize activations beside this scheme, and whether under
 * scales that the checkpoint holds. */
bool quantizes_activations(const Output *output, const Scheme *scheme);
bool has_experts(const Output *output, const Scheme *scheme);
bool has_input_scales(const Output *output, const Scheme *scheme);

/* Whether all stacks of experts must be split if any is. */
bool splits_all_alike(const Output *output, const Scheme *scheme);
bool needs_activations(Engines engine, const Scheme *scheme, bool for_experts);
/* Why the module needs --include, or NULL. */
const char *default_reason(const Model *model, const char *module);

#endif
