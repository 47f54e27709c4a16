/* compressed-tensors, for vLLM, SGLang and transformers. The config has a group for each scheme. */
#include "engines.h"
#include "targets.h"
#include "verdicts.h"

#define METHOD "compressed-tensors"
#define CACHE_KEY "kv_cache_scheme"

/* What the config says of weights, or of activations. */
typedef struct Strategy {
    const char *name;
    unsigned group_size;
} Strategy;

typedef struct Form {
    Scheme scheme;
    Strategy weights, activations;
} Form;

#define BOXED .boxes_scalars = true, .scales_like_model = true
/* clang-format off */
static const Form forms[] = {
    {{"nvfp4", "nvfp4-pack-quantized", "_packed", "_scale", "_global_scale", ".input_global_scale", .divisor = true, BOXED},
     {"tensor_group", 16}, {"tensor_group", 16}},
    {{"mxfp4", "mxfp4-pack-quantized", "_packed", "_scale", BOXED}, {"group", 32},  {"group", 32}},
    {{"mxfp6", "mxfp6-pack-quantized", "_packed", "_scale", BOXED}, {"group", 32},  {"group", 32}},
    {{"mxfp8",       "mxfp8-quantized", "", "_scale", BOXED},       {"group", 32},  {"group", 32}},
    {{"fp8_tensor",  "float-quantized", "", "_scale", .input_scale = ".input_scale", BOXED},
     {"tensor", 0}, {"tensor", 0}},
    {{"fp8_channel", "float-quantized", "", "_scale", .input_scale = ".input_scale", BOXED},
     {"channel", 0}, {"token", 0}},
    {{"fp8_block",   "float-quantized", "", "_scale", BOXED},       {"block", 0},   {"group", 128}},
};
/* clang-format on */

static const Form *form_of(const Scheme *scheme) { return (const Form *)scheme; }

static List schemes(void) {
    List list = {0};
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        append(&list, &forms[i].scheme);
    return list;
}

/* ---- Reading ---- */

static bool describes(const Json *weights, const Form *form) {
    const char *strategy = string_at(weights, "strategy");
    /* Before this layout had MX formats, AutoRound gave them nvfp4's strategy. */
    if (equal(strategy, "tensor_group") && count_at(weights, "group_size") == 32)
        strategy = "group";
    return equal(string_at(weights, "type"), "float") &&
           !is_boolean(value_at(weights, "symmetric"), false) &&
           count_at(weights, "num_bits") == element_bits(&form->scheme) &&
           equal(strategy, form->weights.name) &&
           count_at(weights, "group_size") == form->weights.group_size;
}

static const Scheme *described_scheme(const Files *files, const Json *weights) {
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        if (describes(weights, &forms[i]))
            return in_tiles(files, &forms[i].scheme,
                            equal(forms[i].weights.name, "block")
                                ? value_at(weights, "block_structure")
                                : NULL);
    }
    refuse_to_read(files, text("the compressed-tensors scheme %s", compact_json(weights)));
}

static bool has_stored_scales(const Json *activations) {
    return is_object(activations) && !is_boolean(value_at(activations, "dynamic"), true);
}

/* FP6 weights take FP8. */
static size_t activation_bits(const Scheme *scheme) { return element_bits(scheme) == 4 ? 4 : 8; }

static bool is_fp8_by_tensor(const Json *arguments) {
    return count_at(arguments, "num_bits") == 8 && equal(string_at(arguments, "type"), "float") &&
           (!has_key(arguments, "strategy") || equal(string_at(arguments, "strategy"), "tensor"));
}

static bool probe(const Files *files, Markers *markers) {
    static const char *const leftovers[] = {"*.weight_shape", "*.weight_zero_point", NULL};
    const Json *settings = settings_of_method(files, METHOD);
    if (!settings)
        return false;
    const char *sparsity = string_at(value_at(settings, "sparsity_config"), "format");
    if (sparsity && !equal(sparsity, "dense"))
        refuse_to_read(files, sparsity);
    if (length_of(value_at(settings, "transform_config")) > 0)
        refuse_to_read(files, "compressed-tensors transforms");

    const Json *cache = value_at(settings, CACHE_KEY);
    *markers = (Markers){.leftovers = leftovers,
                         .has_cache_scales = is_object(cache),
                         .cache = is_object(cache) ? cache : NULL,
                         .has_odd_cache = is_object(cache) && !is_fp8_by_tensor(cache),
                         .scales_all_codes = true,
                         .unscaled = value_at(settings, "ignore")};
    FOR_EACH_MEMBER (group, value_at(settings, "config_groups")) {
        const Json *weights = value_at(group.value, "weights");
        const Scheme *scheme = is_object(weights) ? described_scheme(files, weights) : NULL;
        const Scheme *known = scheme ? find_scheme(&markers->schemes, scheme->format) : NULL;
        if (known &&
            (known->tile_rows != scheme->tile_rows || known->tile_cols != scheme->tile_cols))
            refuse_to_read(files, "FP8 blocks of several sizes");
        if (scheme && !known)
            append(&markers->schemes, scheme);
        const Json *inputs = value_at(group.value, "input_activations");
        if (scheme && count_at(inputs, "num_bits") == activation_bits(scheme))
            append(&markers->dynamic_formats, scheme->format);
        if (has_stored_scales(inputs) ||
            has_stored_scales(value_at(group.value, "output_activations"))) {
            markers->activation_scales = static_activation_scales;
            markers->has_cache_scales |= !scheme; /* a group for attention */
        }
    }
    return true;
}

/* ---- Writing ---- */

