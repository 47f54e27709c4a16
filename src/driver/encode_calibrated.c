/* Calibrated rounding: for each band of rows, round its blocks in the calibration's order. */
#include "driver.h"
#include "layout.h"
#include "scale_rule.h"

enum {
    LARGEST_E8M0 = 127 + 40, /* above all that a value below 2^32 needs, and far from overflow */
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

static void plan_feedback(CalibratedJob *job, uint32_t amax) {
    const Matrix *m = &job->matrix;
    const mxcvt_options *options = job->call.options;
    const ScaleRule rule = make_scale_rule(m->tensor, options);
    Feedback *f = &job->feedback;
    *f = (Feedback){m->wide,
                    job->calibration->block,
                    job->calibration->rank,
                    rule.element,
                    .e8m0 = !has_tensor_scale(&m->tensor->format),
                    .tensor_scale = rule.tensor_scale,
                    .carry = e8m0_carry(MXCVT_SCALE_EVEN, rule.element),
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
        f->tensor_scale = derive_tensor_scale(
            is_positive_finite(options->amax) ? bits_of(options->amax) : amax, MXCVT_SCALE_SEARCH);
}

float mxcvt_encode_calibrated(const Call *call, const Matrix *m,
                              const mxcvt_calibration *calibration, uint32_t amax) {
    const size_t rows = m->tensor->rows, cols = m->tensor->cols;
    CalibratedJob job = {*call, *m, .calibration = calibration};
    plan_feedback(&job, amax);
    mxcvt_zero_scale_padding(m);
    if (cols > 0)
        mxcvt_run(round_bands, &job, divide_up(rows, BAND_ROWS), rows * cols * COST,
                  threads_of(call));
    return job.feedback.tensor_scale;
}
