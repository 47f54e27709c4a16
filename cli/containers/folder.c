#include "folder.h"

#include <stdlib.h>

#include "hub.h"
#include "safetensors.h"
#include "splits.h"
#include "support/message.h"

static Json *load_object(Files *files, const char *name) {
    const File file = open_file(join_path(files->path, name));
    append(&files->opened, COPY_OF(&file));
    char *json = read_whole(&file, MAX_JSON_BYTES);
    Json *object = parse_edited_object(json, (size_t)file.status.size, file.path);
    release(json);
    return object;
}

Json *side_object(const Files *files, const char *name) {
    const bool is_there = files->is_folder && exists(join_path(files->path, name));
    return is_there ? load_object(&(Files){.path = files->path}, name) : NULL;
}

static void add_shard(Files *files, Shard *shard) {
    shard->number = arrlenu(files->shards);
    append(&files->shards, shard);
    add_key(&files->shard_names, shard->name);
    append(&files->opened, &shard->file);
    FOR_EACH (Stored, tensor, shard->tensors)
        append(&files->tensors, tensor);
    if (arrlenu(files->tensors) > MAX_TENSORS)
        fail("%s: more than the limit of %d tensors", files->path, MAX_TENSORS);
}

static void sort_tensors(Files *files) {
    const char *twice = sort_by_name(files->tensors);
    if (twice)
        fail("%s: two shards hold %s; download the model again", files->path, twice);
}

static Texts shard_names(const char *path, Json *weight_map) {
    if (length_of(weight_map) == 0)
        fail("%s: has no weight_map; download it again", path);
    if (length_of(weight_map) > MAX_TENSORS)
        fail("%s: more than the limit of %d tensors", path, MAX_TENSORS);
    Set seen = NULL;
    Texts names = NULL;
    FOR_EACH_MEMBER (place, weight_map) {
        const char *name = string_of(place.value);
        if (!name || strpbrk(name, path_separators) || drive_length(name) > 0 ||
            !has_extension(name, ".safetensors"))
            fail("%s: puts %s in %s, which is no safetensors file directly in its folder", path,
                 place.key, name ? name : "a non-string");
        if (add_key(&seen, name))
            append(&names, name);
    }
    sort_texts(names);
    return names;
}

void add_unlisted_shard(Files *files, const char *name) {
    Shard *shard = read_safetensors(join_path(files->path, name));
    shard->is_unlisted = true;
    add_shard(files, shard);
    sort_tensors(files);
}

bool is_shard(const Files *files, const char *name) { return in_set(files->shard_names, name); }

/* mlx-lm reads every model*.safetensors, so its releases often keep the original model's index.
 * Returns whether the folder is MLX's and has just one whole series of shards, which it adds. */
static bool read_mlx_series(Files *files) {
    if (!has_key(value_at(files->config, "quantization"), "bits"))
        return false;
    Texts names = list_folder(files->path);
    Texts series = NULL;
    FOR_EACH (const char, name, names) {
        if (matches_glob(name, "model*.safetensors"))
            append(&series, name);
    }
    FOR_EACH (const char, name, series) {
        if (!equal(name, text("model-%05zu-of-%05zu.safetensors", name_index + 1, arrlenu(series))))
            return false;
    }
    FOR_EACH (const char, name, series)
        add_shard(files, read_safetensors(join_path(files->path, name)));
    sort_tensors(files);
    files->index_name = arrlenu(series) > 0 ? DEFAULT_SHARD_NAME INDEX_SUFFIX : NULL;
    return arrlenu(series) > 0;
}

static void read_indexed(Files *files, const char *index_name) {
    const char *path = join_path(files->path, index_name);
    Json *index = load_object(files, index_name), *weight_map = value_at(index, "weight_map");
    FOR_EACH (const char, name, shard_names(path, weight_map)) {
        const char *shard = join_path(files->path, name);
        if (!exists(shard))
            fail("%s: missing, though the index lists it; download it", shard);
        add_shard(files, read_safetensors(shard));
    }
    sort_tensors(files);

    FOR_EACH_MEMBER (place, weight_map) {
        if (!find_named(files->tensors, place.key, ""))
            fail("%s: lists %s, which %s lacks; download the model again", path, place.key,
                 string_of(place.value));
    }
    files->index_name = index_name;
    files->index_metadata = retain_json(value_at(index, "metadata"));
    release_json(index);
}

static Texts names_ending(Texts names, const char *suffix) {
    Texts found = NULL;
    FOR_EACH (const char, name, names) {
        if (has_extension(name, suffix))
            append(&found, name);
    }
    return found;
}

/* With torch alone, so that it serves a model that transformers lacks. It names every shard of a
 * series, so that a missing one is an error. */
_Noreturn static void explain_pickles(const char *folder, const char *first) {
    const char *count = strstr(first, "00001-of-");
    Texts paths = NULL;
    append(&paths, for_a_shell(join_path(folder, DEFAULT_SHARD_NAME)));
    append(&paths, for_a_shell(join_path(folder, first)));
    for (size_t i = 2; count && i <= MIN(strtoul(count + strlen("00001-of-"), NULL, 10), 99999);
         i++)
        append(&paths,
               for_a_shell(join_path(folder, filled_in(first, "00001-of-", text("%05zu-of-", i)))));
    note("to convert it, pip install torch safetensors numpy, and run:");
    note("  python -c \"import sys, torch, safetensors.torch as st; st.save_file({k: "
         "v.contiguous().clone() for f in sys.argv[2:] for k, v in torch.load(f, 'cpu', "
         "weights_only=True).items()}, sys.argv[1], {'format': 'pt'})\" %s",
         join_texts(paths, " "));
    fail("%s: this is a pickle; convert it as above, and run this command again",
         join_path(folder, first));
}

