#include "amax.h"

#include <stdatomic.h>

#include "threads.h"
#include "tiling.h"

typedef struct AmaxJob {
    MaximaKernel *maxima;
    Tiling tiling;
    Plane src;
    _Atomic uint32_t amax;
} AmaxJob;

static void measure_tiles(void *argument, size_t first, size_t end) {
    AmaxJob *job = argument;
    _Alignas(64) uint8_t staged[MAX_STAGED * sizeof(float)];
    uint32_t amax = 0;
    FOR_EACH_TILE (tile, &job->tiling, first, end) {
        FOR_EACH_SPAN (span, &job->tiling, &tile)
            job->maxima(&amax, read_span(staged, &job->src, &span), span.count, ONE_BLOCK);
    }
    uint32_t seen = atomic_load(&job->amax);
    while (amax > seen && !atomic_compare_exchange_weak(&job->amax, &seen, amax))
        continue;
}

static uint32_t measure(const Call *call, const void *src, mxcvt_type type, size_t rows,
                        size_t cols, size_t stride) {
    AmaxJob job = {
        .maxima = kernels_for(call->kernels, as_staged(type))->maxima,
        .src = wide_plane(call->kernels, src, type, stride),
    };
    const Geometry whole = flat_geometry(MXCVT_WHOLE_AXIS);
    mxcvt_plan_tiles(&job.tiling, &whole, rows, cols, stride, type, false);
    if (!job.src.narrow)
        mxcvt_lengthen_tiles(&job.tiling);
    /* Only reading is so quick that it takes more of it to pay for a thread. */
    mxcvt_run(measure_tiles, &job, job.tiling.tiles, rows * cols / 2, call->options->threads);
    return job.amax;
}

uint32_t mxcvt_matrix_amax(const Call *call, const Matrix *m) {
    return measure(call, m->wide_buffer.start, m->type, m->rows.count, m->tensor->cols, m->stride);
}

mxcvt_status mxcvt_amax(float *amax, const void *src, mxcvt_type src_type, size_t count,
                        const mxcvt_options *options) {
    Call call;
    TRY(mxcvt_check_options(&call, options));
    if (!is_source(src_type))
        return MXCVT_ERROR_WIDE_TYPE;
    if (count > PTRDIFF_MAX / source_bytes(src_type))
        return MXCVT_ERROR_TOO_LARGE;
    const Buffer buffers[] = {{amax, sizeof *amax}, {src, count * source_bytes(src_type)}};
    TRY(mxcvt_check_buffers(buffers, COUNT_OF(buffers), 1));

    const uint32_t found = measure(&call, src, src_type, 1, count, count);
    const uint32_t bits = found > F32_INF ? F32_NAN : found;
    memcpy(amax, &bits, sizeof bits);
    return MXCVT_OK;
}
