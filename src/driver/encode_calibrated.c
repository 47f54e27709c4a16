/* mxcvt_quantize_calibrated: for each band of rows, round its blocks in the calibration's order. */
#include "amax.h"
#include "calibration_tables.h"
#include "layout.h"
#include "scale_rule.h"
#include "threads.h"

enum {
    /* These keep the feedback far from overflow, and so from NaNs, whose bits differ among CPUs. */
    VALUE_LIMIT = (127 + 32) << 23,
    LARGEST_E8M0 = 127 + 40,
    /* Wider than the plain search: one important column may be worth clipping the rest for. */
    E4M3_BELOW = 4,
    E4M3_ABOVE = 7,
    COST = 16, /* of an element, against one that is only encoded */
};

_Static_assert((E4M3_BELOW + 1 + E4M3_ABOVE) % CANDIDATES_AT_ONCE == 0, "see feedback.h");

typedef struct CalibratedJob {
    Call call;
    Matrix matrix;
    const mxcvt_calibration *calibration;
    Feedback feedback;
    uint32_t amax;
} CalibratedJob;

typedef struct BandRows {
    size_t count;
    const uint8_t *src;
    uint8_t *data, *scales[BAND_ROWS];
} BandRows;

/* A short band or a short block is padded with zeros. */
static void round_block(const CalibratedJob *job, Band *band, const BandRows *rows,
                        const BlockModel *model, size_t cols) {
    const Feedback *f = &job->feedback;
    const bool is_f64 = job->matrix.type == MXCVT_F64;
    const size_t size = source_bytes(job->matrix.type), row_bytes = job->matrix.stride * size;
    const uint8_t *src = rows->src + model->index * f->block * size;
    if (rows->count == BAND_ROWS && cols == f->block && !is_f64) {
        job->call.kernels->feedback(band, src, row_bytes, model, f);
        return;
    }
    memset(band->targets, 0, sizeof band->targets);
    for (size_t row = 0; row < rows->count; row++) {
        if (is_f64)
            job->call.kernels->narrow_to_odd((uint8_t *)band->targets[row], src + row * row_bytes,
                                             cols);
        else
            memcpy(band->targets[row], src + row * row_bytes, cols * size);
    }
    job->call.kernels->feedback(band, (const uint8_t *)band->targets, sizeof(BandRow), model, f);
}

static void store_block(const Matrix *m, const Band *band, const BandRows *rows, size_t index,
                        size_t cols) {
    const BlockPlace place = mxcvt_block_place(m, index);
    const size_t bytes = packed_size(cols, place.bits);
    for (size_t row = 0; row < rows->count; row++) {
        uint8_t *dst = rows->data + row * m->geometry.row_bytes + place.data;
        for (size_t i = 0; i < bytes / 4; i++)
            memcpy(dst + 4 * i, &band->words[i][row], 4);
        for (size_t i = bytes / 4 * 4; i < bytes; i++)
            dst[i] = (uint8_t)(band->words[i / 4][row] >> i % 4 * 8);
        rows->scales[row][place.scale] = (uint8_t)band->scales[row];
    }
}

static void round_bands(void *argument, size_t first, size_t end) {
    const CalibratedJob *job = argument;
    const Matrix *m = &job->matrix;
    const mxcvt_calibration *c = job->calibration;
    const size_t size = source_bytes(m->type), row_bytes = m->stride * size;
    Band band;
    for (size_t row = first * BAND_ROWS; row < end * BAND_ROWS; row += BAND_ROWS) {
        BandRows rows = {MIN(m->tensor->rows - row, BAND_ROWS),
                         (const uint8_t *)m->wide_buffer.start + row * row_bytes,
                         .data = (uint8_t *)m->tensor->data + row * m->geometry.row_bytes};
        for (size_t i = 0; i < rows.count; i++)
            rows.scales[i] = mxcvt_row_scales(m, row + i);
        memset(band.drift, 0, c->rank * sizeof *band.drift);
        for (const BlockModel *model = c->models; model < c->models + c->blocks; model++) {
            /* No CPU foresees this order. */
            const size_t next = model + 1 < c->models + c->blocks ? model[1].index : 0;
            for (size_t i = 0; i < rows.count; i++)
                prefetch(rows.src + i * row_bytes, next * c->block * size, c->block * size);
            const size_t cols = MIN(c->cols - model->index * c->block, c->block);
            round_block(job, &band, &rows, model, cols);
            store_block(m, &band, &rows, model->index, cols);
        }
    }
}

/* A worker, to get the floating-point mode. */
static void plan_feedback(void *argument, size_t first, size_t end) {
    (void)first, (void)end;
    CalibratedJob *job = argument;
    const Matrix *m = &job->matrix;
    const mxcvt_options *options = job->call.options;
    const ScaleRule rule = mxcvt_make_scale_rule(m->tensor, options);
    Feedback *f = &job->feedback;
    *f = (Feedback){m->wide,
                    job->calibration->block,
                    job->calibration->rank,
                    rule.element,
                    .e8m0 = !has_tensor_scale(&m->tensor->format),
                    .tensor_scale = rule.tensor_scale,
                    .carry = mxcvt_e8m0_carry(MXCVT_SCALE_EVEN, rule.element),
                    .first_step = -1,
                    .last_step = 1,
                    .least_code = 1,
                    .most_code = LARGEST_E8M0};
    for (size_t j = 0; j < f->block; j++)
        f->first_bits[j] = (uint8_t)mxcvt_first_bit(m, j);
    if (f->e8m0)
        return;
    f->first_step = -E4M3_BELOW;
    f->last_step = E4M3_ABOVE;
    f->least_code = options->scale_rule == MXCVT_SCALE_SEARCH_SUBNORMAL ? 1 : E4M3_MIN_NORMAL_CODE;
    f->most_code = E4M3_MAX_CODE;
    if (!is_positive_finite(options->tensor_scale))
        f->tensor_scale = mxcvt_derive_tensor_scale(
            is_positive_finite(options->amax) ? bits_of(options->amax) : job->amax,
            MXCVT_SCALE_SEARCH);
}

static mxcvt_status check_calibration(const CalibratedJob *job) {
    const Matrix *m = &job->matrix;
    const mxcvt_calibration *c = job->calibration;
    mxcvt_options options = *job->call.options;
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
    CalibratedJob job = {.calibration = calibration};
    Matrix *m = &job.matrix;
    TRY(mxcvt_check_options(&job.call, options));
    options = job.call.options;
    TRY(mxcvt_check_matrix(m, dst, NULL, src, src_type, options->row_stride));
    const Buffer buffers[] = {m->data_buffer, m->scales_buffer, m->wide_buffer};
    TRY(mxcvt_check_buffers(buffers, COUNT_OF(buffers), 2));
    TRY(check_calibration(&job));
    job.amax = mxcvt_matrix_amax(&job.call, m);
    if (job.amax >= VALUE_LIMIT)
        return MXCVT_ERROR_VALUE_RANGE;

    mxcvt_run(plan_feedback, &job, 1, 0, 1);
    mxcvt_zero_scale_padding(m);
    if (dst->cols > 0)
        mxcvt_run(round_bands, &job, divide_up(dst->rows, BAND_ROWS), dst->rows * dst->cols * COST,
                  options->threads);
    dst->tensor_scale = job.feedback.tensor_scale;
    return MXCVT_OK;
}