_Noreturn static void explain_no_weights(const char *folder, Texts names) {
    FOR_EACH (const char, name, names) {
        const char *number = strstr(name, "-of-");
        if (matches_glob(in_lower_case(name), "*model*.bin") && !starts_with(name, "openvino"))
            explain_pickles(folder,
                            number && number - name >= 5
                                ? text("%.*s00001%s", (int)(number - name) - 5, name, number)
                                : name);
    }
    FOR_EACH (const char, name, names) {
        if (matches_any(in_lower_case(name), "*.bin *.pt *.pth *.ckpt"))
            fail("%s: this is a pickle; save the model as safetensors first",
                 join_path(folder, name));
        if (has_extension(name, ".gguf"))
            fail("%s: this is a GGUF file; name it, and not its folder", join_path(folder, name));
    }
    fail("%s: holds no safetensors file; name the folder that does", folder);
}

/* An index beside the usual file is a leftover, unless it lists that file with others. */
static bool is_one_of_several(const char *folder) {
    Json *index =
        side_object(&(Files){.path = folder, .is_folder = true}, DEFAULT_SHARD_NAME INDEX_SUFFIX);
    bool usual = false, other = false;
    FOR_EACH_MEMBER (place, value_at(index, "weight_map"))
        *(equal(string_of(place.value), DEFAULT_SHARD_NAME) ? &usual : &other) = true;
    release_json(index);
    return usual && other;
}

static void check_finished(const char *folder) {
    Texts names = list_folder(folder);
    if (exists(join_path(folder, STAGING_NAME "/" PUBLISHING_NAME)) ||
        (!names_ending(names, ".safetensors") && exists(join_path(folder, STAGING_NAME))))
        fail("%s: unfinished; run the command that began it again, with --resume", folder);
}

/* The name of the index or of the only shard, preferring what transformers would load. */
static const char *find_entry(const char *folder) {
    Texts names = list_folder(folder);
    Texts indexes = names_ending(names, ".safetensors" INDEX_SUFFIX),
          shards = names_ending(names, ".safetensors");
    if (has_text(shards, DEFAULT_SHARD_NAME) && !is_one_of_several(folder))
        return DEFAULT_SHARD_NAME;
    if (has_text(indexes, DEFAULT_SHARD_NAME INDEX_SUFFIX))
        return DEFAULT_SHARD_NAME INDEX_SUFFIX;
    if (arrlenu(indexes) == 1)
        return indexes[0];
    if (arrlenu(shards) == 0)
        explain_no_weights(folder, names);
    const char *numbering = strstr(shards[0], "-of-");
    if (arrlenu(shards) > 1 || (numbering && strtoul(numbering + strlen("-of-"), NULL, 10) > 1))
        fail("%s: there is no single index that says which files make the model; download the "
             "index, or name one file",
             folder);
    return shards[0];
}

/* For OWNER/NAME, where no folder has the owner's name. */
static void explain_hub_name(const char *path) {
    const char *id = hub_name(path), *name = id ? strchr(id, '/') : NULL;
    if (name && !exists(start_of(id, (size_t)(name - id))) &&
        !matches_any(id, "*.safetensors *.gguf"))
        fail("%s: no such file or folder; if it is on the Hub, first run: hf download %s "
             "--local-dir %s",
             path, id, name + 1);
}

Files open_files(const char *path) {
    if (!exists(path))
        explain_hub_name(path);
    Files *files = &(Files){.path = path, .is_folder = is_folder(path)};
    files->is_gguf = !files->is_folder && is_gguf_file(path);
    if (files->is_folder)
        check_finished(path);
    if (files->is_folder && exists(join_path(path, CONFIG_NAME)))
        files->config = load_object(files, CONFIG_NAME);
    if (read_mlx_series(files))
        return *files;
    const char *entry = files->is_folder ? find_entry(path) : NULL;
    if (entry && has_extension(entry, INDEX_SUFFIX)) {
        read_indexed(files, entry);
    } else if (files->is_gguf) {
        FOR_EACH (Shard, shard, read_splits(path))
            add_shard(files, shard);
        sort_tensors(files);
    } else {
        add_shard(files, read_safetensors(entry ? join_path(path, entry) : path));
        sort_tensors(files);
    }
    return *files;
}

uint64_t files_size(const Files *files) {
    uint64_t size = 0;
    FOR_EACH (const Shard, shard, files->shards)
        size += shard_size(shard);
    return size;
}

char *make_index(const Files *source, Tensors tensors) {
    Json *metadata = new_object(), *weight_map = new_object();
    uint64_t total = 0;
    FOR_EACH (const Stored, tensor, tensors) {
        if (tensor->shard->is_unlisted)
            continue;
        put(weight_map, tensor->name, new_string(tensor->shard->name));
        total += tensor->size;
    }
    FOR_EACH_MEMBER (each, source->index_metadata)
        put(metadata, each.key, retain_json(each.value));
    put(metadata, "total_size", new_count(total));
    Json *index = OBJECT(MEMBER("metadata", metadata), MEMBER("weight_map", weight_map));
    char *json = pretty_json(index);
    release_json(index);
    check_json_limits(json, strlen(json), "the output's index");
    return json;
}
