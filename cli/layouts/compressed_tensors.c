/* compressed-tensors, for vLLM, SGLang and transformers. The config has a group for each scheme. */
#include "targets.h"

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

static const Form *form_of(const Scheme *scheme) {
    const Form *form = forms;
    while (!same_format(&form->scheme, scheme))
        form++;
    return form;
}

static Schemes schemes(void) {
    Schemes list = NULL;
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

/* They are packed into words, or beside quantized activations are bytes. */
static void add_integer_schemes(const Files *files, const Json *weights, Schemes *schemes) {
    const char *strategy = string_at(weights, "strategy");
    const size_t bits = count_at(weights, "num_bits"), size = count_at(weights, "group_size");
    const bool has_groups = equal(strategy, "group") && size > 0 && size < INT32_MAX;
    if ((bits != 4 && bits != 8) ||
        !(has_groups || equal(strategy, "channel") || equal(strategy, "tensor")))
        refuse_to_read(files, text("the compressed-tensors scheme %s", compact_json(weights)));
    for (int is_packed = 0; is_packed < 2; is_packed++)
        append(schemes, NEW(Scheme, bits == 4 ? "int4" : "int8", .data = is_packed ? "_packed" : "",
                            .scales = "_scale", .input_scale = ".input_scale",
                            .integer_bits = (unsigned)bits,
                            .has_zero_points = is_boolean(value_at(weights, "symmetric"), false),
                            .tile_rows = equal(strategy, "tensor") ? INT32_MAX : 1,
                            .tile_cols = has_groups ? (uint32_t)size : INT32_MAX));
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
    const Json *settings = settings_of_method(files, METHOD);
    if (!settings)
        return false;
    const char *sparsity = string_at(value_at(settings, "sparsity_config"), "format");
    if (sparsity && !equal(sparsity, "dense"))
        refuse_to_read(files, sparsity);
    if (length_of(value_at(settings, "transform_config")) > 0)
        refuse_to_read(files, "compressed-tensors transforms");

    const Json *cache = value_at(settings, CACHE_KEY);
    *markers = (Markers){.leftovers = "*.weight_shape *.weight_zero_point",
                         .has_cache_scales = is_object(cache),
                         .cache = is_object(cache) ? cache : NULL,
                         .has_odd_cache = is_object(cache) && !is_fp8_by_tensor(cache),
                         .scales_all_codes = true,
                         .unscaled = value_at(settings, "ignore")};
    FOR_EACH_MEMBER (group, value_at(settings, "config_groups")) {
        const Json *weights = value_at(group.value, "weights");
        const bool has_integers = equal(string_at(weights, "type"), "int");
        if (has_integers)
            add_integer_schemes(files, weights, &markers->schemes);
        const Scheme *scheme =
            is_object(weights) && !has_integers ? described_scheme(files, weights) : NULL;
        const Scheme *known = scheme ? find_scheme(markers->schemes, scheme->format) : NULL;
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
            markers->has_cache_scales |= !is_object(weights); /* a group for attention */
        }
    }
    return true;
}

/* ---- Writing ---- */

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

static Json *activations(const FormatGroup *group) {
    const Scheme *scheme = group->scheme;
    if (!group->quantizes_activations)
        return NULL;
    if (!scheme->tensor_scale && group->has_input_scales)
        return arguments(scheme, (Strategy){"tensor", 0}, 8, new_boolean(false));
    /* The engine finds nvfp4's block scales, under a stored one. */
    return arguments(scheme, form_of(scheme)->activations, activation_bits(scheme),
                     scheme->tensor_scale ? new_string("local") : new_boolean(true));
}

/* SGLang reads the size of a tile only from a target named Linear. Every engine tries the patterns
 * and `ignore` first, and those then cover all names, so that the class itself matches nothing. */
static bool targets_linear(const Model *model, const FormatGroup *group) {
    return group && has_format(group->scheme, "fp8_block") && group->quantizes_activations &&
           (!has_family(model) || model->family.engines & SGLANG);
}

static Json *config_group(const Model *model, const Modules *modules, const FormatGroup *group) {
    const Scheme *scheme = group->scheme;
    Json *targets = target_list(modules, group);
    if (targets_linear(model, group))
        push(targets, new_string("Linear"));
    return OBJECT(MEMBER("targets", targets), MEMBER("format", new_string(scheme->label)),
                  MEMBER("weights", arguments(scheme, form_of(scheme)->weights,
                                              element_bits(scheme), new_boolean(false))),
                  MEMBER("input_activations", activations(group)));
}

static Json *declare(const Output *output) {
    const Modules modules = find_modules(output);
    const char *format = NULL;
    Json *groups = new_object();
    FOR_EACH (const FormatGroup, group, output->groups) {
        const char *label = group->scheme->label;
        put(groups, text("group_%zu", group_index), config_group(output->model, &modules, group));
        format = !format || equal(format, label) ? label : "mixed-precision";
    }
    Json *ignore = ignore_list(&modules);
    if (targets_linear(output->model, find_group(output, "fp8_block")))
        push(ignore, new_string(untargeted_pattern(&modules, output)));
    Json *settings =
        OBJECT(MEMBER("quant_method", new_string(METHOD)), MEMBER("format", new_string(format)),
               MEMBER("quantization_status", new_string("compressed")),
               MEMBER("config_groups", groups), MEMBER("ignore", ignore));
    if (output->cache)
        put(settings, CACHE_KEY,
            output->source_layout == output->layout && is_object(output->cache)
                ? retain_json(output->cache)
                : arguments(&(Scheme){.format = "fp8_tensor"}, (Strategy){"tensor", 0}, 8,
                            new_boolean(false)));
    if (has_trait(&output->model->family, DECODE_FIRST))
        put(settings, "dequantize", new_boolean(true));
    return settings;
}

const Layout compressed_tensors_layout = {
    METHOD,
    schemes,
    probe,
    .metadata_key = STACKS_METADATA_KEY,
    .eight_bit_formats = {"fp8_channel"},
    .fuses = true,
    .key_scale = ".k_scale",
    .value_scale = ".v_scale",
    .splits_stacks = true,
    .mark_shard = mark_stacks,
    .declare = declare,
};
