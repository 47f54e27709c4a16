#include "side_files.h"

#include "containers/safetensors.h"
#include "layouts/layouts.h"

/* A file is left out only if it is known to be another copy of the weights, which would be stale.
 * Any other may be a part of the model, such as a table of speakers or a second head. */
static const char other_formats[] =
    "*.gguf *.h5 *.msgpack *.onnx *.onnx_data *.ot *.tflite *.mlmodel *.nemo *.ckpt "
    "openvino_model*.bin openvino_model*.xml *" STAGING_NAME;
/* These do so with the extension of a file of tensors, or of an index of those. */
static const char stems[] = "consolidated* optimizer*";
static const char extensions[] =
    "*.safetensors *.bin *.pt *.pth *.safetensors.index.json *.bin.index.json *.h5.index.json "
    "*.msgpack.index.json";
/* These name the weights only at the top. A subfolder may hold a model of its own. */
static const char usual_stems[] = "*pytorch_model* model.* *-of-* *.index.json";
static const char usual_files[] = "model*.bin model*.pt model*.pth recipe.yaml";
static const char usual_folders[] = "original metal checkpoint-*";

static bool is_named_as_copy(const char *path, bool is_at_top) {
    const char *name = in_lower_case(last_name_of(path));
    const bool holds_tensors = matches_any(name, extensions);
    if (matches_any(name, other_formats) || (holds_tensors && matches_any(name, stems)))
        return true;
    return is_at_top && ((holds_tensors && matches_any(name, usual_stems)) ||
                         matches_any(name, is_folder(path) ? usual_folders : usual_files));
}

bool is_checkpoint_file(const char *name) {
    return matches_any(in_lower_case(name),
                       "*.safetensors *.safetensors" INDEX_SUFFIX " " CONFIG_NAME) ||
           is_layout_file(name);
}

static bool is_real_folder(const char *path) { return own_status_of(path).kind == FOLDER; }

static bool holds_copy(const Files *files, const char *path) {
    if (is_named_as_copy(path, false))
        return true;
    if (!is_real_folder(path))
        return has_extension(path, ".safetensors") && !is_folder(path) &&
               names_a_tensor_of(path, files->tensors);
    FOR_EACH (const char, name, list_folder(path)) {
        if (holds_copy(files, join_path(path, name)))
            return true;
    }
    return false;
}

static void add_path(SideFiles *side, const char *root, const char *entry) {
    const char *path = join_path(root, entry);
    if (!is_folder(path)) {
        append(&side->files, entry);
    } else if (!is_real_folder(path)) { /* a link, which could lead anywhere or in a circle */
        append(&side->left_out, entry);
    } else {
        Texts names = list_folder(path);
        append(&side->folders, entry);
        FOR_EACH (const char, name, names)
            add_path(side, root, join_path(entry, name));
    }
}

SideFiles find_side_files(const Files *files) {
    SideFiles side = {0};
    FOR_EACH (const char, name, list_folder(files->path)) {
        const bool rewritten = equal(name, CONFIG_NAME) || is_layout_file(name) ||
                               equal(name, files->index_name) || is_shard(files, name);
        if (rewritten)
            continue;
        const char *path = join_path(files->path, name);
        if (is_named_as_copy(path, true) || holds_copy(files, path))
            append(&side.left_out, name);
        else
            add_path(&side, files->path, name);
    }
    return side;
}
