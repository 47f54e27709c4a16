#include "model.h"

#include <ctype.h>

#include "containers/gguf.h"
#include "names.h"

/* ---- The config ---- */

Json *model_setting(const Json *config, const char *key) {
    Json *nested = value_at(value_at(config, "text_config"), key);
    return nested ? nested : value_at(config, key);
}

static const char *const dtype_keys[] = {"dtype", "torch_dtype"};
static const char *const torch_names[] = {
    [MXCVT_F32] = "float32", [MXCVT_F16] = "float16", [MXCVT_BF16] = "bfloat16"};

static const Dtype *config_dtype(const Json *config) {
    for (size_t key = 0; key < COUNT_OF(dtype_keys); key++) {
        const char *name = string_at(config, dtype_keys[key]);
        if (!name)
            name = string_of(model_setting(config, dtype_keys[key]));
        for (mxcvt_type type = MXCVT_F32; is_wide(type); type++) {
            if (equal(name, torch_names[type]))
                return dtype_of(type);
        }
    }
    return NULL;
}

void set_config_dtype(Json *config, mxcvt_type type) {
    Json *const places[] = {config, value_at(config, "text_config")};
    for (size_t place = 0; place < COUNT_OF(places); place++) {
        for (size_t key = 0; key < COUNT_OF(dtype_keys); key++) {
            if (string_at(places[place], dtype_keys[key]))
                put(places[place], dtype_keys[key], new_string(torch_names[type]));
        }
    }
}

/* ---- The family ---- */

/* qwen3_moe and Qwen3MoeForCausalLM are both qwen3moe. */
static char *family_name(const char *type) {
    char *name = without_suffix(without_suffix(type, "LMHeadModel"), "Model"), *end = name;
    for (const char *c = name; *c; c++) {
        if (c > name && starts_with(c, "For") && isupper((unsigned char)c[strlen("For")]))
            break;
        if (isalnum((unsigned char)*c))
            *end++ = (char)tolower((unsigned char)*c);
    }
    *end = '\0';
    return name;
}

static void add_words(const char **words, const char *more) {
    if (more)
        *words = *words ? text("%s %s", *words, more) : more;
}

static void merge(Family *sum, const Family *row) {
    /* These promise something of a loader, which a model that nests this one may not call. */
    const unsigned promises = IN_MLX | MLX_ALIKE | SGLANG_PACKED_EXPERTS;
    sum->splits |= row->splits;
    sum->heads |= row->heads;
    sum->traits |= row->traits & ~promises;
    add_words(&sum->projections, row->projections);
    add_words(&sum->joined, row->joined);
    add_words(&sum->unnamed, row->unnamed);
    add_words(&sum->wide, row->wide);
    add_words(&sum->wide_in_modelopt, row->wide_in_modelopt);
    add_words(&sum->unpacked, row->unpacked);
    add_words(&sum->by_rows, row->by_rows);
    add_words(&sum->appended, row->appended);
    add_words(&sum->chunked, row->chunked);
    add_words(&sum->cut, row->cut);
    add_words(&sum->divided, row->divided);
    add_words(&sum->converted, row->converted);
    add_words(&sum->mlx_wide, row->mlx_wide);
    sum->mlx_stacks = row->mlx_stacks ? row->mlx_stacks : sum->mlx_stacks;
    add_words(&sum->towers, row->towers);
}

/* A multimodal model has the rows of its language model too, but only its own loaders. */
static void add_rows(Model *model, const Json *config) {
    static const char *const nested[] = {"text_config", "llm_config", "language_config",
                                         "thinker_config"};
    const char *types[] = {string_at(config, "model_type"),
                           string_of(item_at(value_at(config, "architectures"), 0))};
    const char *by_type = family_name(types[0] ? types[0] : ""),
               *by_class = family_name(types[1] ? types[1] : "");
    for (const Family *row = families; row->names; row++) {
        if (!has_word(row->names, by_type) && !has_word(row->names, by_class))
            continue;
        merge(&model->family, row);
        if (config == model->config) {
            model->family.engines |= row->engines;
            model->family.traits |= row->traits;
        }
    }
    for (const Fault *fault = faults; fault->names && config == model->config; fault++) {
        if (has_word(fault->names, by_type) || has_word(fault->names, by_class))
            append(&model->faults, fault);
    }
    for (size_t i = 0; i < COUNT_OF(nested); i++) {
        if (value_at(config, nested[i]))
            add_rows(model, value_at(config, nested[i]));
    }
}

/* Loaders differ in which of two settings they heed, so either one ties it. */
static bool ties_head(const Model *model) {
    const char *key = "tie_word_embeddings";
    const Json *inner = model_setting(model->config, key);
    return is_boolean(value_at(model->config, key), true) ||
           (inner ? is_boolean(inner, true) : model->family.traits & TIED);
}

/* Its embeddings are the one matrix that is seldom kept wider than the rest. */
static void describe_gguf(Model *model, const Files *files) {
    const Stored *embeddings = find_named(&files->tensors, "token_embd", ".weight");
    model->gguf_settings = ((const Shard *)files->shards.items[0])->metadata;
    model->type = string_at(model->gguf_settings, GGUF_ARCHITECTURE);
    model->dtype =
        embeddings && is_wide(embeddings->dtype->type) ? embeddings->dtype : dtype_of(MXCVT_BF16);
}

Model describe_model(const Files *files) {
    Model model = {.config = files->config,
                   .type = string_at(files->config, "model_type"),
                   .dtype = config_dtype(files->config),
                   .family = every_family};
    add_rows(&model, model.config);
    if (files->is_gguf)
        describe_gguf(&model, files);
    model.is_mlx_own =
        equal(string_at(((const Shard *)files->shards.items[0])->metadata, "format"), "mlx") &&
        !(model.family.traits & MLX_ALIKE);
    model.is_known = model.family.engines != 0;
    /* generate() calls the encoder past the hook that would decode it. */
    if (is_boolean(value_at(model.config, "is_encoder_decoder"), true))
        model.family.traits |= DECODE_FIRST;
    model.ties_head = ties_head(&model);
    for (size_t i = 0; i < files->tensors.count && !model.has_blocks; i++) {
        const char *name = ((const Stored *)files->tensors.items[i])->name;
        char *module = without_suffix(name, ends_with(name, ".bias") ? ".bias" : ".weight");
        model.has_blocks = first_number(module) != NULL;
        release(module);
    }
    return model;
}
