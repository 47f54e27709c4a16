/* OpenAI's layout for gpt-oss: stacks of experts in mxfp4, and all else wide. */
#include "models/experts.h"
#include "serving.h"

static List schemes(void) {
    static const Scheme mxfp4 = {"mxfp4", .data = "_blocks", "_scales", .data_shape = AS_BLOCKS,
                                 .transposed = true};
    return scheme_list(&mxfp4, 1);
}

static bool probe(const Files *files, Markers *markers) {
    (void)markers;
    return settings_of_method(files, "mxfp4") != NULL;
}

static bool is_gpt_oss(const Model *model) { return model->family.traits & OWN_MXFP4; }

static const char *refusal(const Output *output) {
    return is_gpt_oss(output->model) ? NULL
                                     : "engines load the gpt-oss layout for no other model; use "
                                       "--layout compressed-tensors";
}

static bool holds_experts(const Weight *weight) {
    return weight->shape.rank == 3 && stack_form(weight);
}

static const char *keeps_wide(const Output *output, const Weight *weight, const Scheme *scheme,
                              bool included) {
    (void)output, (void)included;
    const char *reason = unquantizable(weight, scheme, true);
    if (reason || !holds_experts(weight))
        return reason ? reason : "this layout quantizes only experts";
    return ragged_reason(transposed(weight), scheme_format(scheme).block_cols);
}

static List wide_experts(const Output *output) {
    List modules = {0};
    FOR_EACH (const Entry, entry, output->entries) {
        if (!entry->out.scheme && holds_experts(entry->source) &&
            stack_form(entry->source)->parts[1])
            append(&modules, experts_module(entry->source));
    }
    return modules;
}

static Json *declare(const Output *output) {
    static const char *const usual[] = {"model.layers.*.self_attn", "model.layers.*.mlp.router",
                                        "model.embed_tokens", "lm_head"};
    const List skipped = wide_experts(output);
    Json *wide = new_array();
    for (size_t i = 0; i < COUNT_OF(usual); i++)
        push(wide, new_string(usual[i]));
    FOR_EACH (const char, module, skipped)
        push(wide, new_string(as_regex(module)));
    return OBJECT(MEMBER("modules_to_not_convert", wide),
                  MEMBER("quant_method", new_string("mxfp4")));
}

static List loaders(const Output *output) {
    List list = {0};
    for (Engines engine = VLLM; engine <= TRANSFORMERS; engine *= 2) {
        Loader *loader = engine_loader(engine);
        if (engine != TRANSFORMERS && wide_experts(output).count > 0)
            loader->obstacle = misloads("it takes the experts of all layers for quantized");
        ask_for_bf16(loader, output->model);
        if (asks_for_activations(output->activations))
            append(&loader->remarks, "this layout leaves activations to the engine");
        append(&list, loader);
    }
    if (wide_experts(output).count == 0)
        append(&list, mlx_loader());
    return list;
}

const Layout gpt_oss_layout = {
    "gpt-oss",
    schemes,
    probe,
    .fuses = true,
    .is_default_for = is_gpt_oss,
    .refusal = refusal,
    .keeps_wide = keeps_wide,
    .declare = declare,
    .loaders = loaders,
};
