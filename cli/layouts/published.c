#include "published.h"

#define DOWN_THE_COLUMNS .transposed = true, .swaps_back = true
static const Scheme namings[] = {
    {.data = "", "_scale", "_scale_2", ".input_scale"},
    {.data = "", "_scale_inv", .input_scale = ".input_scale"}, /* a multiplier, despite its name */
    {.data = ".weight", ".scale", .by_module = true},
    /* ModelOpt's stacks. Those that are [experts, in, out] have their blocks down the columns. */
    {.data = "", "_weight_scale", "_weight_scale_2", "_input_scale"},
    {.data = "", "_weight_scale", "_weight_scale_2", "_input_scale", DOWN_THE_COLUMNS},
};

void expect_published(const Files *files, Markers *markers, const Json *tile, const char *fp6) {
    /* A small weight fits several, and takes the first. */
    const char *const formats[] = {"nvfp4",      "mxfp4",       "mxfp8",
                                   "mxfp8_e5m2", fp6,           tile ? "fp8_block" : NULL,
                                   "fp8_tensor", "fp8_channel", tile ? NULL : "fp8_block"};
    const bool is_in_out = has_trait(&markers->model->family, TRANSPOSED_STACKS);
    *markers =
        (Markers){.activation_scales = static_activation_scales,
                  .has_cache_scales = true,
                  .scales_all_codes = true,
                  .dynamic_formats = split_text("mxfp8 fp8_tensor fp8_channel fp8_block", " ")};
    for (size_t i = 0; i < COUNT_OF(formats) * COUNT_OF(namings); i++) {
        Scheme scheme = namings[i % COUNT_OF(namings)];
        scheme.format = formats[i / COUNT_OF(namings)];
        const bool is_nvfp4 = has_format(&scheme, "nvfp4"),
                   is_tiled = has_format(&scheme, "fp8_block");
        /* Only the family can tell a square stack's rows from its columns. */
        const bool is_misturned = has_format(&scheme, "fp8_channel") &&
                                  equal(scheme.scales, "_weight_scale") &&
                                  scheme.swaps_back != is_in_out;
        if (!scheme.format || (is_nvfp4 && !scheme.tensor_scale) || is_misturned ||
            (is_tiled && scheme.swaps_back))
            continue;
        scheme.tensor_scale = is_nvfp4 ? scheme.tensor_scale : NULL;
        append(&markers->schemes, in_tiles(files, COPY_OF(&scheme), is_tiled ? tile : NULL));
    }
}

void expect_declared_cache(Markers *markers, const Json *settings) {
    const Json *algorithm = value_at(settings, "kv_cache_quant_algo"),
               *scheme = value_at(settings, "kv_cache_scheme");
    markers->cache = algorithm ? algorithm : scheme;
    markers->has_cache_scales = markers->cache != NULL;
    markers->has_odd_cache = algorithm ? !equal_in_any_case(string_of(algorithm), "FP8")
                                       : is_object(scheme) && count_at(scheme, "num_bits") != 8;
}
