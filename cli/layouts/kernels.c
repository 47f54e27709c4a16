#include "kernels.h"

#include "engines.h"
#include "models/names.h"

enum { MAX_GPUS = 8, MARLIN_TILE = 64 };

typedef struct Size {
    size_t rows, cols;
} Size;

/* What one GPU holds of a weight. A projection of outputs is divided by columns, and the others by
 * rows. Keys and values are divided no further than into their heads. */
static Size share_of(const Model *model, const Weight *weight, const char *module, size_t gpus) {
    const char *leaf = leaf_of(module);
    const size_t kv_heads = count_of(model_setting(model->config, "num_key_value_heads"));
    Size size = {weight->rows, weight->cols};
    if (has_word(model->family.outputs, leaf) || has_word(down_projections, leaf))
        size.cols /= gpus;
    else if (has_word("k_proj v_proj wk wv", leaf) && kv_heads > 0)
        size.rows /= MIN(gpus, kv_heads);
    else if (has_word(fused_gate_and_up, leaf) && gpus > 1)
        size.rows /= 2 * gpus;
    else if (!has_word(replicated_projections, leaf) && !strstr(module, ".indexer.") &&
             !has_fragment(model->family.chunked, module))
        size.rows /= gpus;
    return size;
}

/* SGLang runs these on Marlin as they are, whereas vLLM pads them first. */
static bool suits_sglang(const Scheme *scheme, bool is_weight_only, const char *module, Size size) {
    if (expert_number(module) && has_format(scheme, "nvfp4")) {
        const bool is_down = has_word(down_projections, leaf_of(module));
        const size_t hidden = is_down ? size.rows : size.cols,
                     inner = is_down ? size.cols : size.rows;
        return hidden % TILE == 0 && inner % MARLIN_TILE == 0;
    }
    if (!is_weight_only || is_packed(scheme))
        return true;
    /* Its tiles are 64 x 128 and 128 x 64. */
    return size.rows % MARLIN_TILE == 0 && size.cols % MARLIN_TILE == 0 &&
           (size.rows % TILE == 0 || size.cols % TILE == 0);
}

/* A block of scales may not be divided between GPUs. */
static bool keeps_blocks(const Scheme *scheme, const Weight *weight, Size size) {
    const mxcvt_format format = scheme_format(scheme);
    return format.block_cols == MXCVT_WHOLE_AXIS ||
           ((size.cols == weight->cols || size.cols % format.block_cols == 0) &&
            (size.rows == weight->rows || size.rows % format.block_rows == 0));
}

/* The first entry that the engine cannot run on so many GPUs, or NULL. */
static const Entry *find_misfit(Engines engine, const Output *output, size_t gpus) {
    const List used = schemes_used(output);
    const Entry *misfit = NULL;
    FOR_EACH (const Scheme, scheme, used) {
        const bool is_weight_only = !quantizes_activations(output, scheme);
        FOR_EACH (const Entry, entry, output->entries) {
            if (misfit || entry->out.scheme != scheme)
                continue;
            char *module = module_of(entry->name);
            const Size size = share_of(output->model, entry->source, module, gpus);
            if (!keeps_blocks(scheme, entry->source, size) ||
                (engine == SGLANG && !suits_sglang(scheme, is_weight_only, module, size)))
                misfit = entry;
            release(module);
        }
    }
    return misfit;
}

const char *kernel_obstacle(Engines engine, const Output *output) {
    const Entry *misfit = find_misfit(engine, output, 1);
    if (!misfit)
        return NULL;
    return text("its kernel does not take the shape %s of %s; %s",
                shape_text(&misfit->source->shape), misfit->name,
                is_packed(misfit->out.scheme) ? "use FP8 for these experts"
                                              : "add --activations dynamic");
}

/* Without a count of heads, sizes are taken to be powers of two. */
static bool divides_heads(const Model *model, size_t gpus) {
    const size_t heads = count_of(model_setting(model->config, "num_attention_heads")),
                 kv_heads = count_of(model_setting(model->config, "num_key_value_heads"));
    return (heads ? heads : MAX_GPUS) % gpus == 0 && (kv_heads % gpus == 0 || gpus % kv_heads == 0);
}

const char *tensor_parallel_remark(Engines engine, const Output *output) {
    List sizes = {0};
    bool lacks_any = false;
    for (size_t gpus = 1; gpus <= MAX_GPUS; gpus++) {
        if (!divides_heads(output->model, gpus))
            continue;
        if (find_misfit(engine, output, gpus))
            lacks_any = true;
        else
            append(&sizes, text("%zu", gpus));
    }
    if (!lacks_any || sizes.count == 0)
        return NULL;
    const char *last = sizes.items[--sizes.count];
    return text("--tensor-parallel-size must be %s%s%s", join_texts(&sizes, ", "),
                sizes.count ? " or " : "", last);
}
