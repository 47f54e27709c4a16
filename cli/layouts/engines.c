#include "engines.h"

#include "models/kin.h"
#include "models/names.h"

void mark_stacks(const Output *output, const List *entries, Shard *shard) {
    (void)entries;
    if (shard->number == 0)
        record_stacks(output->model, &output->stacks, shard);
}

bool is_expert(const Entry *entry) {
    char *module = module_of(entry->name);
    const bool numbered = expert_number(module);
    release(module);
    return numbered;
}

/* ---- Schemes ---- */

bool needs_activations(Engines engine, const Scheme *scheme, bool for_experts) {
    if (has_format(scheme, "mxfp8"))
        return engine == SGLANG;
    return engine != TRANSFORMERS && !is_packed(scheme) &&
           (for_experts || has_format(scheme, "fp8_block"));
}

static bool is_dynamic(const Output *output, const Scheme *scheme, bool for_experts) {
    if (scheme->needs_activations)
        return true;
    if (output->activations == ACTIVATIONS_AUTO)
        return has_text(&output->dynamic_formats, scheme->format) ||
               needs_activations(VLLM, scheme, for_experts) ||
               needs_activations(SGLANG, scheme, for_experts);
    return asks_for_activations(output->activations);
}

bool has_input_scales(const Output *output, const Scheme *scheme) {
    FOR_EACH (const Entry, entry, output->entries) {
        if (entry->out.scheme == scheme)
            return entry->input_scale != 0;
    }
    return false;
}

bool has_experts(const Output *output, const Scheme *scheme) {
    FOR_EACH (const Entry, entry, output->entries) {
        if (entry->out.scheme == scheme && is_expert(entry))
            return true;
    }
    return false;
}

bool quantizes_activations(const Output *output, const Scheme *scheme) {
    return is_dynamic(output, scheme, has_experts(output, scheme)) ||
           has_input_scales(output, scheme);
}

static bool loads_split(Engines engine, const Output *output, const Scheme *scheme) {
    const Family *family = &output->model->family;
    return family->splits & engine &&
           !output->layout->obstacle(engine, family, scheme, true).reason &&
           (is_dynamic(output, scheme, true) || !needs_activations(engine, scheme, true));
}

bool engines_split(const Output *output, const Scheme *scheme) {
    return loads_split(VLLM, output, scheme) || loads_split(SGLANG, output, scheme) ||
           loads_split(TRANSFORMERS, output, scheme);
}

/* Once SGLang has met a stack, it takes all later experts for stacks. */
bool splits_all_alike(const Output *output, const Scheme *scheme) {
    return output->model->family.traits & EXPERTS_AS_LINEARS ||
           (output->layout->obstacle && loads_split(SGLANG, output, scheme));
}

/* ---- Weights ---- */

const char *engines_refusal(const Output *output) {
    if (output->model->family.traits & CONV1D)
        return text("this model has Conv1D layers, which do not load in the %s layout; use "
                    "--layout mxcvt",
                    output->layout->name);
    return output->model->is_mlx_own && !output->layout->restack
               ? "MLX saved it, and changes this model's tensors as it does; use the original model"
               : NULL;
}

static bool loads_experts(const Output *output, const Scheme *scheme) {
    const Family *family = &output->model->family;
    bool any = false;
    for (Engines engine = VLLM; engine <= TRANSFORMERS; engine *= 2)
        any |= engines_of(output->model) & engine &&
               !output->layout->obstacle(engine, family, scheme, true).reason;
    return any;
}

/* As fp8_block has in the fp8 layout, for which some loaders have code of their own. */
static bool has_inverse_scales(const Scheme *scheme) { return equal(scheme->scales, "_scale_inv"); }

/* What --include cannot overrule. */
static const char *firm_reason(const Output *output, const char *module, const Scheme *scheme) {
    const Model *model = output->model;
    const Role *role = find_role(module);
    if (role && role->kind == NO_LINEAR)
        return role->reason;
    if (role && role->kind == HEAD && model->ties_head)
        return "a tied output head";
    if (has_fragment(model->family.wide, module))
        return "an engine builds it wide";
    if (has_fragment(model->family.chunked, module) && !has_inverse_scales(scheme))
        return "engines sort its rows only if it is unquantized, or fp8_block in the fp8 layout";
    if (expert_number(module) && !loads_experts(output, scheme))
        return "experts that no engine loads in this format";
    if (has_lone_scale(scheme) && has_fragment(model->family.appended, module))
        return "an engine cannot join its tensor scale to a sibling's";
    if ((has_lone_scale(scheme) || has_format(scheme, "fp8_block")) &&
        has_fragment(model->family.by_rows, module))
        return "an engine reorders its rows, which this format's scales span";
    return is_packed(scheme) && has_fragment(model->family.unpacked, module)
               ? "an engine reads it unpacked"
               : NULL;
}

