#include "kernels.h"

#include "models/fused.h"

enum { MAX_GPUS = 8, MARLIN_TILE = 64 };

static size_t first_setting(const Model *model, const char *keys) {
    Texts list = split_text(keys, " ");
    size_t count = 0;
    FOR_EACH (const char, key, list)
        count = count ? count : model_count(model, key);
    release_list(list);
    return count;
}

bool has_whole_tiles(const Model *model, const Weight *weight, const Scheme *scheme) {
    const Family *family = &model->family;
    const char *module = weight->module, *leaf = leaf_of(module);
    const size_t chunks = MAX(model_count(model, "num_key_value_heads"), 1),
                 chunk = weight->rows / chunks;
    if (weight->cols % TILE != 0)
        return false;
    /* vLLM tells whether tiles start again in each chunk by counting the scales. */
    if (matches(family->chunked_by_head, module))
        return chunk % TILE == 0 ||
               chunks * divide_up(chunk, TILE) != divide_up(weight->rows, TILE);
    /* Mamba 2's holds B and C, each with a row for every state of every group, and then a row for
     * each head. In the fp8 layout, SGLang wants those whole too. */
    if (ends_with(module, ".mamba.in_proj") || ends_with(module, ".mixer.in_proj")) {
        const size_t states = first_setting(model, "mamba_d_state ssm_state_size state_size") *
                              first_setting(model, "mamba_n_groups mamba_ngroups n_groups");
        return states % TILE == 0 && (weight->rows % TILE == 0 || !has_inverse_scales(scheme));
    }
    if (has_text(family->gate_up_projections, leaf))
        return weight->rows / 2 % TILE == 0;
    if (has_text(family->qkv_projections, leaf)) {
        const size_t heads = first_setting(model, "num_attention_heads n_head") *
                             first_setting(model, "head_dim kv_channels"),
                     queries = heads > 0 && heads < weight->rows ? heads : weight->cols;
        return queries % TILE == 0 && (weight->rows - MIN(queries, weight->rows)) / 2 % TILE == 0;
    }
    return weight->rows % TILE == 0 || !is_fused_before_another(family, leaf);
}

typedef struct Size {
    size_t rows, cols;
} Size;

/* What one GPU holds of a weight. A projection of outputs is divided by columns, and the others by
 * rows. Keys and values are divided no further than into their heads. */
static Size share_of(const Model *model, const Weight *weight, size_t gpus) {
    const Family *family = &model->family;
    const char *leaf = leaf_of(weight->module);
    const size_t kv_heads = model_count(model, "num_key_value_heads");
    Size size = {weight->rows, weight->cols};
    if (has_text(family->output_projections, leaf) || has_text(family->down_projections, leaf))
        size.cols /= gpus;
    else if (has_word("k_proj v_proj wk wv", leaf) && kv_heads > 0)
        size.rows /= MIN(gpus, kv_heads);
    else if (has_text(family->gate_up_projections, leaf) && gpus > 1)
        size.rows /= 2 * gpus;
    else if (!has_text(family->replicated_projections, leaf) &&
             !strstr(weight->module, ".indexer.") &&
             !matches(family->chunked_by_head, weight->module))
        size.rows /= gpus;
    return size;
}

/* SGLang runs these on Marlin as they are, whereas vLLM pads them first. */
static bool suits_sglang(const Family *family, const Entry *entry, Size size) {
    const char *module = entry->source->module;
    if (expert_number(module) && has_format(entry->out.scheme, "nvfp4")) {
        const bool is_down = has_text(family->down_projections, leaf_of(module));
        const size_t hidden = is_down ? size.rows : size.cols,
                     inner = is_down ? size.cols : size.rows;
        return hidden % TILE == 0 && inner % MARLIN_TILE == 0;
    }
    if (entry->group->quantizes_activations || is_packed(entry->out.scheme))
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

/* The first entry of the group, or for NULL of any, that the engine cannot run on so many GPUs. */
static const Entry *find_misfit(Bits engine, const Output *output, const FormatGroup *group,
                                size_t gpus) {
    FOR_EACH (const Entry, entry, output->entries) {
        if (!entry->group || (group && entry->group != group))
            continue;
        const Size size = share_of(output->model, entry->source, gpus);
        if (!keeps_blocks(entry->out.scheme, entry->source, size) ||
            (engine == SGLANG && !suits_sglang(&output->model->family, entry, size)))
            return entry;
    }
    return NULL;
}

const char *without_kernel(Bits engine, const Output *output, const FormatGroup *group) {
    const Entry *misfit = find_misfit(engine, output, group, 1);
    return misfit ? text("%s of %s", shape_text(&misfit->source->shape), misfit->name) : NULL;
}

/* Without a count of heads, sizes are taken to be powers of two. */
static bool divides_heads(const Model *model, size_t gpus) {
    const size_t heads = model_count(model, "num_attention_heads"),
                 kv_heads = model_count(model, "num_key_value_heads");
    return (heads ? heads : MAX_GPUS) % gpus == 0 && (kv_heads % gpus == 0 || gpus % kv_heads == 0);
}

const char *parallel_sizes(Bits engine, const Output *output) {
    Texts sizes = NULL;
    bool lacks_any = false;
    for (size_t gpus = 1; gpus <= MAX_GPUS; gpus++) {
        if (!divides_heads(output->model, gpus))
            continue;
        if (find_misfit(engine, output, NULL, gpus))
            lacks_any = true;
        else
            append(&sizes, text("%zu", gpus));
    }
    return lacks_any && sizes ? as_alternatives(sizes) : NULL;
}
