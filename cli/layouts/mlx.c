/* MLX, for mlx-lm. A module is quantized if it has scales, so the config lists only exceptions. */
#include "engines.h"
#include "models/names.h"
#include "serving.h"

#define CONFIG_KEY "quantization"

#define WORDS .data = ".weight", ".scales", .by_module = true, .data_shape = AS_WORDS

static List schemes(void) {
    static const Scheme all[] = {{"mxfp4", WORDS}, {"mxfp8", WORDS}, {"nvfp4", WORDS}};
    return scheme_list(all, COUNT_OF(all));
}

static bool probe(const Files *files, Markers *markers) {
    const Json *settings = value_at(files->config, CONFIG_KEY);
    if (!has_key(settings, "bits"))
        return false;
    FOR_EACH (const Stored, tensor, files->tensors) {
        if (ends_with(tensor->name, ".biases"))
            refuse_to_read(files, "MLX's affine integers");
    }
    markers->scales_all_codes = true;
    return true;
}

static const char *refusal(const Output *output) {
    if (output->model->family.traits & OWN_MXFP4)
        return "mlx-lm takes this model in its own layout; use --format mxfp4 --layout gpt-oss";
    return engines_refusal(output);
}

static List restack(Output *output, const List *weights) {
    const Family *family = &output->model->family;
    if (!family->mlx_stacks)
        return *weights;
    const List apart = split_stacks(output->model, weights, &(List){0}, &output->stacks);
    return stack_experts(&apart, family->mlx_stacks, family->mlx_wide);
}

static List unstack(const Model *model, const List *weights) {
    const StackForm *forms = model->family.mlx_stacks;
    return forms && !model->is_mlx_own ? unstack_experts(weights, forms) : *weights;
}

static bool is_stack(const Model *model, const char *name) {
    const StackForm *form = model->family.mlx_stacks;
    while (form && form->suffix && !ends_with(name, form->suffix))
        form++;
    return (form && form->suffix) || strstr(name, ".switch_mlp.");
}

static const char *name_reason(const Model *model, const char *module, bool included) {
    const Role *role = find_role(module);
    const bool is_table = equal(leaf_of(module), "embed_tokens"); /* which MLX can index as codes */
    if (role && role->kind == NO_LINEAR && !is_table)
        return role->reason;
    if (role && role->kind == HEAD && model->ties_head)
        return "a tied output head";
    if (!model->is_mlx_own && has_fragment(model->family.mlx_wide, module))
        return "mlx-lm changes it while loading, and not its scales";
    if (expert_number(module))
        return "experts that mlx-lm is not known to load quantized";
    return included ? NULL : default_reason(model, module);
}

static const char *keeps_wide(const Output *output, const Weight *weight, const Scheme *scheme,
                              bool included) {
    const char *reason = unquantizable(weight, scheme, is_stack(output->model, weight->name));
    if (reason || !ends_with(weight->name, ".weight"))
        return reason ? reason : "not a Linear's weight";
    char *module = module_of(weight->name);
    reason = name_reason(output->model, module, included);
    release(module);
    return reason ? reason : ragged_reason(weight, scheme_format(scheme).block_cols);
}

static Json *mode_of(const Scheme *scheme) {
    return OBJECT(MEMBER("group_size", new_count(scheme_format(scheme).block_cols)),
                  MEMBER("bits", new_count(element_bits(scheme))),
                  MEMBER("mode", new_string(scheme->format)));
}

static Json *declare(const Output *output) {
    const Scheme *usual = commonest_scheme(output);
    Json *settings = usual ? mode_of(usual) : NULL;
    FOR_EACH (const Entry, entry, output->entries) {
        if (entry->out.scheme && entry->out.scheme != usual)
            put(settings, module_of(entry->name), mode_of(entry->out.scheme));
    }
    return settings;
}

static List loaders(const Output *output) {
    Loader *loader = mlx_loader();
    const bool is_known = output->model->family.traits & IN_MLX;
    FOR_EACH (const Shard, shard, output->source->shards) {
        if (!starts_with(usual_name(shard->name), "model") && !shard->is_unlisted)
            loader->obstacle =
                stops(text("it reads only model*.safetensors, so rename %s", shard->name));
    }
    return one_loader(*loader, is_known ? NULL : "if it has this model, which is not known");
}

const Layout mlx_layout = {
    "mlx",
    schemes,
    probe,
    .metadata_key = STACKS_METADATA_KEY,
    .config_key = CONFIG_KEY,
    .fuses = true,
    .refusal = refusal,
    .lacks_activations = "is not for the mlx layout, whose activations stay wide",
    .restack = restack,
    .unstack = unstack,
    .keeps_wide = keeps_wide,
    .mark_shard = mark_stacks,
    .declare = declare,
    .loaders = loaders,
};
