/* GGUF, for llama.cpp. A tensor's type says how it is quantized. */
#include "containers/gguf.h"
#include "layout.h"
#include "models/names.h"

#define UNSCALED "nvfp4 without a tensor scale"

enum { QUANTIZATION_VERSION = 2 };

#define IN_BLOCKS .data_shape = AS_GGUF, .packing = MXCVT_PACK_GGUF
static const Scheme mxfp4 = {"mxfp4", .data = "", IN_BLOCKS},
                    nvfp4 = {"nvfp4",           .data = ".weight",     .tensor_scale = ".scale",
                             .by_module = true, .boxes_scalars = true, IN_BLOCKS},
                    unscaled = {"nvfp4", UNSCALED, "", IN_BLOCKS};

static List schemes(void) {
    List list = {0};
    append(&list, &mxfp4);
    append(&list, &nvfp4);
    return list;
}

static bool has_sibling(const Files *files, const char *name, const char *suffix) {
    char *module = module_of(name);
    const bool found = ends_with(name, ".weight") && find_named(&files->tensors, module, suffix);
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
    const char *architecture = describe_model(files).type;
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

static bool is_default_for(const Model *model) {
    (void)model;
    return true;
}

static const char *name_reason(const char *module, bool included) {
    if (has_fragment(in_llama_cpp.wide, module))
        return "llama.cpp needs it wide";
    if (included)
        return NULL;
    if (has_fragment("token_embd", module) || equal(module, "output"))
        return equal(module, "output") ? "an output head" : "an embedding";
    if (has_fragment(in_llama_cpp.towers, module))
        return "a vision or audio tower";
    if (!first_number(module))
        return "outside the repeated blocks";
    return has_word(in_llama_cpp.projections, leaf_of(module)) ? NULL
                                                               : "not known to be a projection";
}

static const char *keeps_wide(const Output *output, const Weight *weight, const Scheme *scheme,
                              bool included) {
    if (has_format(scheme, "nvfp4") && equal(weight->name, "token_embd.weight") &&
        !find_named(&output->source->tensors, "output.weight", ""))
        return "an embedding that is tied to the output, which llama.cpp refuses in nvfp4";
    const bool may_stack = weight->shape.rank == 3 && (included || strstr(weight->name, "_exps."));
    const char *reason = unquantizable(weight, scheme, may_stack);
    if (reason || !ends_with(weight->name, ".weight"))
        return reason ? reason : "not a Linear's weight";
    char *module = module_of(weight->name);
    reason = name_reason(module, included);
    release(module);
    return reason ? reason : ragged_reason(weight, gguf_dtype_for(scheme->format)->block);
}

/* Not in a block that predicts further tokens, which has a graph of its own. It scales an MLP's
 * biases too. */
static bool applies_scale(const Output *output, const char *name) {
    const Files *files = output->source;
    const char *architecture = output->model->type;
    char *module = module_of(name), *block = start_of(module, (size_t)(leaf_of(module) - module));
    const bool applies = architecture && has_word(scaling_architectures, architecture) &&
                         starts_with(module, "blk.") && has_word(scaled_leaves, leaf_of(module)) &&
                         !has_sibling(files, name, ".bias") &&
                         !find_named(&files->tensors, block, "nextn.eh_proj.weight");
    release(module);
    release(block);
    return applies;
}

/* A tensor scale that llama.cpp ignores ruins the model. */
static const Scheme *variant(const Output *output, const Weight *weight, const Scheme *scheme) {
    const Scheme *was = weight->encoded->scheme;
    if (scheme != &nvfp4)
        return scheme;
    if (was && has_format(was, "nvfp4"))
        return was;
    return applies_scale(output, weight->name) &&
                   !has_sibling(output->source, weight->name, ".scale")
               ? &nvfp4
               : &unscaled;
}

static uint64_t file_type(const Output *output) {
    const Scheme *scheme = commonest_scheme(output);
    if (scheme)
        return has_format(scheme, "mxfp4") ? 38 : 39;
    mxcvt_type type = MXCVT_BF16;
    FOR_EACH (const Entry, entry, output->entries) {
        if (entry->source->encoded->scheme && entry->out.data)
            type = entry->out.data->dtype->type;
    }
    return type == MXCVT_F32 ? 0 : type == MXCVT_F16 ? 1 : 32;
}

static void mark_shard(const Output *output, const List *entries, Shard *shard) {
    (void)entries;
    if (shard->number > 0)
        return;
    put(shard->metadata, "general.file_type", new_count(file_type(output)));
    if (commonest_scheme(output))
        put(shard->metadata, "general.quantization_version", new_count(QUANTIZATION_VERSION));
}

static List loaders(const Output *output) {
    (void)output;
    return one_loader((Loader){"llama.cpp", "llama-server -m ", .after = ""}, NULL);
}

const Layout gguf_layout = {
    "gguf",
    schemes,
    probe,
    .is_gguf = true,
    .is_default_for = is_default_for,
    .lacks_activations = "is not for GGUF, which leaves activations to llama.cpp",
    .keeps_wide = keeps_wide,
    .variant = variant,
    .mark_shard = mark_shard,
    .loaders = loaders,
};
