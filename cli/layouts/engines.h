/* What vLLM, SGLang and transformers accept in the compressed-tensors layout. */
#ifndef CLI_ENGINES_H
#define CLI_ENGINES_H

#include "layout.h"

/* That layout's functions of the same names. */
const char *engines_refusal(const Output *output);
bool engines_split(const Output *output, const Scheme *scheme);
const char *engines_keep_wide(const Output *output, const Weight *weight, const Scheme *scheme,
                              bool included);

bool is_expert(const Entry *entry);
/* The schemes of the output's entries. */
List schemes_used(const Output *output);
/* Whether the config asks for dynamic activations beside this scheme. */
bool quantizes_activations(const Output *output, const Scheme *scheme);

bool needs_activations(Engines engine, const Scheme *scheme, bool for_experts);
/* Each says why, or is NULL: the engine has no such experts; the module needs --include. */
const char *experts_obstacle(Engines engine, const Family *family, const Scheme *scheme);
const char *default_reason(const Model *model, const char *module);

#endif
