/* The calls of calibrated rounding. */
#include <stdlib.h>

#include "check.h"

/* It keeps the feedback far from overflow, and so from NaNs, whose bits differ among CPUs. */
enum { VALUE_LIMIT = (127 + 32) << 23 };

static bool can_calibrate(const mxcvt_format *format, const Geometry *g) {
    return mxcvt_types[format->element].bits < 8 && format->scale != MXCVT_NONE &&
           g->block_rows == 1 && (g->block_cols == 16 || g->block_cols == 32);
}

mxcvt_status mxcvt_calibration_create(mxcvt_calibration **calibration, const mxcvt_format *format,
                                      size_t cols, const float *mean_squares, const float *factors,
                                      size_t rank) {
    Geometry geometry;
    if (!calibration || !format || (cols > 0 && (!mean_squares || (rank > 0 && !factors))))
        return MXCVT_ERROR_NULL_POINTER;
    TRY(mxcvt_find_geometry(&geometry, format, 1, cols));
    if (!can_calibrate(format, &geometry))
        return MXCVT_ERROR_CALIBRATION;
    if (rank > MXCVT_MAX_RANK)
        return MXCVT_ERROR_STATISTICS;
    mxcvt_status status;
    IN_DEFAULT_FP_MODE(
        status = mxcvt_make_calibration(calibration, &geometry, cols, mean_squares, factors, rank));
    return status;
}

void mxcvt_calibration_free(mxcvt_calibration *calibration) { free(calibration); }

static mxcvt_status check_calibration(const mxcvt_calibration *c, const Matrix *m,
                                      mxcvt_options options) {
    if (!c)
        return MXCVT_ERROR_NULL_POINTER;
    if (!can_calibrate(&m->tensor->format, &m->geometry) || c->cols != m->tensor->cols ||
        c->block != m->geometry.block_cols)
        return MXCVT_ERROR_CALIBRATION;
    if (options.rounding != MXCVT_ROUND_NEAREST ||
        (options.scale_rule != MXCVT_SCALE_DEFAULT && !is_search(options.scale_rule)))
        return MXCVT_ERROR_SCALE_RULE;
    if (options.scale_rule == MXCVT_SCALE_SEARCH) /* which FP6 has only here */
        options.scale_rule = MXCVT_SCALE_DEFAULT;
    return mxcvt_check_scale_rule(m, &options);
}

mxcvt_status mxcvt_quantize_calibrated(mxcvt_tensor *dst, const void *src, mxcvt_type src_type,
                                       const mxcvt_calibration *calibration,
                                       const mxcvt_options *options) {
    Call call;
    Matrix m;
    TRY(mxcvt_check_options(&call, options));
    TRY(mxcvt_check_matrix(&m, dst, NULL, src, src_type, call.options->row_stride));
    const Buffer buffers[] = {m.data_buffer, m.scales_buffer, m.wide_buffer};
    TRY(check_buffers(buffers, COUNT_OF(buffers), 2));
    TRY(check_calibration(calibration, &m, *call.options));
    uint32_t amax;
    IN_DEFAULT_FP_MODE(amax = matrix_amax(&call, &m));
    if (amax >= VALUE_LIMIT)
        return MXCVT_ERROR_VALUE_RANGE;
    IN_DEFAULT_FP_MODE(dst->tensor_scale = mxcvt_encode_calibrated(&call, &m, calibration, amax));
    return MXCVT_OK;
}
