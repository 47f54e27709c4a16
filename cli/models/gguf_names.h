/* What llama.cpp calls a language model's projections. */
#ifndef CLI_GGUF_NAMES_H
#define CLI_GGUF_NAMES_H

#include "support/basics.h"

/* New strings, best first: the modules of a GGUF file that may read what this one does. One that is
 * in GGUF already has its own name first. */
List gguf_names(const char *module);
/* Whether it is one of the projections in a language model's blocks that those names cover. */
bool is_block_projection(const char *module);

#endif
