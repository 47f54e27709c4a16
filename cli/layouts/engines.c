#include "engines.h"

#include "models/experts.h"
#include "models/kin.h"
#include "models/names.h"

enum { TILE = 128 };

List schemes_used(const Output *output) {
    List used = {0};
    FOR_EACH (const Entry, entry, output->entries) {
        if (entry->out.scheme && !find_scheme(&used, entry->out.scheme->format))
            append(&used, entry->out.scheme);
    }
    return used;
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
    return engine != TRANSFORMERS && !is_four_bit(scheme) &&
           (for_experts || has_format(scheme, "fp8_block"));
}

static bool is_dynamic(const Output *output, const Scheme *scheme, bool has_experts) {
    if (output->activations == ACTIVATIONS_AUTO)
        return needs_activations(VLLM, scheme, has_experts) ||
               needs_activations(SGLANG, scheme, has_experts);
    return output->activations == ACTIVATIONS_DYNAMIC && !has_format(scheme, "nvfp4");
}

bool quantizes_activations(const Output *output, const Scheme *scheme) {
    bool has_experts = false;
    FOR_EACH (const Entry, entry, output->entries)
        has_experts = has_experts || (entry->out.scheme == scheme && is_expert(entry));
    return is_dynamic(output, scheme, has_experts);
}

const char *experts_obstacle(Engines engine, const Family *family, const Scheme *scheme) {
    if (engine == SGLANG && has_format(scheme, "mxfp8"))
        return "it has no mxfp8 experts";
    if (engine != TRANSFORMERS || family->traits & EXPERTS_AS_LINEARS)
        return NULL;
    if (has_format(scheme, "nvfp4"))
        return "it drops the tensor scales of nvfp4 experts, and gives wrong results";
    return has_format(scheme, "mxfp8") || has_format(scheme, "fp8_block")
               ? text("it cannot decode %s experts", scheme->format)
               : NULL;
}

bool engines_split(const Output *output, const Scheme *scheme) {
    const Family *family = &output->model->family;
    for (Engines engine = VLLM; engine <= TRANSFORMERS; engine *= 2) {
        if (family->splits & engine && !experts_obstacle(engine, family, scheme) &&
            (is_dynamic(output, scheme, true) || !needs_activations(engine, scheme, true)))
            return true;
    }
    return false;
}

/* ---- Weights ---- */

const char *engines_refusal(const Output *output) {
    if (output->model->family.traits & CONV1D)
        return "this model has Conv1D layers, which compressed-tensors cannot load; use --layout "
               "mxcvt";
    return NULL;
}

static bool loads_experts(const Model *model, const Scheme *scheme) {
    bool any = !model->is_known;
    for (Engines engine = VLLM; engine <= TRANSFORMERS; engine *= 2)
        any |= model->family.engines & engine && !experts_obstacle(engine, &model->family, scheme);
    return any;
}

/* What --include cannot overrule. */
static const char *firm_reason(const Model *model, const char *module, const Scheme *scheme) {
    const Role *role = find_role(module);
    if (role && role->kind == NO_LINEAR)
        return role->reason;
    if (role && role->kind == HEAD && model->ties_head)
        return "a tied output head";
    if (has_fragment(model->family.wide, module))
        return "an engine builds it wide";
    if (expert_number(module) && !loads_experts(model, scheme))
        return "experts that no engine loads in this format";
    const bool has_lone_scale = scheme->tensor_scale || has_format(scheme, "fp8_tensor");
    if (has_lone_scale && has_fragment(model->family.appended, module))
        return "an engine cannot join its tensor scale to a sibling's";
    if ((has_lone_scale || has_format(scheme, "fp8_block")) &&
        has_fragment(model->family.by_rows, module))
        return "an engine reorders its rows, which this format's scales span";
    return is_four_bit(scheme) && has_fragment(model->family.unpacked, module)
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

static const char *shape_reason(const Output *output, const Weight *weight, const char *module,
                                const Scheme *scheme) {
    const mxcvt_format format = scheme_format(scheme);
    if (format.block_rows == 1 && format.block_cols != MXCVT_WHOLE_AXIS &&
        weight->cols % format.block_cols != 0)
        return "the block size does not divide its rows";
    if (!has_format(scheme, "fp8_block") || !is_dynamic(output, scheme, false))
        return NULL;
    /* Activations come in whole groups, and joined matrices would share a tile. */
    const bool fits = weight->cols % TILE == 0 &&
                      (weight->rows % TILE == 0 ||
                       !is_joined_before_another(&output->model->family, leaf_of(module)));
    return fits ? NULL : "engines need whole tiles of 128 x 128";
}

static const char *stack_reason(const Output *output, const Scheme *scheme) {
    if (output->model->family.traits & OWN_MXFP4)
        return "experts that engines load only in mxfp4, in the gpt-oss layout";
    if (output->model->family.splits && !engines_split(output, scheme))
        return "experts that no engine loads in this format without activations";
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
    reason = firm_reason(output->model, module, scheme);
    if (!reason && !included)
        reason = default_reason(output->model, module);
    if (!reason)
        reason = shape_reason(output, weight, module, scheme);
    release(module);
    return reason;
}
