#include "tensors.h"

#include "containers/gguf.h"
#include "foreign.h"
#include "support/message.h"

/* ---- Reading ---- */

static bool is_bytes(const Dtype *dtype) { return equal(dtype->name, "U8"); }

/* The library's format, with the types that the tensors turn out to have. */
static bool fit_types(mxcvt_format *format, const Encoded *encoded) {
    const Scheme *scheme = encoded->scheme;
    const Dtype *data = encoded->data->dtype, *scales = encoded->scales->dtype;
    if (is_wide(format->scale) && scheme->data_shape != AS_BYTES) {
        format->element = data->type;
        format->scale = is_bytes(scales) ? MXCVT_E8M0 : scales->type;
        return is_fp8(data->type) && (is_wide(format->scale) || format->scale == MXCVT_E8M0);
    }
    bool data_fits = data->type == format->element;
    if (scheme->data_shape == AS_WORDS)
        data_fits = equal(data->name, "U32");
    else if (scheme->data_shape == AS_BYTES || is_packed(scheme))
        data_fits = is_bytes(data) || equal(data->name, "I8");
    return data_fits &&
           (scales->type == format->scale || (is_bytes(scales) && !is_wide(format->scale)));
}

static Shape shape_from_data(const Encoded *encoded) {
    const Scheme *scheme = encoded->scheme;
    Shape shape = encoded->data->shape;
    if (shape.rank < 2 || scheme->data_shape == AS_GGUF)
        return shape;
    if (scheme->swaps_back || scheme->swaps_data)
        shape = swapped_shape(shape);
    if (scheme->data_shape == AS_BLOCKS) {
        shape.rank--;
        shape.dims[shape.rank - 1] *= shape.dims[shape.rank];
    }
    const size_t bits = scheme->packing == MXCVT_PACK_BYTES ? 8 : element_bits(scheme);
    shape.dims[shape.rank - 1] = shape.dims[shape.rank - 1] * encoded->data->dtype->bits / bits;
    return shape;
}

/* One for the weight, or one for each matrix of a stack. */
static bool is_lone(const Stored *scale, const Shape *weight) {
    const size_t count = shape_elements(&scale->shape);
    return count == 1 || (weight->rank == 3 && count == weight->dims[0]);
}

/* Only shapes tell some schemes apart, so a grid of the right size is not enough. */
static bool is_grid(const Encoded *encoded, const Shape *weight, size_t rows, size_t cols) {
    Shape shape = encoded->scales->shape;
    if (shape_elements(&shape) != rows * cols)
        return false;
    if (shape.rank < 2 || encoded->scheme->scale_layout != MXCVT_SCALES_ROW_MAJOR)
        return true;
    if (shape.rank == 4 && weight->rank == 2 && shape.dims[1] == 1 && shape.dims[3] == 1)
        return has_format(encoded->scheme, "fp8_block") && shape.dims[0] == rows;
    if (shape.rank == 2 && weight->rank == 3 && cols == 1 && shape.dims[0] == weight->dims[0])
        return true;
    return shape_cols(&shape) == (encoded->scheme->swaps_back ? encoded->matrix_rows : cols);
}

/* Whether no window cuts a tile, and a window's scales are few enough for its buffers. */
static bool suits_windows(const Scheme *scheme, mxcvt_type scale) {
    return !scheme->tile_rows || (MAX(scheme->tile_rows, scheme->tile_cols) <= COL_GRAIN &&
                                  scheme->tile_rows * scheme->tile_cols >= dtype_of(scale)->bits);
}

static bool fit_scales(Encoded *encoded, mxcvt_format format, const Shape *shape) {
    const Scheme *scheme = encoded->scheme;
    mxcvt_tensor *whole = &encoded->whole;
    const bool is_tall = format.block_rows > 1 && format.block_rows != MXCVT_WHOLE_AXIS;
    /* Other layouts tile each matrix of a stack by itself. */
    const bool has_several =
                   shape_rows(shape) > encoded->matrix_rows && scheme->data_shape != AS_BYTES,
               has_short_tiles = is_tall && encoded->matrix_rows % format.block_rows != 0;
    if (shape->rank > 2 && scheme->data_shape != AS_BYTES && format.scale_layout)
        return false;
    if ((has_several && has_short_tiles) || !suits_windows(scheme, format.scale) ||
        init_padded(whole, scheme, &format, shape) != MXCVT_OK)
        return scheme->tile_rows && !scheme->swaps_data &&
               init_padded(whole, scheme, &(mxcvt_format){.element = format.element}, shape) ==
                   MXCVT_OK &&
               is_grid(encoded, shape, whole->rows ? tile_row_of(encoded, whole->rows - 1) + 1 : 0,
                       divide_up(whole->cols, scheme->tile_cols));
    if (format.block_rows == MXCVT_WHOLE_AXIS)
        return is_lone(encoded->scales, shape) && encoded->scales->shape.rank < 4;
    return !encoded->scales || is_grid(encoded, shape, whole->scale_rows, whole->scale_cols);
}

