#include "tensors.h"

#include "support/message.h"

/* ---- Reading ---- */

static bool is_bytes(const Dtype *dtype) { return dtype == dtype_of(MXCVT_NONE); }

/* The library's format, with the types that the tensors turn out to have. */
static bool fit_types(mxcvt_format *format, const Encoded *encoded) {
    const Dtype *data = encoded->data->dtype, *scales = encoded->scales->dtype;
    *format = scheme_format(encoded->scheme);
    if (is_wide(format->scale) && encoded->scheme->data_shape != AS_BYTES) {
        format->element = data->type;
        format->scale = scales->type;
        return scales->type != MXCVT_NONE;
    }
    const bool packed = format->element == MXCVT_E2M1 || encoded->scheme->data_shape == AS_BYTES;
    const bool data_fits = packed ? is_bytes(data) : data->type == format->element;
    return data_fits &&
           (scales->type == format->scale || (is_bytes(scales) && !is_wide(format->scale)));
}

static Shape shape_from_data(const Encoded *encoded, const mxcvt_format *format) {
    Shape shape = encoded->data->shape;
    if (encoded->scheme->data_shape == AS_BLOCKS && shape.rank > 1) {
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
        (shape->rank > 2 && format.block_rows == 128 && scheme->data_shape != AS_BYTES &&
         shape->dims[shape->rank - 2] % 128 != 0))
        return false;

    mxcvt_tensor *whole = &encoded->whole;
    if (init_padded(whole, scheme, &format, shape) != MXCVT_OK)
        return false;
    const Shape *scales = &encoded->scales->shape;
    return whole->data_size == encoded->data->size && whole->scales_size == encoded->scales->size &&
           (scales->rank < 2 || format.scale_layout != MXCVT_SCALES_ROW_MAJOR ||
            shape_cols(scales) == whole->scale_cols);
}

const Weight *claim_tensors(const List *tensors, const char *name, const Scheme *scheme,
                            Shape shape, const Dtype *dtype) {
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
    Weight *weight = stored_weight(name, dtype, shape, COPY_OF(&found));
    return scheme->transposed ? transposed(weight) : weight;
}

/* ---- Writing ---- */

/* With the weight's leading axes, in place of the rows that they fold into. */
static Shape with_cols(Shape shape, size_t cols) {
    shape.dims[shape.rank - 1] = cols;
    return shape;
}

Encoded add_tensors(Shard *shard, const Weight *weight, const Scheme *scheme,
                    const Dtype *model_dtype) {
    mxcvt_format format = scheme_format(scheme);
    /* An engine rounds these scales to the model's type, so the elements must be made with that. */
    if (scheme->scales_like_model && is_wide(format.scale))
        format.scale = (model_dtype ? model_dtype : weight->dtype)->type;
    Encoded out = {.scheme = scheme};
    const mxcvt_tensor *whole = &out.whole;
    check(init_padded(&out.whole, scheme, &format, &weight->shape), weight->name);

    const Shape single = {.rank = scheme->boxes_scalars, .dims = {1}};
    Shape data = {2, {whole->rows, whole->row_bytes}},
          scales = {2, {whole->scale_rows, whole->scale_cols}};
    if (scheme->data_shape == AS_BYTES) {
        data = (Shape){1, {whole->data_size}};
    } else if (scheme->data_shape == AS_BLOCKS) {
        data = scales = with_cols(weight->shape, whole->scale_cols);
        data.dims[data.rank++] = whole->row_bytes / whole->scale_cols;
    }
    out.data =
        add_stored(shard, text("%s%s", weight->name, scheme->data),
                   dtype_of(scheme->data_shape == AS_BYTES ? MXCVT_NONE : format.element), data);
    /* E8M0 goes as bytes: a loader that copies F8_E8M0 into its uint8 would convert the values. */
    out.scales = add_stored(shard, text("%s%s", weight->name, scheme->scales),
                            dtype_of(format.scale == MXCVT_E8M0 ? MXCVT_NONE : format.scale),
                            format.block_rows == MXCVT_WHOLE_AXIS ? single : scales);
    if (scheme->tensor_scale)
        out.tensor_scale = add_stored(shard, text("%s%s", weight->name, scheme->tensor_scale),
                                      dtype_of(MXCVT_F32), single);
    return out;
}
