/* GGUF, for llama.cpp. A tensor's type says how it is quantized. */
#include "containers/gguf.h"
#include "layouts.h"

#define UNSCALED "nvfp4 without a tensor scale"

enum { QUANTIZATION_VERSION = 2 };

#define IN_BLOCKS .data_shape = AS_GGUF, .packing = MXCVT_PACK_GGUF
static const Scheme written[] = {
    {"mxfp4", .data = "", IN_BLOCKS},
    {"nvfp4", .data = ".weight", .tensor_scale = ".scale", .by_module = true, .boxes_scalars = true,
     IN_BLOCKS},
    {Q8_0, .data = "", .data_shape = AS_GGUF},
};
static const Scheme unscaled = {"nvfp4", UNSCALED, "", IN_BLOCKS};

static Schemes schemes(void) { return scheme_list(written, COUNT_OF(written)); }

static bool has_sibling(const Files *files, const char *name, const char *suffix) {
    char *module = module_of(name);
    const bool found = ends_with(name, ".weight") && find_named(files->tensors, module, suffix);
    release(module);
    return found;
}

/* A scale that the wide model has too. llama.cpp applies it to any type. */
static bool is_own_scale(const char *architecture, const char *name) {
    return equal(architecture, "bitnet") ||
           (equal(architecture, "gemma4") && ends_with(name, ".ffn_down_exps.weight"));
}

static bool probe(const Files *files, Markers *markers) {
    if (!files->is_gguf)
        return false;
    const char *architecture = markers->model->type;
    append(&markers->schemes, &unscaled);
    markers->is_complete = true;
    markers->weights = new_object();
    FOR_EACH (const Stored, tensor, files->tensors) {
        const char *format = tensor->dtype == gguf_dtype_for("mxfp4") ? "mxfp4" : NULL;
        if (tensor->dtype == gguf_dtype_for("nvfp4"))
            format = has_sibling(files, tensor->name, ".scale") &&
                             !is_own_scale(architecture, tensor->name)
                         ? "nvfp4"
                         : UNSCALED;
        if (format && tensor->shape.rank >= 2)
            put(markers->weights, tensor->name, OBJECT(MEMBER("format", new_string(format))));
    }
    return true;
}

/* Not in a block that predicts further tokens, which has a graph of its own. It scales an MLP's
 * biases too. */
static bool applies_scale(const Output *output, const Weight *weight) {
    const Family *names = &output->model->catalog->gguf;
    const char *module = weight->module, *leaf = leaf_of(module);
    return has_text(names->scaled_architectures, output->model->type) &&
           starts_with(module, "blk.") && has_text(names->scaled_projections, leaf) &&
           !has_sibling(output->source, weight->name, ".bias") &&
           !find_named(output->source->tensors, start_of(module, (size_t)(leaf - module)),
                       "nextn.eh_proj.weight");
}

/* A tensor scale that llama.cpp ignores ruins the model. */
const Scheme *gguf_variant(const Output *output, const Weight *weight, const Scheme *scheme) {
    const Scheme *was = weight->encoded->scheme;
    if (!has_format(scheme, "nvfp4"))
        return scheme;
    if (was && has_format(was, "nvfp4"))
        return was;
    return applies_scale(output, weight) && !has_sibling(output->source, weight->name, ".scale")
               ? scheme
               : &unscaled;
}

/* As with llama.cpp's own types, the file is named for its 4-bit weights, however few they are. */
static uint64_t file_type(const Output *output) {
    const FormatGroup *mxfp4 = find_group(output, "mxfp4"), *nvfp4 = find_group(output, "nvfp4");
    if (mxfp4 || nvfp4)
        return mxfp4 && (!nvfp4 || mxfp4->elements > nvfp4->elements) ? 38 : 39;
    if (output->groups)
        return 7;
    mxcvt_type type = MXCVT_BF16;
    FOR_EACH (const Entry, entry, output->entries) {
        if (is_coded(entry->source) && is_wide(entry->out.data->dtype->type))
            type = entry->out.data->dtype->type;
    }
    return type == MXCVT_F32 ? 0 : type == MXCVT_F16 ? 1 : 32;
}

static void mark_shard(const Output *output, Entries entries, Shard *shard) {
    (void)entries;
    if (shard->number > 0)
        return;
    put(shard->metadata, "general.file_type", new_count(file_type(output)));
    if (output->groups)
        put(shard->metadata, "general.quantization_version", new_count(QUANTIZATION_VERSION));
}

const Layout gguf_layout = {
    "gguf",
    schemes,
    probe,
    .is_gguf = true,
    .eight_bit_formats = {Q8_0},
    .lacks_activations = "is not for GGUF, which leaves activations to llama.cpp",
    .mark_shard = mark_shard,
};
