/* NVIDIA's Model Optimizer, for vLLM, SGLang and TensorRT-LLM. */
#include "exclusions.h"
#include "published.h"

#define SIDE_FILE "hf_quant_config.json"
#define CACHE_KEY "kv_cache_quant_algo"
#define WEIGHT_ONLY_NVFP4 "W4A16_NVFP4"

static Schemes schemes(void) {
    static const Scheme all[] = {
        {"nvfp4", "NVFP4", "", "_scale", "_scale_2", .input_scale = ".input_scale"},
        {"mxfp8", "MXFP8", "", "_scale", .needs_activations = true},
        {"fp8_tensor", "FP8", "", "_scale", .input_scale = ".input_scale",
         .needs_activations = true, .needs_input_scale = true},
        {"fp8_channel", "FP8_PER_CHANNEL_PER_TOKEN", "", "_scale", .scales_broadcast = true,
         .needs_activations = true},
        {"fp8_block", "FP8_PB_WO", "", "_scale", .scales_broadcast = true,
         .needs_activations = true},
    };
    return scheme_list(all, COUNT_OF(all));
}

static bool probe(const Files *files, Markers *markers) {
    const Json *settings = quantization_settings(files);
    const char *method = string_at(settings, "quant_method");
    const bool found = (files->is_folder && exists(join_path(files->path, SIDE_FILE))) ||
                       (method ? starts_with(method, "modelopt") : has_key(settings, "quant_algo"));
    if (!found)
        return false;
    expect_published(files, markers, value_at(settings, "weight_block_size"), NULL);
    const Json *side = value_at(side_object(files, SIDE_FILE), "quantization");
    if (side || settings)
        expect_declared_cache(markers, string_at(side, CACHE_KEY) ? side : settings);
    const char *algorithm = string_at(side ? side : settings, "quant_algo");
    if (equal(algorithm, WEIGHT_ONLY_NVFP4) || equal(algorithm, "MXFP8"))
        markers->activation_scales = NULL;
    return true;
}

static Json *with_algorithm(Json *object, const FormatGroup *group) {
    const Scheme *scheme = group->scheme;
    const bool is_weights_only = has_format(scheme, "nvfp4") && !group->has_input_scales;
    put(object, "quant_algo", new_string(is_weights_only ? WEIGHT_ONLY_NVFP4 : scheme->label));
    if (!is_wide(scheme_format(scheme).scale))
        put(object, "group_size", new_count(scheme_format(scheme).block_cols));
    return object;
}

/* The config and the side file differ in their name for the wide modules. */
static Json *settings_with(const Output *output, const char *wide_key) {
    const char *cache = string_of(output->cache) && output->source_layout == output->layout
                            ? string_of(output->cache)
                            : "FP8";
    Json *settings = OBJECT(MEMBER("quant_algo", new_string("MIXED_PRECISION")),
                            MEMBER(CACHE_KEY, new_string(output->cache ? cache : NULL)),
                            MEMBER(wide_key, wide_globs(output)));
    if (arrlenu(output->groups) == 1)
        return with_algorithm(settings, output->groups[0]);
    Json *layers = object_at(settings, "quantized_layers");
    FOR_EACH (const FormatGroup, group, output->groups) {
        const Json *algorithm = with_algorithm(new_object(), group);
        FOR_EACH_KEY (name, names_in_group(output, group))
            put(layers, name->key, retain_json(algorithm));
    }
    return settings;
}

static Json *producer(void) {
    return OBJECT(MEMBER("name", new_string("mxcvt")),
                  MEMBER("version", new_string(mxcvt_version())));
}

static Json *declare(const Output *output) {
    return put(put(settings_with(output, "ignore"), "quant_method", new_string("modelopt")),
               "producer", producer());
}

static Json *describe(const Output *output) {
    return OBJECT(MEMBER("producer", producer()),
                  MEMBER("quantization", settings_with(output, "exclude_modules")));
}

const Layout modelopt_layout = {
    "modelopt",
    schemes,
    probe,
    .metadata_key = STACKS_METADATA_KEY,
    .side_file = SIDE_FILE,
    .eight_bit_formats = {"fp8_tensor", "fp8_channel"}, /* more engines load the first */
    .fuses = true,
    .key_scale = ".k_proj.k_scale",
    .value_scale = ".v_proj.v_scale",
    .lists_names = true,
    .splits_stacks = true,
    .mark_shard = mark_stacks,
    .declare = declare,
    .describe = describe,
};
