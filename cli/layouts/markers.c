#include "markers.h"

#include "support/message.h"

enum { MAX_MARKER_BYTES = 1 << 16 };

static Json *metadata_object(const Shard *shard, const char *key) {
    const char *json = string_at(shard->metadata, key);
    return json ? parse_object(json, strlen(json), text("%s: metadata %s", shard->file.path, key))
                : NULL;
}

static Json *own_descriptions(const Checkpoint *checkpoint) {
    Json *weights = new_object();
    FOR_EACH (const Shard, shard, checkpoint->shards) {
        Json *own = metadata_object(shard, OWN_METADATA_KEY);
        if (own && count_at(own, "version") > MXCVT_LAYOUT_VERSION)
            fail("%s: written by a newer mxcvt, in layout version %zu; upgrade", shard->file.path,
                 count_at(own, "version"));
        if (own && (count_at(own, "version") == 0 || !is_object(value_at(own, "tensors"))))
            fail("%s: its mxcvt metadata is damaged", shard->file.path);
        FOR_EACH_MEMBER (weight, value_at(own, "tensors"))
            put(weights, weight.key, retain_json(weight.value));
        release_json(own);
    }
    return weights;
}

static Json *comfy_descriptions(const Checkpoint *checkpoint) {
    Json *weights = new_object();
    FOR_EACH (const Shard, shard, checkpoint->shards) {
        Json *layers = value_at(metadata_object(shard, COMFY_METADATA_KEY), "layers");
        FOR_EACH_MEMBER (layer, layers)
            put(weights, text("%s.weight", layer.key), retain_json(layer.value));
    }
    FOR_EACH (Stored, tensor, checkpoint->tensors) {
        if (!ends_with(tensor->name, ".comfy_quant"))
            continue;
        const char *subject = text("%s: %s", tensor->shard->file.path, tensor->name);
        if (tensor->size > MAX_MARKER_BYTES)
            fail("%s: larger than the limit of %d bytes", subject, MAX_MARKER_BYTES);
        char *json = allocate(tensor->size + 1);
        read_stored(tensor, json, tensor->size, 0);
        put(weights, text("%s.weight", without_suffix(tensor->name, ".comfy_quant")),
            parse_object(json, tensor->size, subject));
        tensor->claimed = true;
    }
    return weights;
}

_Noreturn static void refuse(const Checkpoint *checkpoint, const char *what) {
    fail("%s: quantized with %s, which mxcvt cannot read; use the original model", checkpoint->path,
         what);
}

static bool is_128_square(Json *block) {
    return length_of(block) == 2 && count_of(item_at(block, 0)) == 128 &&
           count_of(item_at(block, 1)) == 128;
}

static bool describes(const Json *weights, const Scheme *scheme) {
    const Json *block = value_at(weights, "block_structure");
    return equal(string_at(weights, "type"), "float") &&
           !is_boolean(value_at(weights, "symmetric"), false) &&
           count_at(weights, "num_bits") == (scheme_format(scheme).element == MXCVT_E2M1 ? 4 : 8) &&
           equal(string_at(weights, "strategy"), scheme->weights.name) &&
           count_at(weights, "group_size") == scheme->weights.group_size &&
           (!is_array(block) || is_128_square((Json *)block));
}

static List declared_schemes(const Checkpoint *checkpoint, const Json *config) {
    const char *sparsity = string_at(value_at(config, "sparsity_config"), "format");
    if (sparsity && !equal(sparsity, "dense"))
        refuse(checkpoint, sparsity);
    if (length_of(value_at(config, "transform_config")) > 0)
        refuse(checkpoint, "compressed-tensors transforms");

    const List known = schemes_of(LAYOUT_COMPRESSED_TENSORS);
    List declared = {0};
    FOR_EACH_MEMBER (group, value_at(config, "config_groups")) {
        const Json *weights = value_at(group.value, "weights");
        bool readable = !is_object(weights);
        FOR_EACH (const Scheme, scheme, known) {
            if (describes(weights, scheme) && !find_scheme(&declared, scheme->format))
                append(&declared, scheme);
            readable |= describes(weights, scheme);
        }
        if (!readable)
            refuse(checkpoint, text("the compressed-tensors scheme %s", compact_json(weights)));
    }
    return declared;
}

static Markers any_scheme_of(Layout layout) { return (Markers){layout, schemes_of(layout), NULL}; }

static Markers config_markers(const Checkpoint *checkpoint, const Json *config) {
    const char *method = string_at(config, "quant_method");
    Json *block = value_at(config, "weight_block_size");
    if (equal(method, "compressed-tensors"))
        return (Markers){LAYOUT_COMPRESSED_TENSORS, declared_schemes(checkpoint, config), NULL};
    if (equal(method, "mxfp4"))
        return any_scheme_of(LAYOUT_GPT_OSS);
    if (equal(method, "modelopt"))
        return any_scheme_of(LAYOUT_MODELOPT);
    if (!equal(method, "fp8"))
        refuse(checkpoint, method ? method : "an unnamed method");
    if (is_array(block) && !is_128_square(block))
        refuse(checkpoint, text("FP8 blocks of %s", compact_json(block)));
    return any_scheme_of(LAYOUT_FP8);
}

Markers read_markers(const Checkpoint *checkpoint) {
    Json *described = own_descriptions(checkpoint);
    if (length_of(described) > 0)
        return (Markers){LAYOUT_MXCVT, schemes_of(LAYOUT_MXCVT), described};
    described = comfy_descriptions(checkpoint);
    if (length_of(described) > 0)
        return (Markers){LAYOUT_COMFYUI, schemes_of(LAYOUT_COMFYUI), described};
    if (checkpoint->is_folder && exists(join_path(checkpoint->path, MODELOPT_CONFIG_NAME)))
        return any_scheme_of(LAYOUT_MODELOPT);
    const Json *config = model_setting(checkpoint, "quantization_config");
    if (length_of(config) > 0)
        return config_markers(checkpoint, config);

    /* No other layout uses this name. */
    FOR_EACH (const Stored, tensor, checkpoint->tensors) {
        if (ends_with(tensor->name, ".weight_scale_inv"))
            return any_scheme_of(LAYOUT_FP8);
    }
    return any_scheme_of(LAYOUT_NONE);
}
