/* NVIDIA's Model Optimizer, for vLLM, SGLang and TensorRT-LLM. */
#include <stdlib.h>

#include "engines.h"
#include "exclusions.h"
#include "models/names.h"
#include "published.h"
#include "verdicts.h"

#define SIDE_FILE "hf_quant_config.json"
#define CACHE_KEY "kv_cache_quant_algo"
#define WEIGHT_ONLY_NVFP4 "W4A16_NVFP4"

static List schemes(void) {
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

static Obstacle obstacle(Engines engine, const Family *family, const Scheme *scheme,
                         bool for_experts) {
    (void)family;
    /* It skips a method that it does not know, and FP8 weights then fit its plain layers. */
    if (engine == TRANSFORMERS)
        return (Obstacle){"it has no loader for this layout", .is_silent = !is_packed(scheme)};
    if (has_lone_scale(scheme))
        return (Obstacle){0};
    if (has_format(scheme, "mxfp8"))
        return stops(engine == SGLANG ? "it has mxfp8 only on Blackwell, where it is untested"
                                      : NULL);
    if (engine == SGLANG)
        return stops(text("it has no %s in this layout", scheme->format));
    return stops(for_experts ? text("it has no %s experts in this layout", scheme->format) : NULL);
}

/* DeepSeek and GLM number the blocks that predict further tokens on from the model's own. */
static bool predicts_further_tokens(const Model *model, const char *module) {
    const char *number = first_number(module);
    const size_t blocks = count_of(model_setting(model->config, "num_hidden_layers"));
    return number && blocks > 0 && strtoul(number, NULL, 10) >= blocks &&
           count_of(model_setting(model->config, "num_nextn_predict_layers")) > 0;
}

static const char *keeps_wide(const Output *output, const Weight *weight, const Scheme *scheme,
                              bool included) {
    const char *reason = engines_keep_wide(output, weight, scheme, included);
    char *module = module_of(weight->name);
    if (!reason && has_format(scheme, "nvfp4") &&
        (has_fragment(output->model->family.wide_in_modelopt, module) ||
         (!included && predicts_further_tokens(output->model, module))))
        reason = "SGLang builds it wide in this layout";
    release(module);
    return reason;
}

static Json *with_algorithm(Json *object, const Output *output, const Scheme *scheme) {
    const bool is_nvfp4 = has_format(scheme, "nvfp4");
    const bool is_weights_only = is_nvfp4 && !has_input_scales(output, scheme);
    put(object, "quant_algo", new_string(is_weights_only ? WEIGHT_ONLY_NVFP4 : scheme->label));
    if (!is_wide(scheme_format(scheme).scale))
        put(object, "group_size", new_count(scheme_format(scheme).block_cols));
    return object;
}

/* The config and the side file differ in their name for the wide modules. */
static Json *settings_with(const Output *output, const char *wide_key) {
    const List used = schemes_used(output);
    const char *cache = string_of(output->cache) && output->source_layout == output->layout
                            ? string_of(output->cache)
                            : "FP8";
    Json *settings = OBJECT(MEMBER("quant_algo", new_string("MIXED_PRECISION")),
                            MEMBER(CACHE_KEY, new_string(output->cache ? cache : NULL)),
                            MEMBER(wide_key, wide_globs(output)));
    if (used.count == 1)
        return with_algorithm(settings, output, used.items[0]);
    Json *layers = object_at(settings, "quantized_layers");
    FOR_EACH (const Scheme, scheme, used) {
        const Json *names = names_in_scheme(output, scheme),
                   *algorithm = with_algorithm(new_object(), output, scheme);
        FOR_EACH_MEMBER (name, names)
            put(layers, name.key, retain_json(algorithm));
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

/* SGLang takes the exclusion of one of these for that of all. */
static const char *partly_wide(const Output *output) {
    static const char *const endings[] = {".q_a_proj.weight", ".q_b_proj.weight",
                                          ".kv_a_proj_with_mqa.weight", ".kv_b_proj.weight"};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        const char *found[2] = {NULL, NULL};
        FOR_EACH (const Entry, entry, output->entries) {
            if (ends_with(entry->name, endings[i]))
                found[entry->out.scheme != NULL] = entry->name;
        }
        if (found[0] && found[1])
            return text("it would take all layers' for wide, as %s is", found[0]);
    }
    return NULL;
}

static List loaders(const Output *output) {
    const List list = engines_loaders(output);
    const List used = schemes_used(output);
    const Scheme *nvfp4 = find_scheme(&used, "nvfp4");
    obstruct(&list, SGLANG, stops(partly_wide(output)));
    if (used.count > 1 && !nvfp4)
        obstruct(&list, SGLANG, stops("it has no mixture without nvfp4 in this layout"));
    /* On Blackwell, its other kernels round these experts' inputs under a scale of 1. */
    Loader *sglang = find_loader(&list, SGLANG);
    if (sglang && nvfp4 && has_experts(output, nvfp4) && !has_input_scales(output, nvfp4))
        append(&sglang->flags, "--moe-runner-backend marlin");
    return list;
}

const Layout modelopt_layout = {
    "modelopt",
    schemes,
    probe,
    .metadata_key = STACKS_METADATA_KEY,
    .side_file = SIDE_FILE,
    .fuses = true,
    .key_scale = ".k_proj.k_scale",
    .value_scale = ".v_proj.v_scale",
    .refusal = listing_refusal,
    .obstacle = obstacle,
    .splits = engines_split,
    .keeps_wide = keeps_wide,
    .mark_shard = mark_stacks,
    .declare = declare,
    .describe = describe,
    .loaders = loaders,
};