/* `shape` is the one described, or has rank 0 until it is found. */
static bool fits(Encoded *encoded, Shape *shape) {
    const Scheme *scheme = encoded->scheme;
    const Stored *tensor_scale = encoded->tensor_scale;
    mxcvt_format format = scheme_format(scheme);
    if (!encoded->data || (scheme->scales && !(encoded->scales && fit_types(&format, encoded))))
        return false;
    if (shape->rank == 0)
        *shape = shape_from_data(encoded);
    if (shape->rank < 2 || (scheme->swaps_back && shape->rank != 3) ||
        (scheme->swaps_data && shape->rank != 2))
        return false;
    encoded->matrix_rows = shape->dims[shape->rank - 2] / MAX(scheme->chunks, 1);
    if (scheme->chunks && (shape->rank != 2 || shape->dims[0] % scheme->chunks != 0))
        return false;
    if (scheme->tensor_scale && !(tensor_scale && tensor_scale->dtype->type == MXCVT_F32 &&
                                  tensor_scale->size > 0 && is_lone(tensor_scale, shape)))
        return false;
    return fit_scales(encoded, format, shape) && encoded->whole.data_size == encoded->data->size;
}

/* Takes over the name. */
static Stored *find_tensor(Tensors tensors, char *name) {
    Stored *tensor = find_named(tensors, name, "");
    release(name);
    return tensor;
}

const Weight *claim_tensors(Tensors tensors, const char *name, const Scheme *scheme, Shape shape,
                            const Dtype *dtype) {
    Encoded found = {.scheme = scheme};
    Stored **const parts[] = {&found.data, &found.scales, &found.tensor_scale};
    const char *const suffixes[] = {scheme->data, scheme->scales, scheme->tensor_scale};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        *parts[i] =
            suffixes[i] ? find_tensor(tensors, tensor_name(scheme, name, suffixes[i])) : NULL;
    if ((found.data && found.data->claimed) ||
        !(scheme->integer_bits ? fit_integers(&found, tensors, name, &shape)
                               : fits(&found, &shape)))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (*parts[i])
            (*parts[i])->claimed = true;
    }
    if (found.zero_points)
        found.zero_points->claimed = true;
    if (scheme->input_scale)
        found.input_scale = find_tensor(tensors, input_scale_name(scheme, name));
    const float stored = found.matrix_rows ? stored_tensor_scale(&found, 0) : 1;
    found.whole.tensor_scale = scheme->divisor ? 1 / stored : stored;

    Weight *weight = stored_weight(text("%s", name), dtype, shape, COPY_OF(&found));
    weight->period = scales_each_matrix(&found) ? found.matrix_rows : 0;
    return as_stored_in(scheme, weight);
}

float lone_value(const Stored *tensor) {
    char stored[sizeof(float)];
    float value = 0;
    if (shape_elements(&tensor->shape) == 1 && is_wide(tensor->dtype->type)) {
        read_stored(tensor, stored, tensor->size, 0);
        cast(&value, MXCVT_F32, stored, tensor->dtype->type, 1);
    }
    return value;
}

float largest_input_scale(const Weight *weight) {
    float largest = 0;
    FOR_EACH (const Weight, part, weight->parts) {
        const float scale = largest_input_scale(part);
        largest = MAX(largest, scale);
    }
    if (weight->parts || weight->base)
        return weight->parts ? largest : largest_input_scale(weight->base);
    const Stored *scales = weight->encoded->input_scale;
    if (!scales || !scales->claimed || !is_wide(scales->dtype->type))
        return 0;
    for (uint64_t at = 0, size = scales->dtype->bits / 8; at < scales->size; at += size) {
        float stored, scale;
        read_stored(scales, &stored, size, at);
        cast(&scale, MXCVT_F32, &stored, scales->dtype->type, 1);
        scale = weight->encoded->scheme->divisor ? 1 / scale : scale;
        largest = MAX(scale, largest);
    }
    return largest;
}

/* ---- Writing ---- */

