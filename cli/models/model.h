/* A checkpoint's model: its config, and what the catalog says of it. */
#pragma once

#include "catalog.h"
#include "containers/folder.h"

/* The metadata in which an output records what --family and --models said of its model. */
#define FAMILY_METADATA_KEY "mxcvt_family"

typedef struct Model {
    const Catalog *catalog;
    const Json *config;        /* or NULL */
    const Json *gguf_settings; /* a GGUF file's, or NULL */
    const char *type;          /* or NULL */
    const Dtype *dtype;        /* the config's, or NULL */
    bool has_blocks;           /* without repeated blocks, it is only a set of matrices */
    bool ties_head;
    bool is_mlx_own; /* MLX saved it, and may have renamed, transposed or shifted its tensors */

    Family family;
    Texts names;      /* by family_name(): its own, and those of the families that it is like */
    const char *like; /* the family that the user takes it for, or NULL */
    Bits claimed;     /* the engines that are known to have this very model */
    Json *record;     /* for FAMILY_METADATA_KEY, or NULL if the built-in data says all */
} Model;

Model describe_model(const Files *files, const Catalog *catalog);

/* Whether there are facts about it, which may be those of a family that it is like. */
static inline bool has_family(const Model *model) { return model->family.engines & HF_ENGINES; }

/* Whether nothing is known of how engines take its stacks, so that --include may split them. */
static inline bool guesses_stacks(const Model *model) {
    return !(model->claimed & HF_ENGINES) && !model->family.split_experts &&
           !has_trait(&model->family, GPT_OSS_EXPERTS);
}

/* The facts that go with the checkpoint's names for modules, since GGUF has names of its own. */
static inline const Family *names_of(const Model *model) {
    return model->gguf_settings ? &model->catalog->gguf : &model->family;
}

/* Why the module needs --include in a Hugging Face folder. */
static inline Reason default_reason(const Model *model, const char *module) {
    return name_reason(&model->family, module, model->has_blocks);
}

/* A setting of the language model, which a multimodal config nests. */
Json *model_setting(const Json *config, const char *key);
static inline size_t model_count(const Model *model, const char *key) {
    return count_of(model_setting(model->config, key));
}

void set_config_dtype(Json *config, mxcvt_type type);
