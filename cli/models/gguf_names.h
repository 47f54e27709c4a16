/* What llama.cpp calls a language model's projections, from data/gguf_names.json. */
#pragma once

#include "catalog.h"

static inline const Json *gguf_list(const Catalog *catalog, const char *key) {
    return value_at(value_at(catalog->built_in, "gguf_names"), key);
}

/* New strings, best first: the modules of a GGUF file that may read what this one does. One that is
 * in GGUF already has its own name first. */
Texts gguf_names(const Catalog *catalog, const char *module);
/* Whether it is one of the projections in a language model's blocks that those names cover. */
bool is_block_projection(const Catalog *catalog, const char *module);
