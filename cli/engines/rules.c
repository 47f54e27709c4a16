#include "rules.h"

#include "conditions.h"
#include "layouts/layouts.h"
#include "support/message.h"

static bool concerns(const Limit *limit, const Output *output) {
    bool names_model = !limit->models;
    FOR_EACH (const char, name, output->model->names)
        names_model |= has_text(limit->models, name);
    return names_model && (!limit->layouts || has_text(limit->layouts, output->layout->name));
}

/* One model's limits do not steer the choice of weights, so that its other engines lose nothing. */
static FormatRules *find_format_rules(const Rules *rules, const char *format) {
    FormatRules *found = NEW(FormatRules, .load_experts = HF_ENGINES);
    const Scheme scheme = {.format = format};
    const FormatGroup linears = {.scheme = &scheme}, experts = {&scheme, .has_experts = true};
    FOR_EACH (const Limit, limit, rules->limits) {
        for (Bits engine = VLLM; limit->reason && !limit->models && engine & HF_ENGINES;
             engine <<= 1) {
            const Bits in_linears =
                           limit_holds(limit, engine, rules->output, &linears) ? engine : 0,
                       in_experts =
                           limit_holds(limit, engine, rules->output, &experts) ? engine : 0;
            if (limit->needs_activations) {
                found->need_activations[false] |= in_linears;
                found->need_activations[true] |= in_experts;
            } else {
                found->load_experts &= ~in_experts;
            }
        }
    }
    return found;
}

Rules find_rules(const EngineData *data, const Output *output) {
    Rules rules = {output, .data = data};
    for (size_t i = 0; i < ENGINE_COUNT; i++)
        rules.engines |= (Bits)has_text(data->engines[i].layouts, output->layout->name) << i;
    if (output->layout->splits_stacks && has_family(output->model))
        rules.engines &= output->model->family.engines;
    FOR_EACH (const Limit, limit, data->limits) {
        if (concerns(limit, output))
            append(&rules.limits, limit);
    }
    for (size_t i = 0; mxcvt_format_name(i); i++) {
        const FormatRules *found = find_format_rules(&rules, mxcvt_format_name(i));
        map_put(rules.formats, mxcvt_format_name(i), found);
    }
    return rules;
}

static const FormatRules *rules_for(const Rules *rules, const Scheme *scheme) {
    static const FormatRules none;
    const FormatRules *found = map_get(rules->formats, scheme->format);
    return found ? found : &none;
}

bool has_dynamic_activations(const Rules *rules, const Scheme *scheme, bool for_experts) {
    const Output *output = rules->output;
    if (output->activations != ACTIVATIONS_AUTO || scheme->needs_activations)
        return asks_for_activations(output->activations) || scheme->needs_activations;
    return has_text(output->dynamic_formats, scheme->format) ||
           rules_for(rules, scheme)->need_activations[for_experts];
}

bool loads_experts(const Rules *rules, const Scheme *scheme) {
    return rules->engines & rules_for(rules, scheme)->load_experts;
}

Bits splitting_engines(const Rules *rules, const Scheme *scheme) {
    const FormatRules *format = rules_for(rules, scheme);
    const Bits lacking =
        has_dynamic_activations(rules, scheme, true) ? 0 : format->need_activations[true];
    return rules->output->model->family.split_experts & format->load_experts & ~lacking;
}

static void check_comfyui_names(const Files *files, const Family *names) {
    FOR_EACH (const Stored, tensor, files->tensors) {
        char *module = module_of(tensor->name);
        if (matches(names->diffusers_names, module))
            fail("%s: %s is one of diffusers' names, which ComfyUI changes while it loads, losing "
                 "the scales; quantize the model's single-file release, or the file that ComfyUI's "
                 "ModelSave node writes",
                 files->path, tensor->name);
        release(module);
    }
}

void check_model(const Rules *rules) {
    const Layout *layout = rules->output->layout;
    const Model *model = rules->output->model;
    const char *path = rules->output->source->path;
    if (layout == &comfyui_layout)
        check_comfyui_names(rules->output->source, &model->catalog->comfyui);
    if (layout == &gpt_oss_layout && !has_trait(&model->family, GPT_OSS_EXPERTS))
        fail("%s: engines load the gpt-oss layout for no other model; use --layout "
             "compressed-tensors, or for one that is built alike --family gpt_oss",
             path);
    if (layout->lists_names && has_trait(&model->family, RENAMED_MODULES))
        fail("%s: engines rename this model's modules, and this layout can only list names; use "
             "--layout compressed-tensors. If they no longer do, give the model \"traits\": "
             "[\"!renamed_modules\"] with --models",
             path);
    if (layout->splits_stacks && model->is_mlx_own)
        fail("%s: MLX changed this model's tensors when it saved them; use the original model",
             path);
}
