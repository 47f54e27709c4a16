/* Takes what kernels write to where it belongs, and past the cache if there is much of it. */
#ifndef MXCVT_DRIVER_OUTPUT_H
#define MXCVT_DRIVER_OUTPUT_H

#include "tiling.h"

typedef enum StoreMode {
    CACHED,
    STREAMED,             /* by the kernels */
    STREAMED_FROM_BUFFER, /* since spans start anywhere in a cache line */
} StoreMode;

typedef struct Sink {
    /* The bytes of a line that is not yet whole are held just before the buffer. */
    _Alignas(CACHE_LINE) uint8_t room[CACHE_LINE + STAGE_BYTES];
    const Plane *plane;
    const Kernels *kernels;
    StoreMode mode;
    uint8_t *streamed_to;
    size_t held;
} Sink;

/* If the mode needs it, this shortens the tiling's spans. */
StoreMode mxcvt_choose_store_mode(Tiling *tiling, const Plane *plane);

void mxcvt_stream_buffer(Sink *out, const Span *span);
void mxcvt_end_streaming(Sink *out);

static inline void open_output(Sink *out, const Plane *plane, StoreMode mode,
                               const Kernels *kernels) {
    out->kernels = kernels;
    out->plane = plane;
    out->mode = mode;
    out->streamed_to = NULL;
    out->held = 0;
}

static inline void close_output(Sink *out) {
    if (out->mode != CACHED)
        mxcvt_end_streaming(out);
}

/* Where a kernel should write the span, and the step that must follow. */
static inline uint8_t *begin_write(Sink *out, const Span *span) {
    return span->staged || out->mode == STREAMED_FROM_BUFFER ? out->room + CACHE_LINE
                                                             : span_address(out->plane, span);
}

static inline void end_write(Sink *out, const Span *span) {
    if (out->mode == STREAMED_FROM_BUFFER)
        mxcvt_stream_buffer(out, span);
    else if (span->staged)
        mxcvt_stage_out(out->room + CACHE_LINE, out->plane, span);
}

#endif
