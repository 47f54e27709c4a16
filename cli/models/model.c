#include "model.h"

#include "containers/gguf.h"
#include "support/message.h"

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
    Json *const holders[] = {config, value_at(config, "text_config")};
    for (size_t i = 0; i < COUNT_OF(holders); i++) {
        for (size_t key = 0; key < COUNT_OF(dtype_keys); key++) {
            if (string_at(holders[i], dtype_keys[key]))
                put(holders[i], dtype_keys[key], new_string(torch_names[type]));
        }
    }
}

/* ---- The family ---- */

/* The entries for one config, which may be nested in another. */
typedef struct Lookup {
    Texts names;
    LIST(const Json) built_in, corrections;
    const char *like;
} Lookup;

static void look_up(Lookup *found, const Catalog *catalog, const char *type, const char *like) {
    const char *name = family_name(type);
    if (has_text(found->names, name))
        return;
    append(&found->names, name);
    const Json *correction = map_get(catalog->corrections, name);
    like = like ? like : string_at(correction, "like");
    if (like && !equal(family_name(like), name)) {
        look_up(found, catalog, found->like = like, NULL);
    } else {
        LIST(const Json) entries = map_get(catalog->entries, name);
        FOR_EACH (const Json, entry, entries)
            append(&found->built_in, entry);
    }
    if (correction)
        append(&found->corrections, correction);
}

/* An output of this command remembers what its model was taken for. */
static void recall(Lookup *found, const Catalog *catalog, const Shard *first) {
    const Json *record = metadata_object(first, FAMILY_METADATA_KEY);
    if (count_at(record, "version") > DATA_VERSION)
        fail("%s: written by a newer mxcvt, with its family in version %zu; upgrade",
             first->file.path, count_at(record, "version"));
    if (string_at(record, "like")) {
        *found = (Lookup){.like = string_at(record, "like")};
        look_up(found, catalog, found->like, NULL);
    }
    FOR_EACH_ITEM (entry, value_at(record, "entries"))
        append(&found->corrections, entry);
}

static Json *record_of(const Lookup *found) {
    Json *entries = new_array();
    FOR_EACH (const Json, entry, found->corrections)
        push(entries, copy_json(entry));
    return OBJECT(MEMBER("version", new_count(DATA_VERSION)),
                  MEMBER("like", new_string(found->like)), MEMBER("entries", entries));
}

/* The built-in entries only add. A user's list of engines takes the place of what is known. */
static void add_entries(Family *family, const Lookup *found) {
    FOR_EACH (const Json, entry, found->built_in)
        add_entry(family, entry, "data");
    FOR_EACH (const Json, entry, found->corrections) {
        family->engines = has_key(entry, "engines") ? 0 : family->engines;
        family->split_experts = has_key(entry, "split_experts") ? 0 : family->split_experts;
        family->quantized_head = has_key(entry, "quantized_head") ? 0 : family->quantized_head;
        add_entry(family, entry, "the metadata " FAMILY_METADATA_KEY);
    }
}

static const char *class_of(const Json *config) {
    return string_of(item_at(value_at(config, "architectures"), 0));
}

/* A multimodal model has the entries of its language model too. But the engines load it with code
 * of its own, so nothing holds that those promise of a loader. */
static void add_nested(Model *model, const Json *config) {
    static const char *const keys[] = {"text_config", "llm_config", "language_config",
                                       "thinker_config"};
    const Bits promises = 1 << MLX_KEEPS_TENSORS | 1 << SGLANG_PACKED_EXPERTS;
    Family *family = &model->family;
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const Json *nested = value_at(config, keys[i]);
        if (!nested)
            continue;
        const Bits engines = family->engines, promised = family->traits & promises;
        Lookup found = {0};
        look_up(&found, model->catalog, string_at(nested, "model_type"), NULL);
        look_up(&found, model->catalog, class_of(nested), NULL);
        add_entries(family, &found);
        family->engines = engines;
        family->traits = (family->traits & ~promises) | promised;
        add_nested(model, nested);
    }
}

static void find_family(Model *model, const Shard *first) {
    const Catalog *catalog = model->catalog;
    const char *own[] = {family_name(model->type), family_name(class_of(model->config))},
               *asked = catalog->family;
    if (asked && (equal(own[0], family_name(asked)) || equal(own[1], family_name(asked))))
        asked = NULL;
    Lookup found = {0};
    bool is_vouched_for = false;
    for (size_t i = 0; i < COUNT_OF(own); i++) {
        look_up(&found, catalog, own[i], asked);
        is_vouched_for |= has_key(map_get(catalog->corrections, own[i]), "engines");
    }
    if (!found.like && !found.corrections)
        recall(&found, catalog, first);
    const bool is_built_in = found.built_in && !found.like;

    model->family = shared_entries(catalog, "common");
    add_entries(&model->family, &(Lookup){.built_in = found.built_in});
    add_nested(model, model->config);
    add_entries(&model->family, &(Lookup){.corrections = found.corrections});
    model->names = found.names;
    model->like = found.like;
    model->claimed = is_built_in || is_vouched_for ? model->family.engines : 0;
    if (!is_built_in && (found.like || found.corrections))
        model->record = record_of(&found);
}

/* Loaders differ in which of two settings they heed, so either one ties it. */
static bool ties_head(const Model *model) {
    const char *key = "tie_word_embeddings";
    const Json *inner = model_setting(model->config, key);
    return is_boolean(value_at(model->config, key), true) ||
           (inner ? is_boolean(inner, true) : has_trait(&model->family, TIED_HEAD));
}

/* Its embeddings are the one matrix that is seldom kept wider than the rest. */
static void describe_gguf(Model *model, const Files *files) {
    const Stored *embeddings = find_named(files->tensors, "token_embd", ".weight");
    model->gguf_settings = files->shards[0]->metadata;
    model->type = string_at(model->gguf_settings, GGUF_ARCHITECTURE);
    model->dtype =
        embeddings && is_wide(embeddings->dtype->type) ? embeddings->dtype : dtype_of(MXCVT_BF16);
}

Model describe_model(const Files *files, const Catalog *catalog) {
    Model model = {catalog, files->config, .type = string_at(files->config, "model_type"),
                   .dtype = config_dtype(files->config)};
    find_family(&model, files->shards[0]);
    if (files->is_gguf)
        describe_gguf(&model, files);
    model.is_mlx_own = equal(string_at(files->shards[0]->metadata, "format"), "mlx") &&
                       !has_trait(&model.family, MLX_KEEPS_TENSORS);
    /* generate() calls the encoder past the hook that would decode it. */
    if (is_boolean(value_at(model.config, "is_encoder_decoder"), true))
        model.family.traits |= 1 << DECODE_FIRST;
    model.ties_head = ties_head(&model);
    for (size_t i = 0; i < arrlenu(files->tensors) && !model.has_blocks; i++) {
        const char *name = files->tensors[i]->name;
        char *module = without_suffix(name, ends_with(name, ".bias") ? ".bias" : ".weight");
        model.has_blocks = first_number(module) != NULL;
        release(module);
    }
    return model;
}
