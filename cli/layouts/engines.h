/* What vLLM, SGLang and transformers accept in the compressed-tensors layout. These are that
 * layout's functions of the same names. */
#ifndef CLI_ENGINES_H
#define CLI_ENGINES_H

#include "layout.h"

const char *engines_refusal(const Output *output);
bool engines_split(const Output *output, const Scheme *scheme);
const char *engines_keep_wide(const Output *output, const Weight *weight, const Scheme *scheme,
                              bool included);
List engines_loaders(const Output *output);

/* The schemes of the output's entries. */
List schemes_used(const Output *output);
/* Whether the config asks for dynamic activations beside this scheme. */
bool quantizes_activations(const Output *output, const Scheme *scheme);

#endif
