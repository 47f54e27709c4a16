/* What quantizing and dequantizing a matrix have in common. */
#ifndef MXCVT_DRIVER_WALK_H
#define MXCVT_DRIVER_WALK_H

#include "layout.h"
#include "output.h"

typedef struct MatrixWalk {
    Call call;
    Matrix matrix;
    Tiling tiling;
    Plane wide, data;
    StoreMode route;
    Codec codec;
    bool gguf;
} MatrixWalk;

/* `written` is the type that overflow is judged in. */
static inline Codec make_codec(const Call *call, const Matrix *m, mxcvt_type written,
                               unsigned block_shift) {
    const mxcvt_format *format = &m->tensor->format;
    return (Codec){
        .element = &mxcvt_types[format->element],
        .stored_bits = m->geometry.stored_bits,
        .block_shift = block_shift,
        .high_first = format->packing == MXCVT_PACK_HIGH_FIRST,
        .saturate = saturates(call->options->overflow, written),
        .divide = is_wide(format->scale),
        .scaled = format->scale != MXCVT_NONE,
    };
}

/* `call` and `matrix` have been checked. */
static inline void plan_walk(MatrixWalk *walk, mxcvt_type written, bool small_spans) {
    const Matrix *m = &walk->matrix;
    const mxcvt_tensor *tensor = m->tensor;
    walk->gguf = tensor->format.packing == MXCVT_PACK_GGUF;
    mxcvt_plan_tiles(&walk->tiling, &m->geometry, m->rows.count, tensor->cols, m->stride, m->type,
                     small_spans);
    walk->wide = wide_plane(walk->call.kernels, m->wide_buffer.start, m->type, m->stride);
    walk->data = (Plane){tensor->data,
                         tensor->row_bytes,
                         m->geometry.stored_bits,
                         {m->rows.map.first, m->rows.map.indices},
                         NULL};
    walk->codec = make_codec(&walk->call, m, written, walk->tiling.block_shift);
}

/* Kernels prefetch what follows in memory, but no CPU foresees rows that go by index. */
static inline void prefetch_next_tile(const MatrixWalk *walk, const Tile *tile) {
    const Matrix *m = &walk->matrix;
    Tile next = *tile;
    mxcvt_next_tile(&walk->tiling, &next);
    /* As shares of a row, which suits every packing. */
    const size_t start = next.col * m->geometry.row_bytes / m->tensor->cols,
                 bytes = next.cols * m->geometry.row_bytes / m->tensor->cols;
    for (size_t row = next.row; row < next.row + next.rows; row++)
        prefetch(span_address(&walk->data, &(Span){.row = row}), start, bytes + CACHE_LINE - 1);
    if (next.rows > 0 && m->geometry.scales_size > 0)
        mxcvt_prefetch_scales(m, next.first_block, next.blocks);
}

/* Whether each wide scale serves enough elements to pay for a table. */
static inline bool has_large_blocks(const Tiling *t) {
    if (t->block_rows > 1)
        return 1U << t->block_shift >= MIN_SHORTCUT_RUN;
    return t->block_shift == ONE_BLOCK && t->rows * t->cols >= 512 &&
           (t->block_rows == 0 || t->cols >= 512);
}

static inline size_t gguf_blocks(const MatrixWalk *walk, const Span *span) {
    return span->rows * span->cols >> walk->tiling.block_shift;
}

#endif
