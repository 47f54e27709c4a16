#include "checkpoint.h"

#include <stdlib.h>

#include "quantized.h"
#include "support/message.h"

/* ---- Files ---- */

static Json *load_object(const char *path) {
    size_t size;
    char *json = read_whole(path, MAX_JSON_BYTES, &size);
    Json *object = parse_edited_object(json, size, path);
    release(json);
    return object;
}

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

static List shard_names(const char *path, Json *weight_map) {
    if (length_of(weight_map) == 0)
        fail("%s: has no weight_map; download it again", path);
    if (length_of(weight_map) > MAX_TENSORS)
        fail("%s: more than the limit of %d tensors", path, MAX_TENSORS);
    Json *seen = new_object();
    List names = {0};
    FOR_EACH_MEMBER (place, weight_map) {
        const char *name = string_of(place.value);
        if (!name || strchr(name, '/') || !ends_with(name, ".safetensors"))
            fail("%s: puts %s in %s, which is no safetensors file directly in its folder", path,
                 place.key, name ? name : "a non-string");
        if (!has_key(seen, name))
            append(&names, NEW(const char *, name));
        put(seen, name, NULL);
    }
    release_json(seen);
    sort_by_name(&names);
    return names;
}

static void read_indexed(Checkpoint *checkpoint, const char *index_name) {
    const char *path = join_path(checkpoint->path, index_name);
    Json *index = load_object(path), *weight_map = value_at(index, "weight_map");
    const List names = shard_names(path, weight_map);
    FOR_EACH (const char *, name, names) {
        const char *shard = join_path(checkpoint->path, *name);
        if (!exists(shard))
            fail("%s: missing, though the index lists it; download it", shard);
        add_shard(checkpoint, shard);
    }
    sort_tensors(checkpoint);

    FOR_EACH_MEMBER (place, weight_map) {
        if (!find_named(&checkpoint->tensors, place.key, ""))
            fail("%s: lists %s, which %s lacks; download the model again", path, place.key,
                 string_of(place.value));
    }
    checkpoint->index_name = index_name;
    checkpoint->index_metadata = retain_json(value_at(index, "metadata"));
    release_json(index);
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

Json *model_setting(const Checkpoint *checkpoint, const char *key) {
    Json *nested = value_at(value_at(checkpoint->config, "text_config"), key);
    return nested ? nested : value_at(checkpoint->config, key);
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
            name = string_of(model_setting(checkpoint, dtype_keys[key]));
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
