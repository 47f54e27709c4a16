#include "quantized.h"

#include "markers.h"
#include "support/message.h"

/* What describes a quantized module's activations or repeats its shape, and the KV cache's scales.
 * They mean nothing once the weights are decoded. */
static const char *const module_extras[] = {
    "*.input_scale",      "*.input_global_scale", "*.input_zero_point",  "*.output_scale",
    "*.activation_scale", "*.weight_shape",       "*.weight_zero_point", NULL};
static const char *const cache_scales[] = {"*.[qkv]_scale", "*.kv_scale", "*.prob_scale", NULL};
/* What changes a weight's values in a way that is not decoded here. */
static const char *const refused[] = {"*.pre_quant_scale", "*.weight_g_idx", NULL};
/* What some layout puts after a weight's name, less any ".weight", to name its scales. */
static const char *const scale_suffixes[] = {
    ".weight_scale", ".weight_scale_inv", ".scale_weight", ".scale", ".weight.mxcvt_scales",
    "_scale",        "_scale_inv",        ".mxcvt_scales"};

/* ---- Fitting a scheme to tensors ---- */

static bool is_bytes(const Dtype *dtype) { return dtype == dtype_of(MXCVT_NONE); }

/* The library's format, with the types that the tensors turn out to have. */
static bool fit_types(mxcvt_format *format, const Encoded *encoded) {
    const Dtype *data = encoded->data->dtype, *scales = encoded->scales->dtype;
    *format = scheme_format(encoded->scheme);
    if (is_wide(format->scale) && encoded->scheme->layout != LAYOUT_MXCVT) {
        format->element = data->type;
        format->scale = scales->type;
        return scales->type != MXCVT_NONE;
    }
    const bool packed = format->element == MXCVT_E2M1 || encoded->scheme->layout == LAYOUT_MXCVT;
    const bool data_fits = packed ? is_bytes(data) : data->type == format->element;
    return data_fits &&
           (scales->type == format->scale || (is_bytes(scales) && !is_wide(format->scale)));
}

static Shape shape_from_data(const Encoded *encoded, const mxcvt_format *format) {
    Shape shape = encoded->data->shape;
    if (encoded->scheme->layout == LAYOUT_GPT_OSS && shape.rank > 1) { /* [..., blocks, 16] */
        shape.rank--;
        shape.dims[shape.rank - 1] *= shape.dims[shape.rank];
    }
    if (format->element == MXCVT_E2M1 && shape.rank > 0)
        shape.dims[shape.rank - 1] *= 2;
    return shape;
}

/* `shape` is the one described, or has rank 0 until it is found. */
static bool fits(Encoded *encoded, Shape *shape) {
    const Scheme *scheme = encoded->scheme;
    mxcvt_format format;
    if (!encoded->data || !encoded->scales || !fit_types(&format, encoded))
        return false;
    const Stored *tensor_scale = encoded->tensor_scale;
    if (scheme->tensor_scale && !(tensor_scale && tensor_scale->dtype->type == MXCVT_F32 &&
                                  tensor_scale->size == sizeof(float)))
        return false;
    if (shape->rank == 0)
        *shape = shape_from_data(encoded, &format);
    /* Other layouts tile each matrix of a stack by itself. */
    if (shape->rank < 2 ||
        (shape->rank > 2 && format.block_rows == 128 && scheme->layout != LAYOUT_MXCVT &&
         shape->dims[shape->rank - 2] % 128 != 0))
        return false;

    const size_t padding = MAX(scheme->padding, 1);
    mxcvt_tensor *whole = &encoded->whole;
    if (mxcvt_tensor_init(whole, &format, round_up(shape_rows(shape), padding),
                          round_up(shape_cols(shape), padding)) != MXCVT_OK)
        return false;
    const Shape *scales = &encoded->scales->shape;
    return whole->data_size == encoded->data->size && whole->scales_size == encoded->scales->size &&
           (scales->rank < 2 || format.scale_layout != MXCVT_SCALES_ROW_MAJOR ||
            shape_cols(scales) == whole->scale_cols);
}

/* NULL unless the checkpoint holds that weight in that scheme. */
static Weight *claim(const Checkpoint *checkpoint, const char *name, const Scheme *scheme,
                     Shape shape, const Dtype *dtype) {
    const List *tensors = &checkpoint->tensors;
    Encoded found = {
        .scheme = scheme,
        .data = find_named(tensors, name, scheme->data),
        .scales = find_named(tensors, name, scheme->scales),
        .tensor_scale =
            scheme->tensor_scale ? find_named(tensors, name, scheme->tensor_scale) : NULL,
    };
    if (!fits(&found, &shape))
        return NULL;
    found.data->claimed = found.scales->claimed = true;
    if (found.tensor_scale) {
        float stored;
        read_stored(found.tensor_scale, &stored, sizeof stored, 0);
        found.whole.tensor_scale = scheme->divisor ? 1 / stored : stored;
        found.tensor_scale->claimed = true;
    }
    Weight *weight =
        stored_weight(name, dtype, shape, memcpy(allocate(sizeof found), &found, sizeof found));
    return scheme->layout == LAYOUT_GPT_OSS ? transposed(weight) : weight;
}

/* ---- Finding the weights ---- */

