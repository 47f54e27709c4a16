/* The largest magnitude of a whole matrix. */
#include <stdatomic.h>

#include "driver.h"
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

uint32_t mxcvt_find_amax(const Call *call, const void *src, mxcvt_type type, size_t rows,
                         size_t cols, size_t stride) {
    AmaxJob job = {
        .maxima = kernels_for(call->kernels, as_staged(type))->maxima,
        .src = wide_plane(call->kernels, src, type, stride),
    };
    const Geometry whole = flat_geometry(MXCVT_WHOLE_AXIS);
    mxcvt_plan_tiles(&job.tiling, &whole, rows, cols, stride, type, false);
    if (!job.src.narrow) { /* each element is read once, so no tile need stay in the cache */
        job.tiling.max_span = 16 * (size_t)MAX_RUN;
        mxcvt_widen_tiles(&job.tiling, job.tiling.max_span);
    }
    /* Only reading is so quick that it takes more of it to pay for a thread. */
    mxcvt_run(measure_tiles, &job, job.tiling.tiles, rows * cols / 2, threads_of(call));
    return job.amax;
}
