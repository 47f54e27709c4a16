#include "output.h"

#include "driver.h"

enum { STREAM_BYTES = 32 << 20 }; /* what a last-level cache can be expected to hold */

StoreMode mxcvt_choose_store_mode(Tiling *t, const Plane *plane) {
    if (packed_size(t->rows * t->cols, plane->bits) < STREAM_BYTES ||
        !mxcvt_machine()->cpu.prefers_streaming || (t->pitch && !t->contiguous))
        return CACHED;
    /* Where rows end in staged spans, the two kinds of store would fight over cache lines. */
    const bool even_rows = t->rows == 1 || (t->cols % t->grain == 0 && plane->row_bytes % 16 == 0);
    if (even_rows && (uintptr_t)span_address(plane, &(Span){0}) % 16 == 0)
        return STREAMED;
    if (t->pitch)
        return CACHED;
    t->max_span = MIN(t->max_span, (size_t)STAGE_BYTES * 8 / MAX(plane->bits, 8));
    return STREAMED_FROM_BUFFER;
}

static void release_held(Sink *out) {
    if (out->held > 0)
        memcpy(out->streamed_to - out->held, out->room + CACHE_LINE - out->held, out->held);
    out->held = 0;
}

void mxcvt_stream_buffer(Sink *out, const Span *span) {
    uint8_t *dst = span_address(out->plane, span);
    const size_t size = packed_size(span->cols, out->plane->bits);
    if (dst != out->streamed_to)
        release_held(out);
    out->streamed_to = dst + size;

    const uint8_t *src = out->room + CACHE_LINE - out->held;
    dst -= out->held;
    const size_t total = out->held + size, head = MIN(total, -(uintptr_t)dst % CACHE_LINE);
    if (head > 0)
        memcpy(dst, src, head);
    out->held = (total - head) % CACHE_LINE;
    out->kernels->stream(dst + head, src + head, total - head - out->held);
    memmove(out->room, out->room + size, CACHE_LINE);
}

void mxcvt_end_streaming(Sink *out) {
    release_held(out);
    end_streaming();
}
