/* AMD's Quark, which is only read. */
#include "published.h"

typedef struct Findings {
    const Json *tile;
    const char *fp6;
} Findings;

/* Of one level of a weight's scales. Shapes tell the rest. */
static void study(const Files *files, const Json *spec, Findings *found) {
    const char *dtype = string_at(spec, "dtype"), *strategy = string_at(spec, "qscheme");
    const char *fp6 = equal(dtype, "fp6_e2m3")   ? "mxfp6"
                      : equal(dtype, "fp6_e3m2") ? "mxfp6_e3m2"
                                                 : NULL;
    const Json *tile = equal(strategy, "per_block") ? value_at(spec, "block_size") : NULL;
    if (!dtype || !(starts_with(dtype, "fp") || has_word("float16 bfloat16", dtype)) ||
        (equal(strategy, "per_channel") && json_object_get_int(value_at(spec, "ch_axis")) != 0))
        refuse_to_read(files, text("the Quark scheme %s", compact_json(spec)));
    if ((fp6 && found->fp6 && !equal(fp6, found->fp6)) ||
        (tile && found->tile && !equal(compact_json(tile), compact_json(found->tile))))
        refuse_to_read(files, "a mixture of Quark schemes that have the same shapes");
    *found = (Findings){tile ? tile : found->tile, fp6 ? fp6 : found->fp6};
}

static void study_layer(const Files *files, const Json *layer, Findings *found) {
    const Json *weight = value_at(layer, "weight");
    if (is_object(weight))
        study(files, weight, found);
    for (size_t i = 0; is_array(weight) && i < length_of(weight); i++)
        study(files, item_at(weight, i), found);
}

static bool probe(const Files *files, Markers *markers) {
    const Json *settings = settings_of_method(files, "quark");
    if (!settings)
        return false;
    if (equal(string_at(value_at(settings, "export"), "weight_format"), "fake_quantized"))
        refuse_to_read(files, "Quark's fake quantization");
    Findings found = {0};
    study_layer(files, value_at(settings, "global_quant_config"), &found);
    FOR_EACH_MEMBER (layer, value_at(settings, "layer_quant_config"))
        study_layer(files, layer.value, &found);
    FOR_EACH_MEMBER (layer, value_at(settings, "layer_type_quant_config"))
        study_layer(files, layer.value, &found);
    expect_published(files, markers, found.tile, found.fp6);
    if (!value_at(value_at(settings, "global_quant_config"), "input_tensors"))
        markers->dynamic_formats = NULL;
    return true;
}

const Layout quark_layout = {"quark", .probe = probe, .fuses = true};
