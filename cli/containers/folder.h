/* A checkpoint's files: one shard, a GGUF's splits, or a Hugging Face folder. Opening them reads
 * only headers. */
#pragma once

#include "shard.h"

#define CONFIG_NAME "config.json"
#define MISTRAL_CONFIG_NAME "params.json"
#define INDEX_SUFFIX ".index.json"
#define DEFAULT_SHARD_NAME "model.safetensors"
/* The folder that holds an unfinished output, and the mark in it while files are moved out. */
#define STAGING_NAME "mxcvt-partial"
#define PUBLISHING_NAME "publishing"

typedef struct Files {
    const char *path;
    bool is_folder, is_gguf;
    const char *index_name; /* or NULL */
    Json *index_metadata;
    Json *config; /* or NULL */
    Shards shards;
    Set shard_names;
    Tensors tensors;         /* by name */
    LIST(const File) opened; /* the shards, the index and the config */
} Files;

Files open_files(const char *path);
/* Makes another safetensors file of the folder a shard, which the index goes on omitting. */
void add_unlisted_shard(Files *files, const char *name);
bool is_shard(const Files *files, const char *name);

/* Another JSON file of the folder, or NULL if there is none. */
Json *side_object(const Files *files, const char *name);

uint64_t files_size(const Files *files); /* of the shards */

/* The text of an index of these tensors, to take the place of theirs. */
char *make_index(const Files *source, Tensors tensors);
