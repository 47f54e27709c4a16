#include "checkpoint.h"

#include <stdlib.h>

#include "quantized.h"
#include "support/message.h"

/* ---- Files ---- */

static void add_shard(Checkpoint *checkpoint, const char *path) {
    Shard *shard = read_shard(path);
    shard->number = checkpoint->shards.count;
    append(&checkpoint->shards, shard);
    FOR_EACH (Stored, tensor, shard->tensors)
        append(&checkpoint->tensors, tensor);
    if (checkpoint->tensors.count > MAX_TENSORS)
        fail("%s: more than the limit of %d tensors", checkpoint->path, MAX_TENSORS);
}

static void sort_tensors(Checkpoint *checkpoint) {
    const char *twice = sort_by_name(&checkpoint->tensors);
    if (twice)
        fail("%s: two shards hold %s; download the model again", checkpoint->path, twice);
}

static List shard_names(const char *path, json_t *weight_map) {
    if (json_object_size(weight_map) == 0)
        fail("%s: has no weight_map; download it again", path);
    if (json_object_size(weight_map) > MAX_TENSORS)
        fail("%s: more than the limit of %d tensors", path, MAX_TENSORS);
    json_t *seen = json_object(), *file;
    List names = {0};
    const char *tensor;
    json_object_foreach (weight_map, tensor, file) {
        const char *name = json_string_value(file);
        if (!name || strchr(name, '/') || !ends_with(name, ".safetensors"))
            fail("%s: puts %s in %s, which is no safetensors file directly in its folder", path,
                 tensor, name ? name : "a non-string");
        if (!json_object_get(seen, name))
            append(&names, NEW(const char *, name));
        json_object_set_new(seen, name, json_true());
    }
    json_decref(seen);
    sort_by_name(&names);
    return names;
}

static void read_indexed(Checkpoint *checkpoint, const char *index_name) {
    const char *path = join_path(checkpoint->path, index_name);
    json_t *index = load_object(path), *weight_map = json_object_get(index, "weight_map"), *file;
    const List names = shard_names(path, weight_map);
    FOR_EACH (const char *, name, names) {
        const char *shard = join_path(checkpoint->path, *name);
        if (!exists(shard))
            fail("%s: missing, though the index lists it; download it", shard);
        add_shard(checkpoint, shard);
    }
    sort_tensors(checkpoint);

    const char *tensor;
    json_object_foreach (weight_map, tensor, file) {
        if (!find_named(&checkpoint->tensors, tensor, ""))
            fail("%s: lists %s, which %s lacks; download the model again", path, tensor,
                 json_string_value(file));
    }
    checkpoint->index_name = index_name;
    checkpoint->index_metadata = json_incref(json_object_get(index, "metadata"));
    json_decref(index);
}

static List names_ending(const List *names, const char *suffix) {
    List found = {0};
    FOR_EACH (const char, name, *names) {
        if (ends_with(name, suffix))
            append(&found, name);
    }
    return found;
}

_Noreturn static void explain_no_weights(const char *folder, const List *names) {
    static const char *const pickles[] = {"*.bin", "*.pt", "*.pth", "*.ckpt", NULL};
    FOR_EACH (const char, name, *names) {
        if (matches_any(name, pickles))
            fail("%s: this is a pickle; save the model as safetensors first",
                 join_path(folder, name));
        if (ends_with(name, ".gguf"))
            fail("%s: this is a GGUF file; use the model's safetensors release",
                 join_path(folder, name));
    }
    fail("%s: holds no safetensors file; name the folder that does", folder);
}

/* The name of the index or of the only shard, preferring what transformers would load. */
static const char *find_entry(const char *folder) {
    static const char *const usual[] = {DEFAULT_SHARD_NAME, DEFAULT_SHARD_NAME INDEX_SUFFIX};
    const List names = list_folder(folder);
    const List indexes = names_ending(&names, ".safetensors" INDEX_SUFFIX),
               shards = names_ending(&names, ".safetensors");
    if (exists(join_path(folder, STAGING_NAME "/" PUBLISHING_NAME)) ||
        (shards.count == 0 && exists(join_path(folder, STAGING_NAME))))
        fail("%s: unfinished; run the command that began it again, with --resume", folder);
    for (size_t i = 0; i < COUNT_OF(usual); i++) {
        if (exists(join_path(folder, usual[i])))
            return usual[i];
    }
    if (indexes.count == 1)
        return indexes.items[0];
    if (shards.count == 0)
        explain_no_weights(folder, &names);
    const char *numbering = strstr(shards.items[0], "-of-");
    if (shards.count > 1 || (numbering && strtoul(numbering + strlen("-of-"), NULL, 10) > 1))
        fail("%s: no one index says which files make the model; download it, or name one file",
             folder);
    return shards.items[0];
}

Checkpoint *open_checkpoint(const char *path) {
    Checkpoint *checkpoint = NEW(Checkpoint, .path = path, .is_folder = is_folder(path));
    const char *entry = checkpoint->is_folder ? find_entry(path) : NULL;
    if (entry && exists(join_path(path, CONFIG_NAME)))
        checkpoint->config = load_object(join_path(path, CONFIG_NAME));
    if (entry && ends_with(entry, INDEX_SUFFIX)) {
        read_indexed(checkpoint, entry);
    } else {
        add_shard(checkpoint, entry ? join_path(path, entry) : path);
        sort_tensors(checkpoint);
    }
    find_weights(checkpoint);
    return checkpoint;
}

uint64_t checkpoint_size(const Checkpoint *checkpoint) {
    uint64_t size = 0;
    FOR_EACH (const Shard, shard, checkpoint->shards)
        size += shard->data_start + shard->data_size;
    return size;
}

/* ---- The config ---- */

json_t *model_setting(const Checkpoint *checkpoint, const char *key) {
    json_t *nested = json_object_get(json_object_get(checkpoint->config, "text_config"), key);
    return nested && !json_is_null(nested) ? nested : json_object_get(checkpoint->config, key);
}

const char *model_type(const Checkpoint *checkpoint) {
    return string_at(checkpoint->config, "model_type");
}

static const char *const dtype_keys[] = {"dtype", "torch_dtype"};
static const char *const torch_names[] = {
    [MXCVT_F32] = "float32", [MXCVT_F16] = "float16", [MXCVT_BF16] = "bfloat16"};

const Dtype *config_dtype(const Checkpoint *checkpoint) {
    for (size_t key = 0; key < COUNT_OF(dtype_keys); key++) {
        const char *name = string_at(checkpoint->config, dtype_keys[key]);
        if (!name)
            name = json_string_value(model_setting(checkpoint, dtype_keys[key]));
        for (mxcvt_type type = MXCVT_F32; is_wide(type); type++) {
            if (equal(name, torch_names[type]))
                return dtype_of(type);
        }
    }
    return NULL;
}

void set_config_dtype(json_t *config, mxcvt_type type) {
    json_t *const places[] = {config, json_object_get(config, "text_config")};
    for (size_t place = 0; place < COUNT_OF(places); place++) {
        for (size_t key = 0; key < COUNT_OF(dtype_keys); key++)
            json_string_set(json_object_get(places[place], dtype_keys[key]), torch_names[type]);
    }
}
