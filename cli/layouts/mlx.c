/* MLX, for mlx-lm. A module is quantized if it has scales, so the config lists only exceptions. */
#include "layout.h"

#define CONFIG_KEY "quantization"

#define WORDS .data = ".weight", ".scales", .by_module = true, .data_shape = AS_WORDS

static Schemes schemes(void) {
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

static Json *mode_of(const Scheme *scheme) {
    return OBJECT(MEMBER("group_size", new_count(scheme_format(scheme).block_cols)),
                  MEMBER("bits", new_count(element_bits(scheme))),
                  MEMBER("mode", new_string(scheme->format)));
}

static Json *declare(const Output *output) {
    const Scheme *usual = commonest_scheme(output);
    Json *settings = usual ? mode_of(usual) : NULL;
    FOR_EACH (const Entry, entry, output->entries) {
        if (entry->group && !same_format(entry->out.scheme, usual))
            put(settings, entry->source->module, mode_of(entry->out.scheme));
    }
    return settings;
}

const Layout mlx_layout = {
    "mlx",
    schemes,
    probe,
    .metadata_key = STACKS_METADATA_KEY,
    .config_key = CONFIG_KEY,
    .eight_bit_formats = {"mxfp8"},
    .fuses = true,
    .lacks_activations = "is not for the mlx layout, whose activations are never quantized",
    .mark_shard = mark_stacks,
    .declare = declare,
};