/* With the weight's leading axes, in place of the rows that they fold into. */
static Shape with_cols(Shape shape, size_t cols) {
    shape.dims[shape.rank - 1] = cols;
    return shape;
}

static Stored *add_data(Shard *shard, const Weight *weight, const Encoded *out) {
    const mxcvt_tensor *whole = &out->whole;
    const Dtype *dtype = dtype_of(whole->format.element);
    Shape shape = {2, {whole->rows, whole->row_bytes}};
    switch (out->scheme->data_shape) {
    case AS_MATRIX: break;
    case AS_WORDS:
        dtype = dtype_named("U32");
        shape = with_cols(weight->shape, whole->row_bytes / 4);
        break;
    case AS_BLOCKS:
        shape = with_cols(weight->shape, whole->scale_cols);
        shape.dims[shape.rank++] = whole->row_bytes / whole->scale_cols;
        break;
    case AS_BYTES:
        dtype = dtype_of(MXCVT_NONE);
        shape = (Shape){1, {whole->data_size}};
        break;
    case AS_GGUF:
        dtype = gguf_dtype_for(out->scheme->format);
        shape = weight->shape;
        break;
    }
    return add_stored(shard, tensor_name(out->scheme, weight->name, out->scheme->data), dtype,
                      out->scheme->swaps_data ? swapped_shape(shape) : shape);
}

static Stored *add_scales(Shard *shard, const Weight *weight, const Encoded *out) {
    const Scheme *scheme = out->scheme;
    const mxcvt_tensor *whole = &out->whole;
    const mxcvt_format *format = &whole->format;
    Shape shape = {2, {whole->scale_rows, whole->scale_cols}};
    if (format->block_rows == MXCVT_WHOLE_AXIS)
        shape = (Shape){.rank = scheme->boxes_scalars, .dims = {1}};
    else if (scheme->data_shape == AS_BLOCKS || scheme->data_shape == AS_WORDS)
        shape = with_cols(weight->shape, whole->scale_cols);
    else if (scheme->scales_broadcast)
        shape =
            (Shape){format->block_rows == 1 ? 1 : 4, {whole->scale_rows, 1, whole->scale_cols, 1}};
    /* E8M0 goes as bytes: a loader that copies F8_E8M0 into its uint8 would convert the values. */
    const bool as_bytes = format->scale == MXCVT_E8M0 || scheme->data_shape == AS_WORDS;
    return add_stored(shard, tensor_name(scheme, weight->name, scheme->scales),
                      dtype_of(as_bytes ? MXCVT_NONE : format->scale), shape);
}

Encoded add_tensors(Shard *shard, const Weight *weight, const Scheme *scheme,
                    const Dtype *model_dtype) {
    mxcvt_format format = scheme_format(scheme);
    /* An engine rounds these scales to the model's type, so the elements must be made with that. */
    const mxcvt_type usual = (model_dtype ? model_dtype : weight->dtype)->type;
    if (scheme->scales_like_model && is_wide(format.scale) && is_wide(usual))
        format.scale = usual;
    Encoded out = {.scheme = scheme, .matrix_rows = matrix_rows_of(weight)};
    check(init_padded(&out.whole, scheme, &format, &weight->shape), weight->name);

    out.data = add_data(shard, weight, &out);
    if (scheme->scales)
        out.scales = add_scales(shard, weight, &out);
    const size_t count = scheme->data_shape == AS_GGUF ? count_matrices(weight) : 1;
    if (scheme->tensor_scale)
        out.tensor_scale =
            add_stored(shard, tensor_name(scheme, weight->name, scheme->tensor_scale),
                       dtype_of(MXCVT_F32), (Shape){scheme->boxes_scalars, {count}});
    return out;
}

Encoded add_tensors_like(Shard *shard, const Encoded *other) {
    Encoded out = *other;
    Stored **const parts[] = {&out.data, &out.scales, &out.tensor_scale};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (*parts[i])
            *parts[i] =
                add_stored(shard, (*parts[i])->name, (*parts[i])->dtype, (*parts[i])->shape);
    }
    return out;
}

uint64_t size_in_scheme(const Weight *weight, const Scheme *scheme, const Dtype *model_dtype) {
    Shard scratch = {0};
    const Encoded out = add_tensors(&scratch, weight, scheme, model_dtype);
    const uint64_t size = encoded_size(&out);
    release_names(&out);
    release_list(scratch.tensors);
    return size;
}

void release_names(const Encoded *out) {
    const Stored *const parts[] = {out->data, out->scales, out->tensor_scale};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        release(parts[i] ? (char *)parts[i]->name : NULL);
}
