/* torchao's tensors in safetensors, which are only read. Each has metadata under its own name. */
#include "layout.h"

static const struct {
    const char *element, *format;
} mx_formats[] = {
    {"float8_e4m3fn", "mxfp8"}, {"float8_e5m2", "mxfp8_e5m2"}, {"float4_e2m1fn_x2", "mxfp4"},
    {"fp6_e2m3", "mxfp6"},      {"fp6_e3m2", "mxfp6_e3m2"},
};

static const char *mx_format(const Json *fields) {
    const Json *type = value_at(fields, "elem_dtype");
    const char *element = is_object(type) ? string_at(type, "_data") : string_of(type);
    for (size_t i = 0; i < COUNT_OF(mx_formats); i++) {
        if (equal(mx_formats[i].element, element) && count_at(fields, "block_size") == 32)
            return mx_formats[i].format;
    }
    return NULL;
}

static const char *fp8_format(const Stored *data, const Stored *scales) {
    if (!data || !scales || shape_elements(&scales->shape) == 1)
        return "fp8_tensor";
    return shape_cols(&scales->shape) == 1 && shape_rows(&scales->shape) == shape_rows(&data->shape)
               ? "fp8_channel"
               : "fp8_block";
}

/* Its label tells it from the checkpoint's other schemes. */
static const Scheme *scheme_of(const Files *files, const char *name, const Json *entry) {
    const char *type = string_at(entry, "_type"), *module = module_of(name);
    const Json *fields = value_at(entry, "_data"), *tile = NULL;
    Scheme scheme = {.data = "._weight_qdata",
                     "._weight_scale",
                     .input_scale = "._weight_act_per_tensor_scale",
                     .by_module = true};
    if (equal(type, "MXTensor")) {
        scheme.format = mx_format(fields);
    } else if (equal(type, "NVFP4Tensor")) {
        scheme.format = "nvfp4";
        if (find_named(files->tensors, module, "._weight_per_tensor_scale"))
            scheme.tensor_scale = "._weight_per_tensor_scale";
    } else if (equal(type, "Float8Tensor")) {
        scheme.format = fp8_format(find_named(files->tensors, module, scheme.data),
                                   find_named(files->tensors, module, scheme.scales));
        tile = has_format(&scheme, "fp8_block") ? value_at(fields, "block_size") : NULL;
    }
    if (!scheme.format || !ends_with(name, ".weight"))
        refuse_to_read(files, text("torchao's %s for %s", type ? type : "unnamed type", name));
    scheme.packing = element_bits(&scheme) == 6 ? MXCVT_PACK_BYTES : MXCVT_PACK_LOW_FIRST;
    if (is_boolean(value_at(fields, "is_swizzled_scales"), true))
        scheme.scale_layout = MXCVT_SCALES_CUBLAS;
    scheme.label =
        text("%s%s%s%s", scheme.format, scheme.tensor_scale ? ", scaled" : "",
             scheme.scale_layout ? ", swizzled" : ", plain", tile ? compact_json(tile) : "");
    return in_tiles(files, COPY_OF(&scheme), tile);
}

static bool probe(const Files *files, Markers *markers) {
    markers->activation_scales = static_activation_scales;
    markers->weights = new_object();
    FOR_EACH (const Shard, shard, files->shards) {
        FOR_EACH_MEMBER (each, shard->metadata) {
            if (!has_key(shard->metadata, "tensor_names") || !string_of(each.value) ||
                !starts_with(string_of(each.value), "{\"_type\""))
                continue;
            Json *entry = metadata_object(shard, each.key);
            if (!equal(string_at(entry, "_type"), "Tensor")) {
                const Scheme *scheme = scheme_of(files, each.key, entry);
                if (!find_scheme(markers->schemes, scheme->label))
                    append(&markers->schemes, scheme);
                put(markers->weights, each.key,
                    OBJECT(MEMBER("format", new_string(scheme->label))));
            }
            release_json(entry);
        }
    }
    return length_of(markers->weights) > 0;
}

const Layout torchao_layout = {"torchao", .probe = probe, .owns_metadata = true, .fuses = true};
