/* The data that the build embeds, and what the user adds to it with --models and --family. */
#pragma once

#include "family.h"

enum { DATA_VERSION = 1 };

typedef struct Catalog {
    Json *built_in, *users; /* the top-level objects; the second may be NULL */
    const char *users_path;
    const char *family; /* --family's, or NULL */
    /* By family_name(). */
    MAP(LIST(const Json)) entries;
    MAP(const Json *) corrections;
    Family comfyui, gguf; /* for every model in those layouts */
} Catalog;

/* Both may be NULL. Fails at any mistake in the file's entries. */
Catalog *open_catalog(const char *users_path, const char *family);

/* A new string: qwen3_moe and Qwen3MoeForCausalLM are both qwen3moe. NULL gives an empty one. */
char *family_name(const char *type);

/* The sum of a top-level list of entries, such as "common". */
Family shared_entries(const Catalog *catalog, const char *key);

/* For a message about a key of the user's file, or else of the built-in data. */
char *key_path(const Catalog *catalog, const char *section, const char *key);