static bool is_default_for(const Model *model) {
    (void)model;
    return true;
}

static Obstacle sglang_obstacle(const Family *family, const Scheme *scheme, bool for_experts) {
    if (has_format(scheme, "mxfp6"))
        return stops("it has no mxfp6");
    if (has_format(scheme, "mxfp8"))
        return stops("it has this layout's mxfp8 only for Intel's GPUs");
    /* It wants them under the name `weight`, which vLLM and transformers refuse. */
    if (for_experts && has_format(scheme, "mxfp4") && !(family->traits & SGLANG_PACKED_EXPERTS))
        return misloads("it does not find this model's mxfp4 experts, and may leave them all "
                        "zeros; use nvfp4");
    return (Obstacle){0};
}

static Obstacle obstacle(Engines engine, const Family *family, const Scheme *scheme,
                         bool for_experts) {
    const bool is_mxfp6 = has_format(scheme, "mxfp6");
    if (engine == SGLANG)
        return sglang_obstacle(family, scheme, for_experts);
    if (engine == VLLM)
        return stops(for_experts && is_mxfp6 ? "it has no mxfp6 experts" : NULL);
    if (!for_experts || family->traits & EXPERTS_AS_LINEARS)
        return (Obstacle){0};
    if (has_format(scheme, "nvfp4"))
        return misloads("it drops the tensor scales of nvfp4 experts");
    return stops(is_mxfp6 || has_format(scheme, "mxfp8") || has_format(scheme, "fp8_block")
                     ? text("it cannot decode %s experts", scheme->format)
                     : NULL);
}

/* Takes over `dynamic`. */
static Json *arguments(const Scheme *scheme, Strategy strategy, size_t bits, Json *dynamic) {
    const mxcvt_format format = scheme_format(scheme);
    Json *object = OBJECT(MEMBER("num_bits", new_count(bits)), MEMBER("type", new_string("float")),
                          MEMBER("symmetric", new_boolean(true)), MEMBER("dynamic", dynamic),
                          MEMBER("strategy", new_string(strategy.name)));
    if (strategy.group_size)
        put(object, "group_size", new_count(strategy.group_size));
    if (equal(strategy.name, "block"))
        put(object, "block_structure",
            push(push(new_array(), new_count(format.block_rows)), new_count(format.block_cols)));
    if (format.scale == MXCVT_E8M0)
        put(object, "scale_dtype", new_string("torch.uint8"));
    return object;
}

static Json *activations(const Output *output, const Scheme *scheme) {
    if (!quantizes_activations(output, scheme))
        return NULL;
    if (!scheme->tensor_scale && has_input_scales(output, scheme))
        return arguments(scheme, (Strategy){"tensor", 0}, 8, new_boolean(false));
    /* The engine finds nvfp4's block scales, under a stored one. */
    return arguments(scheme, form_of(scheme)->activations, activation_bits(scheme),
                     scheme->tensor_scale ? new_string("local") : new_boolean(true));
}

/* SGLang reads the size of a tile only from a target named Linear. Every engine tries the patterns
 * and `ignore` first, and those then cover all names, so that the class itself matches nothing. */
static bool targets_linear(const Output *output, const Scheme *scheme) {
    return scheme && has_format(scheme, "fp8_block") && quantizes_activations(output, scheme) &&
           engines_of(output->model) & SGLANG;
}

static Json *config_group(const Output *output, const Modules *modules, const Scheme *scheme) {
    Json *targets = target_list(modules, scheme);
    if (targets_linear(output, scheme))
        push(targets, new_string("Linear"));
    return OBJECT(MEMBER("targets", targets), MEMBER("format", new_string(scheme->label)),
                  MEMBER("weights", arguments(scheme, form_of(scheme)->weights,
                                              element_bits(scheme), new_boolean(false))),
                  MEMBER("input_activations", activations(output, scheme)));
}

static Json *declare(const Output *output) {
    const List used = schemes_used(output);
    const Modules modules = find_modules(output);
    const char *format = NULL;
    Json *groups = new_object();
    FOR_EACH (const Scheme, scheme, used) {
        put(groups, text("group_%zu", scheme_index), config_group(output, &modules, scheme));
        format = !format || equal(format, scheme->label) ? scheme->label : "mixed-precision";
    }
    Json *ignore = ignore_list(&modules);
    if (targets_linear(output, find_scheme(&used, "fp8_block")))
        push(ignore, new_string(untargeted_pattern(&modules, &used)));
    Json *settings =
        OBJECT(MEMBER("quant_method", new_string(METHOD)), MEMBER("format", new_string(format)),
               MEMBER("quantization_status", new_string("compressed")),
               MEMBER("config_groups", groups), MEMBER("ignore", ignore));
    if (output->cache)
        put(settings, CACHE_KEY,
            output->source_layout == output->layout
                ? retain_json(output->cache)
                : arguments(&(Scheme){.format = "fp8_tensor"}, (Strategy){"tensor", 0}, 8,
                            new_boolean(false)));
    if (output->model->family.traits & DECODE_FIRST)
        put(settings, "dequantize", new_boolean(true));
    return settings;
}

const Layout compressed_tensors_layout = {
    METHOD,
    schemes,
    probe,
    .metadata_key = STACKS_METADATA_KEY,
    .fuses = true,
    .key_scale = ".k_scale",
    .value_scale = ".v_scale",
    .is_default_for = is_default_for,
    .refusal = engines_refusal,
    .obstacle = obstacle,
    .splits = engines_split,
    .keeps_wide = engines_keep_wide,
    .mark_shard = mark_stacks,
    .declare = declare,
    .loaders = engines_loaders,
};
