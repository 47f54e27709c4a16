/* The FP8 of DeepSeek and Qwen, and the other methods whose configs say as little. */
#include "exclusions.h"
#include "published.h"

static Schemes schemes(void) {
    static const Scheme all[] = {
        {"fp8_block", .data = "", "_scale_inv", .needs_activations = true},
        {"fp8_tensor", .data = "", "_scale", .input_scale = ".input_scale",
         .needs_activations = true},
    };
    return scheme_list(all, COUNT_OF(all));
}

static bool has_tensor_ending(const Files *files, const char *ending) {
    FOR_EACH (const Stored, tensor, files->tensors) {
        if (ends_with(tensor->name, ending))
            return true;
    }
    return false;
}

/* Mistral's own releases have other names, and another config. */
static bool probe_mistral(const Files *files, Markers *markers, const Json *tile) {
    static const Scheme lone = {"fp8_tensor", .data = ".weight", ".qscale_weight",
                                .input_scale = ".qscale_act", .by_module = true};
    if (!has_tensor_ending(files, lone.scales))
        return false;
    const Json *settings = value_at(side_object(files, MISTRAL_CONFIG_NAME), "quantization");
    if (equal(string_at(settings, "qscheme_weight"), "BLOCK"))
        tile = push(push(new_array(), retain_json(value_at(settings, "block_size_out"))),
                    retain_json(value_at(settings, "block_size_in")));
    Scheme *scheme = COPY_OF(&lone);
    scheme->format = tile ? "fp8_block" : lone.format;
    append(&markers->schemes, in_tiles(files, scheme, tile));
    return equal(string_at(settings, "qformat_weight"), "fp8_e4m3");
}

static bool probe(const Files *files, Markers *markers) {
    const Json *settings = quantization_settings(files),
               *tile = value_at(settings, "weight_block_size");
    const char *method = string_at(settings, "quant_method");
    const bool is_declared =
        method && has_word("fp8 mxfp8 fbgemm_fp8 deepseek_v4_fp8", in_lower_case(method));
    if (length_of(settings) > 0 && !is_declared)
        return false;
    expect_published(files, markers, tile, NULL);
    if (equal(string_at(settings, "activation_scheme"), "dynamic"))
        markers->activation_scales = NULL;
    if (is_declared && !has_tensor_ending(files, ".qscale_weight"))
        expect_declared_cache(markers, settings);
    /* No other layout uses the last name. */
    return probe_mistral(files, markers, tile) || is_declared ||
           has_tensor_ending(files, ".weight_scale_inv");
}

static Json *declare(const Output *output) {
    const bool is_static = output->groups && output->groups[0]->has_input_scales;
    Json *settings =
        OBJECT(MEMBER("quant_method", new_string("fp8")), MEMBER("fmt", new_string("e4m3")),
               MEMBER("activation_scheme", new_string(is_static ? "static" : "dynamic")),
               MEMBER("modules_to_not_convert", wide_names(output)));
    if (find_group(output, "fp8_block"))
        put(settings, "weight_block_size",
            push(push(new_array(), new_count(TILE)), new_count(TILE)));
    if (output->cache)
        put(settings, "kv_cache_quant_algo", new_string("FP8"));
    return settings;
}

const Layout fp8_layout = {
    "fp8",
    schemes,
    probe,
    .metadata_key = STACKS_METADATA_KEY,
    .has_one_format = true,
    .fuses = true,
    .key_scale = ".k_scale",
    .value_scale = ".v_scale",
    .lists_names = true,
    .splits_stacks = true,
    .mark_shard = mark_stacks,
    .declare = declare,
};
