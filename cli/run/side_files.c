#include "side_files.h"

#include "containers/safetensors.h"
#include "layouts/layouts.h"

/* A file is left out only if it is known to be another copy of the weights, which would be stale.
 * Any other may be a part of the model, such as a table of speakers or a second head. */
static const char *const other_formats[] = {"*.gguf",
                                            "*.h5",
                                            "*.msgpack",
                                            "*.onnx",
                                            "*.onnx_data",
                                            "*.ot",
                                            "*.tflite",
                                            "*.mlmodel",
                                            "*.nemo",
                                            "*.ckpt",
                                            "openvino_model*",
                                            "consolidated*",
                                            "optimizer*",
                                            ("*" STAGING_NAME),
                                            NULL};
/* These name the weights only at the top. A subfolder may hold a model of its own. */
static const char *const usual_names[] = {
    "*pytorch_model*", "model*.bin",         "model*.pt",
    "model*.pth",      "model.*safetensors", "*-of-*.safetensors",
    "*.index.json",    "recipe.yaml",        "original",
    "metal",           "checkpoint-*",       NULL};

bool is_checkpoint_file(const char *name) {
    static const char *const globs[] = {"*.safetensors", ("*.safetensors" INDEX_SUFFIX),
                                        CONFIG_NAME, NULL};
    return matches_any(name, globs) || is_layout_file(name);
}

static bool is_real_folder(const char *path) { return own_status_of(path).kind == FOLDER; }

static bool holds_copy(const Files *files, const char *path) {
    if (matches_any(last_name_of(path), other_formats))
        return true;
    if (!is_real_folder(path))
        return ends_with(path, ".safetensors") && !is_folder(path) &&
               names_a_tensor_of(path, &files->tensors);
    const List names = list_folder(path);
    FOR_EACH (const char, name, names) {
        if (holds_copy(files, join_path(path, name)))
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
        const bool rewritten = equal(name, CONFIG_NAME) || is_layout_file(name) ||
                               equal(name, files->index_name) ||
                               find_named(&files->shards, name, "");
        if (rewritten)
            continue;
        if (matches_any(name, usual_names) || holds_copy(files, join_path(files->path, name)))
            append(&side.left_out, name);
        else
            add_entry(&side, files->path, name);
    }
    return side;
}