const char *default_reason(const Model *model, const char *module) {
    const Role *role = find_role(module);
    if (role)
        return role->reason;
    if (has_fragment(model->family.towers, module))
        return "a vision or audio tower";
    if (has_fragment(model->family.cut, module))
        return "transformers cuts it up while loading";
    if (!model->has_blocks)
        return NULL;
    if (!first_number(module))
        return "outside the repeated blocks";
    return has_word(model->family.projections, leaf_of(module)) ? NULL
                                                                : "not known to be a projection";
}

static size_t first_setting(const Model *model, const char *keys) {
    List list = split_text(keys, " ");
    size_t count = 0;
    FOR_EACH (const char, key, list)
        count = count ? count : count_of(model_setting(model->config, key));
    release_list(&list);
    return count;
}

/* Whether each of the matrices that an engine sees in the weight starts on a tile. */
static bool parts_start_on_tiles(const Model *model, const Weight *weight, const char *module,
                                 const Scheme *scheme) {
    const size_t kv_heads = first_setting(model, "num_key_value_heads"), chunks = MAX(kv_heads, 1),
                 chunk = weight->rows / chunks;
    /* vLLM tells whether tiles start again in each chunk by counting the scales. */
    if (has_fragment(model->family.chunked, module))
        return chunk % TILE == 0 ||
               chunks * divide_up(chunk, TILE) != divide_up(weight->rows, TILE);
    /* Mamba 2's holds B and C, each with a row for every state of every group, and then a row for
     * each head. In the fp8 layout, SGLang wants those whole too. */
    if (has_fragment(".mamba.in_proj$ .mixer.in_proj$", module)) {
        const size_t states = first_setting(model, "mamba_d_state ssm_state_size state_size") *
                              first_setting(model, "mamba_n_groups mamba_ngroups n_groups");
        return states % TILE == 0 && (weight->rows % TILE == 0 || !has_inverse_scales(scheme));
    }
    const char *leaf = leaf_of(module);
    if (has_word(fused_gate_and_up, leaf))
        return weight->rows / 2 % TILE == 0;
    if (has_word(fused_qkv, leaf)) {
        const size_t heads = first_setting(model, "num_attention_heads n_head") *
                             first_setting(model, "head_dim kv_channels"),
                     queries = heads > 0 && heads < weight->rows ? heads : weight->cols;
        return queries % TILE == 0 && (weight->rows - MIN(queries, weight->rows)) / 2 % TILE == 0;
    }
    return weight->rows % TILE == 0 || !is_joined_before_another(&model->family, leaf);
}

static const char *shape_reason(const Output *output, const Weight *weight, const char *module,
                                const Scheme *scheme) {
    const mxcvt_format format = scheme_format(scheme);
    if (format.block_rows == 1 && format.block_cols != MXCVT_WHOLE_AXIS)
        return ragged_reason(weight, format.block_cols);
    if (!has_format(scheme, "fp8_block") || !is_dynamic(output, scheme, false))
        return NULL;
    /* Activations come in whole groups, and joined matrices would share a tile. */
    const bool fits =
        weight->cols % TILE == 0 && parts_start_on_tiles(output->model, weight, module, scheme);
    return fits ? NULL : "engines need whole tiles of 128 x 128";
}

static const char *stack_reason(const Output *output, const Scheme *scheme) {
    if (output->model->family.traits & OWN_MXFP4)
        return "experts that engines load only in mxfp4, in the gpt-oss layout";
    if (output->model->family.splits && !engines_split(output, scheme))
        return output->activations == ACTIVATIONS_NONE
                   ? "experts that no engine loads in this format without activations"
                   : "experts that no engine loads in this format";
    return "experts that no engine is known to load quantized";
}

const char *engines_keep_wide(const Output *output, const Weight *weight, const Scheme *scheme,
                              bool included) {
    if (weight->shape.rank == 3 &&
        (strstr(weight->name, "experts") || strstr(weight->name, "moe.")))
        return stack_reason(output, scheme);
    const char *reason = unquantizable(weight, scheme, false);
    if (reason || !ends_with(weight->name, ".weight"))
        return reason ? reason : "not a Linear's weight";
    char *module = module_of(weight->name);
    reason = firm_reason(output, module, scheme);
    if (!reason && !included)
        reason = default_reason(output->model, module);
    const bool has_it =
        weight->encoded->scheme && has_format(weight->encoded->scheme, scheme->format);
    if (!reason && !included && !has_it && weight->rows < TILE &&
        has_fragment(output->model->family.small, module))
        reason = "too few rows for the Marlin kernel";
    if (!reason)
        reason = shape_reason(output, weight, module, scheme);
    release(module);
    return reason;
}