static void claim_described(Checkpoint *checkpoint, const Markers *markers,
                            const Dtype *model_dtype) {
    FOR_EACH_MEMBER (described, markers->weights) {
        const char *name = described.key;
        const Json *description = described.value;
        const char *format = string_at(description, "format");
        const Scheme *scheme = find_scheme(&markers->schemes, format);
        if (!scheme)
            fail("%s: %s is in the format %s, which this version cannot read", checkpoint->path,
                 name, format ? format : "(none)");
        const Json *dims = value_at(description, "shape");
        const Dtype *dtype = dtype_named(string_at(description, "dtype"));
        const Weight *weight = claim(checkpoint, text("%s", name), scheme,
                                     dims ? parse_shape(dims, checkpoint->path, name) : (Shape){0},
                                     dtype && is_wide(dtype->type) ? dtype : model_dtype);
        if (!weight)
            fail("%s: the tensors of %s are missing or do not fit %s; the checkpoint is damaged",
                 checkpoint->path, name, format);
        append(&checkpoint->weights, weight);
    }
    release_json(markers->weights);
}

static void claim_by_scales(Checkpoint *checkpoint, const Markers *markers,
                            const Dtype *model_dtype) {
    FOR_EACH (const Stored, tensor, checkpoint->tensors) {
        FOR_EACH (const Scheme, scheme, markers->schemes) {
            if (tensor->claimed || !ends_with(tensor->name, scheme->scales))
                continue;
            const Weight *weight = claim(checkpoint, without_suffix(tensor->name, scheme->scales),
                                         scheme, (Shape){0}, model_dtype);
            if (weight)
                append(&checkpoint->weights, weight);
        }
    }
}

/* Codes that were copied without their scales being applied would be a ruined model. */
static bool looks_quantized(const Checkpoint *checkpoint, const Stored *tensor) {
    if (ends_with(tensor->name, ".weight_packed") || ends_with(tensor->name, "_proj_blocks"))
        return true;
    if (tensor->dtype->bits > 8 || tensor->shape.rank == 0)
        return false;
    /* ComfyUI's files may hold plain FP8 too. */
    if (checkpoint->layout != LAYOUT_NONE && checkpoint->layout != LAYOUT_MXCVT &&
        checkpoint->layout != LAYOUT_COMFYUI && ends_with(tensor->name, ".weight"))
        return true;
    const char *stem = without_suffix(tensor->name, ".weight");
    for (size_t i = 0; i < COUNT_OF(scale_suffixes); i++) {
        if (find_named(&checkpoint->tensors, stem, scale_suffixes[i]))
            return true;
    }
    return false;
}

/* The name is not enough, since a model may have a parameter of its own called output_scale. */
static bool is_obsolete(const Checkpoint *checkpoint, const Stored *tensor) {
    if (matches_any(tensor->name, cache_scales))
        return checkpoint->layout != LAYOUT_COMFYUI && shape_elements(&tensor->shape) == 1;
    if (!matches_any(tensor->name, module_extras))
        return false;
    const char *module = without_suffix(tensor->name, strrchr(tensor->name, '.'));
    return find_named(&checkpoint->tensors, module, ".weight_scale") ||
           find_named(&checkpoint->tensors, module, ".weight_scale_inv");
}

static void add_unclaimed(Checkpoint *checkpoint, Stored *tensor) {
    const char *path = tensor->shard->file.path;
    const bool foreign = checkpoint->layout != LAYOUT_NONE && checkpoint->layout != LAYOUT_MXCVT;
    if (foreign && is_obsolete(checkpoint, tensor))
        return;
    if (foreign && matches_any(tensor->name, refused))
        fail("%s: %s changes the weights in a way that mxcvt cannot undo; use the original model",
             path, tensor->name);
    if (looks_quantized(checkpoint, tensor)) {
        if (checkpoint->layout == LAYOUT_NONE)
            fail("%s: %s is quantized, but nothing says how; name the folder that has its "
                 "config.json",
                 path, tensor->name);
        fail("%s: %s has no scales that fit the %s layout; use the original model", path,
             tensor->name, layout_name(checkpoint->layout));
    }
    append(&checkpoint->weights,
           stored_weight(tensor->name, tensor->dtype, tensor->shape, NEW(Encoded, .data = tensor)));
}

/* Without a config: the wide type that most of what is not a scale has. */
static const Dtype *find_model_dtype(const Checkpoint *checkpoint) {
    if (config_dtype(checkpoint))
        return config_dtype(checkpoint);
    size_t elements[MXCVT_BF16 + 1] = {0};
    mxcvt_type most = MXCVT_BF16;
    FOR_EACH (const Stored, tensor, checkpoint->tensors) {
        const mxcvt_type type = tensor->dtype->type;
        if (is_wide(type) && !strstr(tensor->name, "_scale") &&
            (elements[type] += shape_elements(&tensor->shape)) > elements[most])
            most = type;
    }
    return dtype_of(most);
}

void find_weights(Checkpoint *checkpoint) {
    const Markers markers = read_markers(checkpoint);
    checkpoint->layout = markers.layout;
    (markers.weights ? claim_described : claim_by_scales)(checkpoint, &markers,
                                                          find_model_dtype(checkpoint));
    FOR_EACH (Stored, tensor, checkpoint->tensors) {
        if (!tensor->claimed)
            add_unclaimed(checkpoint, tensor);
    }
    const char *twice = sort_by_name(&checkpoint->weights);
    if (twice)
        fail("%s: holds %s both plain and quantized; the checkpoint is damaged", checkpoint->path,
             twice);
}
