/* The FP8 of DeepSeek and Qwen. */
#include "layout.h"

static List schemes(void) {
    static const Scheme all[] = {
        {"fp8_block", .data = "", "_scale_inv"}, /* a multiplier, despite its name */
        {"fp8_tensor", .data = "", "_scale_inv"},
        {"fp8_tensor", .data = "", "_scale"},
    };
    return scheme_list(all, COUNT_OF(all));
}

static bool probe(const Files *files, Markers *markers) {
    const Json *settings = settings_of_method(files, "fp8"),
               *block = value_at(settings, "weight_block_size");
    if (is_array(block) && !is_128_square(block))
        refuse_to_read(files, text("FP8 blocks of %s", compact_json(block)));
    markers->activation_scales = static_activation_scales;
    markers->has_cache_scales = markers->scales_all_codes = true;
    if (length_of(model_setting(files->config, "quantization_config")) > 0)
        return settings != NULL;
    /* No other layout uses this name. */
    FOR_EACH (const Stored, tensor, files->tensors) {
        if (ends_with(tensor->name, ".weight_scale_inv"))
            return true;
    }
    return false;
}

const Layout fp8_layout = {"fp8", schemes, .probe = probe};
