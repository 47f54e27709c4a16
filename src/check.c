#include "check.h"

#include "driver/dispatch.h"

static bool is_unset_or_usable(float scale) {
    return (bits_of(scale) & F32_MAGNITUDE) == 0 || is_positive_finite(scale);
}

mxcvt_status mxcvt_check_options(Call *call, const mxcvt_options *options) {
    static const mxcvt_options defaults;
    call->options = options = options ? options : &defaults;
    if (!is_zero(options->reserved, sizeof options->reserved))
        return MXCVT_ERROR_RESERVED;
    if ((unsigned)options->rounding >= ROUNDING_COUNT)
        return MXCVT_ERROR_ROUNDING;
    if ((unsigned)options->overflow > MXCVT_OVERFLOW_NONFINITE)
        return MXCVT_ERROR_OVERFLOW_MODE;
    if ((unsigned)options->scale_rule > MXCVT_SCALE_SEARCH_SUBNORMAL)
        return MXCVT_ERROR_SCALE_RULE;
    if (!is_unset_or_usable(options->amax) || !is_unset_or_usable(options->tensor_scale))
        return MXCVT_ERROR_SCALE_VALUE;
    return mxcvt_find_kernels(&call->kernels, options->isa);
}

static bool overlap(Buffer a, Buffer b) {
    const uintptr_t distance = (uintptr_t)b.start - (uintptr_t)a.start;
    return a.size > 0 && b.size > 0 && (distance < a.size || -distance < b.size);
}

mxcvt_status mxcvt_check_buffers(const Buffer *buffers, size_t count, size_t outputs) {
    for (size_t i = 0; i < count; i++) {
        if (!buffers[i].start && buffers[i].size > 0)
            return MXCVT_ERROR_NULL_POINTER;
    }
    for (size_t i = 0; i < outputs; i++) {
        for (size_t j = i + 1; j < count; j++) {
            if (overlap(buffers[i], buffers[j]))
                return MXCVT_ERROR_OVERLAP;
        }
    }
    return MXCVT_OK;
}

/* From the first element to the last, gaps between rows included. */
static mxcvt_status find_extent(size_t *bytes, const Matrix *m) {
    const size_t rows = m->rows.count, cols = m->tensor->cols;
    *bytes = 0;
    if (rows > 0 && cols > 0 &&
        (__builtin_mul_overflow(rows - 1, m->stride, bytes) ||
         __builtin_add_overflow(*bytes, cols, bytes) ||
         __builtin_mul_overflow(*bytes, source_bytes(m->type), bytes) || *bytes > PTRDIFF_MAX))
        return MXCVT_ERROR_TOO_LARGE;
    return MXCVT_OK;
}

static mxcvt_status check_struct(const mxcvt_tensor *tensor) {
    if (!tensor)
        return MXCVT_ERROR_NULL_POINTER;
    return is_zero(tensor->reserved, sizeof tensor->reserved) ? MXCVT_OK : MXCVT_ERROR_RESERVED;
}

ALWAYS_INLINE mxcvt_status check_sizes(Matrix *matrix, const mxcvt_tensor *tensor,
                                       const mxcvt_rows *rows) {
    const Geometry *g = &matrix->geometry;
    TRY(mxcvt_find_geometry(&matrix->geometry, &tensor->format, tensor->rows, tensor->cols));
    if (tensor->row_bytes != g->row_bytes || tensor->scale_rows != g->scale_rows ||
        tensor->scale_cols != g->scale_cols)
        return MXCVT_ERROR_TENSOR_GEOMETRY;
    if (tensor->data_size < g->data_size || tensor->scales_size < g->scales_size)
        return MXCVT_ERROR_SHORT_BUFFER;
    matrix->tensor = tensor;
    matrix->data_buffer = (Buffer){tensor->data, g->data_size};
    matrix->scales_buffer = (Buffer){tensor->scales, g->scales_size};
    matrix->rows = all_rows(g, tensor->rows);
    if (rows)
        TRY(mxcvt_select_rows(&matrix->rows, &matrix->geometry, rows));
    const uint8_t *indices = matrix->rows.map.indices;
    matrix->index_buffer = (Buffer){indices, indices ? matrix->rows.count * sizeof(int64_t) : 0};
    return MXCVT_OK;
}

mxcvt_status mxcvt_check_tensor(Matrix *matrix, const mxcvt_tensor *tensor,
                                const mxcvt_rows *rows) {
    TRY(check_struct(tensor));
    return check_sizes(matrix, tensor, rows);
}

mxcvt_status mxcvt_check_matrix(Matrix *matrix, const mxcvt_tensor *tensor, const mxcvt_rows *rows,
                                const void *wide_data, mxcvt_type wide, size_t row_stride) {
    TRY(check_struct(tensor));
    if (!is_source(wide))
        return MXCVT_ERROR_WIDE_TYPE;
    TRY(check_sizes(matrix, tensor, rows));
    matrix->type = wide;
    matrix->wide = as_staged(wide);
    matrix->stride = row_stride ? row_stride : tensor->cols;
    if (matrix->stride < tensor->cols)
        return MXCVT_ERROR_ROW_STRIDE;
    matrix->wide_buffer.start = wide_data;
    return find_extent(&matrix->wide_buffer.size, matrix);
}
