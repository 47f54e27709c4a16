#include "side_files.h"

#include "layouts/layouts.h"

static const char *const weight_files[] = {"*.safetensors",
                                           "*.index.json",
                                           "*.bin",
                                           "*.pt",
                                           "*.pth",
                                           "*.ckpt",
                                           "*.gguf",
                                           "*.h5",
                                           "*.msgpack",
                                           "*.onnx",
                                           "*.onnx_data",
                                           "*.ot",
                                           "*.tflite",
                                           "*.mlmodel",
                                           "*.nemo",
                                           "recipe.yaml",
                                           ("*" STAGING_NAME),
                                           NULL};

/* sentence-transformers keeps further layers and their weights in folders like 2_Dense. */
static const char *const layer_folders[] = {"[0-9]_*", NULL};

bool is_checkpoint_file(const char *name) {
    static const char *const globs[] = {"*.safetensors", ("*.safetensors" INDEX_SUFFIX),
                                        CONFIG_NAME, NULL};
    return matches_any(name, globs) || is_layout_file(name);
}

static bool is_real_folder(const char *path) {
    struct stat status;
    return lstat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static bool holds_weights(const char *folder) {
    const List names = list_folder(folder);
    FOR_EACH (const char, name, names) {
        const char *path = join_path(folder, name);
        if (matches_any(name, weight_files) || (is_real_folder(path) && holds_weights(path)))
            return true;
    }
    return false;
}

static void add_entry(SideFiles *side, const char *root, const char *entry) {
    const char *path = join_path(root, entry);
    if (!is_folder(path)) {
        append(&side->files, entry);
    } else if (!is_real_folder(path)) { /* a link, which could lead anywhere or in a circle */
        append(&side->left_out, entry);
    } else {
        const List names = list_folder(path);
        append(&side->folders, entry);
        FOR_EACH (const char, name, names)
            add_entry(side, root, join_path(entry, name));
    }
}

SideFiles find_side_files(const Files *files) {
    SideFiles side = {0};
    const List names = list_folder(files->path);
    FOR_EACH (const char, name, names) {
        const char *path = join_path(files->path, name);
        const bool rewritten = equal(name, CONFIG_NAME) || is_layout_file(name) ||
                               equal(name, files->index_name) ||
                               find_named(&files->shards, name, "");
        if (rewritten)
            continue;
        if (matches_any(name, weight_files) ||
            (is_real_folder(path) && !matches_any(name, layer_folders) && holds_weights(path)))
            append(&side.left_out, name);
        else
            add_entry(&side, files->path, name);
    }
    return side;
}
