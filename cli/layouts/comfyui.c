/* ComfyUI: one file, with a tensor of JSON beside each quantized weight. */
#include "layout.h"
#include "support/message.h"
#include "weights/tensors.h"

#define METADATA_KEY "_quantization_metadata"
#define MARKER_SUFFIX ".comfy_quant"
#define LEGACY_NAME "scaled_fp8"
#define LEGACY_SUFFIX ".scale_weight"

enum { MAX_MARKER_BYTES = 1 << 16 };

static Schemes schemes(void) {
    static const Scheme all[] = {
        {"fp8_tensor", "float8_e4m3fn", "", "_scale", .input_scale = ".input_scale", .padding = 1,
         .assumes_input_scale = true},
        {"nvfp4", "nvfp4", "", "_scale", "_scale_2", ".input_scale", .padding = 16,
         .scale_layout = MXCVT_SCALES_CUBLAS, .packing = MXCVT_PACK_HIGH_FIRST},
        {"mxfp8", "mxfp8", "", "_scale", .padding = 32, .scale_layout = MXCVT_SCALES_CUBLAS},
    };
    return scheme_list(all, COUNT_OF(all));
}

/* ---- Reading ---- */

static Json *read_marker(const Stored *tensor) {
    const char *subject = text("%s: %s", tensor->shard->file.path, tensor->name);
    if (tensor->size > MAX_MARKER_BYTES)
        fail("%s: larger than the limit of %d bytes", subject, MAX_MARKER_BYTES);
    char *json = allocate(tensor->size + 1);
    read_stored(tensor, json, tensor->size, 0);
    Json *marker = parse_object(json, tensor->size, subject);
    release(json);
    return marker;
}

static bool has_layers_under(const Files *files, const Json *layers, const char *prefix,
                             size_t cut) {
    FOR_EACH_MEMBER (layer, layers) {
        if (strlen(layer.key) < cut ||
            !find_named(files->tensors, text("%s%s", prefix, layer.key + cut), ".weight_scale"))
            return false;
    }
    return true;
}

/* The metadata may name layers with or without the prefix that the file's tensors have. */
static void describe_layers(const Files *files, const Json *layers, Json *weights) {
    const char *usual = "model.diffusion_model.", *prefix = "";
    size_t cut = 0;
    if (!has_layers_under(files, layers, "", 0)) {
        const char *first = first_member(layers).key, *ending = text(".%s.weight_scale", first);
        size_t found = 0;
        FOR_EACH (const Stored, tensor, files->tensors) {
            const char *candidate = ends_with(tensor->name, ending)
                                        ? text("%s.", without_suffix(tensor->name, ending))
                                        : NULL;
            if (candidate && has_layers_under(files, layers, candidate, 0) && ++found)
                prefix = candidate;
            if (found > 1)
                fail("%s: its metadata does not say which of several models has %s", files->path,
                     first);
        }
        if (found == 0 && starts_with(first, usual) &&
            has_layers_under(files, layers, "", strlen(usual)))
            cut = strlen(usual);
    }
    FOR_EACH_MEMBER (layer, layers) {
        Json *marker = retain_json(layer.value); /* or, at first, just its format */
        put(weights, text("%s%s.weight", prefix, layer.key + cut),
            string_of(marker) ? OBJECT(MEMBER("format", marker)) : marker);
    }
}

/* Before markers, a file had the tensor scaled_fp8, and M.scale_weight for each weight. Some give
 * their wide weights a scale of 1. */
static void describe_legacy(const Files *files, Markers *markers, Stored *scale) {
    const char *module = without_suffix(scale->name, LEGACY_SUFFIX);
    const Stored *data = find_named(files->tensors, module, ".weight");
    Stored *input_scale = find_named(files->tensors, module, ".scale_input");
    if (input_scale)
        claim_extra(&markers->extras, input_scale);
    if (data && is_wide(data->dtype->type) && lone_value(scale) == 1)
        claim_extra(&markers->extras, scale);
    else
        put(markers->weights, text("%s.weight", module),
            OBJECT(MEMBER("format", new_string(LEGACY_NAME))));
}

static bool is_legacy(const Files *files) {
    FOR_EACH (const Stored, tensor, files->tensors) {
        if (equal(leaf_of(tensor->name), LEGACY_NAME) ||
            (is_fp8(tensor->dtype->type) && ends_with(tensor->name, ".weight") &&
             find_named(files->tensors, module_of(tensor->name), LEGACY_SUFFIX)))
            return true;
    }
    return false;
}

static bool probe(const Files *files, Markers *markers) {
    static const Scheme only_read[] = {
        {"fp8_tensor", "float8_e5m2", "", "_scale", .input_scale = ".input_scale"},
        {"fp8_tensor", LEGACY_NAME, ".weight", LEGACY_SUFFIX, .input_scale = ".scale_input",
         .by_module = true},
    };
    for (size_t i = 0; i < COUNT_OF(only_read); i++)
        append(&markers->schemes, &only_read[i]);
    markers->activation_scales = "*.input_scale";
    markers->weights = new_object();
    FOR_EACH (const Shard, shard, files->shards)
        describe_layers(files, value_at(metadata_object(shard, METADATA_KEY), "layers"),
                        markers->weights);
    const bool legacy = is_legacy(files);
    FOR_EACH (Stored, tensor, files->tensors) {
        const bool is_marker = ends_with(tensor->name, MARKER_SUFFIX);
        if (is_marker)
            put(markers->weights, text("%s.weight", without_suffix(tensor->name, MARKER_SUFFIX)),
                read_marker(tensor));
        if (is_marker || equal(leaf_of(tensor->name), LEGACY_NAME))
            claim_extra(&markers->extras, tensor);
        if (legacy && ends_with(tensor->name, LEGACY_SUFFIX))
            describe_legacy(files, markers, tensor);
    }
    return legacy || length_of(markers->weights) > 0;
}

/* ---- Writing ---- */

static char *marker_text(const Output *output, const Entry *entry) {
    const Weight *weight = entry->source;
    /* ComfyUI knows the shape from the model; dequantize does not. */
    const bool padded =
        entry->out.whole.rows != weight->rows || entry->out.whole.cols != weight->cols;
    const bool is_weight_only =
        output->activations == ACTIVATIONS_NONE ||
        (output->activations == ACTIVATIONS_AUTO && lacks_input_scale(entry));
    return text("{\"format\": \"%s\"%s%s}", entry->out.scheme->label,
                padded ? text(", \"shape\": %s", shape_text(&weight->shape)) : "",
                is_weight_only ? ", \"full_precision_matrix_mult\": true" : "");
}

static void mark_weight(const Output *output, const Entry *entry, Shard *shard) {
    const char *name = text("%s%s", entry->source->module, MARKER_SUFFIX),
               *marker = marker_text(output, entry);
    add_stored(shard, name, dtype_of(MXCVT_NONE), (Shape){1, {strlen(marker)}})->content = marker;
}

const Layout comfyui_layout = {
    "comfyui",
    schemes,
    probe,
    .metadata_key = METADATA_KEY,
    .eight_bit_formats = {"fp8_tensor"},
    .is_one_file = true,
    .has_bare_fp8 = true,
    .mark_weight = mark_weight,
};
