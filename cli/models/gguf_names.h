/* What llama.cpp calls a language model's projections. */
#ifndef CLI_GGUF_NAMES_H
#define CLI_GGUF_NAMES_H

#include "support/basics.h"

/* New strings, best first: the modules of a GGUF file that may read what this one does. One that is
 * in GGUF already has its own name. */
List gguf_names(const char *module);

#endif
