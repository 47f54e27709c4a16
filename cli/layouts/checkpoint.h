/* A checkpoint: one safetensors file, or a Hugging Face folder. Opening it reads only headers. */
#ifndef CLI_CHECKPOINT_H
#define CLI_CHECKPOINT_H

#include "weights/weight.h"

#define CONFIG_NAME "config.json"
#define MODELOPT_CONFIG_NAME "hf_quant_config.json"
#define INDEX_SUFFIX ".index.json"
#define DEFAULT_SHARD_NAME "model.safetensors"
/* The folder that holds an unfinished output, and the mark in it while files are moved out. */
#define STAGING_NAME "mxcvt-partial"
#define PUBLISHING_NAME "publishing"

typedef struct Checkpoint {
    const char *path;
    bool is_folder;
    const char *index_name; /* or NULL */
    Json *index_metadata;
    Json *config;         /* or NULL */
    List shards, tensors; /* of Shard, and of Stored by name */
    Layout layout;
    List weights; /* of Weight, by name */
} Checkpoint;

Checkpoint *open_checkpoint(const char *path);

uint64_t checkpoint_size(const Checkpoint *checkpoint);

/* A setting of the language model, which a multimodal config nests. */
Json *model_setting(const Checkpoint *checkpoint, const char *key);
const char *model_type(const Checkpoint *checkpoint); /* or NULL */

/* The config's dtype, or NULL; and setting it. */
const Dtype *config_dtype(const Checkpoint *checkpoint);
void set_config_dtype(Json *config, mxcvt_type type);

#endif
