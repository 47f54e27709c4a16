/* Checks options, buffers, tensors and rows. */
#include "check.h"

static bool is_unset_or_usable(float scale) {
    return (opaque_bits_of(scale) & F32_MAGNITUDE) == 0 || is_positive_finite(scale);
}

mxcvt_status mxcvt_check_options(Call *call, const mxcvt_options *options) {
    static const mxcvt_options defaults;
    call->options = options = options ? options : &defaults;
    if (!is_zero(options->reserved, sizeof options->reserved))
        return MXCVT_ERROR_RESERVED;
    if (options->pool && !is_zero(options->pool->reserved, sizeof options->pool->reserved))
        return MXCVT_ERROR_RESERVED;
    if (options->pool && !options->pool->parallel_for)
        return MXCVT_ERROR_NULL_POINTER;
    if ((unsigned)options->rounding >= ROUNDING_COUNT)
        return MXCVT_ERROR_ROUNDING;
    if ((unsigned)options->overflow > MXCVT_OVERFLOW_NONFINITE)
        return MXCVT_ERROR_OVERFLOW_MODE;
    if ((unsigned)options->scale_rule > MXCVT_SCALE_SEARCH_SUBNORMAL)
        return MXCVT_ERROR_SCALE_RULE;
    if (!is_unset_or_usable(options->amax) || !is_unset_or_usable(options->tensor_scale))
        return MXCVT_ERROR_SCALE_VALUE;
    call->kernels =
        (unsigned)options->isa < ISA_COUNT ? mxcvt_machine()->usable[options->isa] : NULL;
    if (!call->kernels)
        return options->isa == MXCVT_ISA_AUTO ? MXCVT_ERROR_ISA_ENVIRONMENT : MXCVT_ERROR_ISA;
    return MXCVT_OK;
}

static mxcvt_status check_range(const mxcvt_rows *wanted, size_t tensor_rows) {
    if (!is_zero(wanted->reserved, sizeof wanted->reserved))
        return MXCVT_ERROR_RESERVED;
    if (wanted->first > tensor_rows)
        return MXCVT_ERROR_ROW_RANGE;
    const size_t room = tensor_rows - wanted->first;
    if (!wanted->indices)
        return wanted->count <= room ? MXCVT_OK : MXCVT_ERROR_ROW_RANGE;
    if (wanted->count > PTRDIFF_MAX / sizeof *wanted->indices)
        return MXCVT_ERROR_TOO_LARGE;
    for (size_t i = 0; i < wanted->count; i++) {
        uint64_t index;
        memcpy(&index, (const uint8_t *)wanted->indices + i * sizeof index, sizeof index);
        if (index >= room)
            return MXCVT_ERROR_ROW_RANGE;
    }
    return MXCVT_OK;
}

/* From all rows to those wanted. */
static mxcvt_status select_rows(Matrix *m, const mxcvt_rows *wanted) {
    Rows *rows = &m->rows;
    Geometry *g = &m->geometry;
    const size_t tensor_rows = rows->count;
    TRY(check_range(wanted, tensor_rows));
    rows->count = wanted->count;
    rows->map = (RowMap){wanted->first, (const uint8_t *)wanted->indices};
    if (rows->count < 2) /* a band, which is cheaper */
        rows->map = (RowMap){rows->count ? stored_row(rows->map, 0) : 0, NULL};
    g->scattered = rows->map.indices != NULL;
    if (is_one_block(g))
        return MXCVT_OK;

    const size_t within = g->block_rows - 1, end = rows->map.first + rows->count;
    const bool starts_a_block = !rows->map.indices && (rows->map.first & within) == 0;
    rows->cuts_blocks = within && !(starts_a_block && ((end & within) == 0 || end == tensor_rows));
    if (starts_a_block)
        g->blocks_down = (rows->count + within) >> rows->shift;
    else
        take_rows_singly(m);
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
    const unsigned beyond_any_row = 8 * sizeof(size_t) - 1;
    matrix->rows =
        (Rows){.count = tensor->rows,
               .shift = is_one_block(g) ? beyond_any_row : (unsigned)__builtin_ctz(g->block_rows)};
    if (rows)
        TRY(select_rows(matrix, rows));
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
