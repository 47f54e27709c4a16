/* What quantizing and dequantizing a matrix have in common. */
#ifndef MXCVT_MATRIX_H
#define MXCVT_MATRIX_H

#include "check.h"
#include "dispatch.h"
#include "tiling.h"

typedef struct MatrixWalk {
    Call call;
    Matrix matrix;
    Tiling tiling;
    Plane wide, data;
    Codec codec;
    bool gguf;
} MatrixWalk;

/* `call` and `matrix` have been checked. `written` is the type that overflow is judged in. */
static inline void plan_walk(MatrixWalk *walk, mxcvt_type written, bool small_spans) {
    const Matrix *m = &walk->matrix;
    const mxcvt_tensor *tensor = m->tensor;
    const unsigned wide_bits = mxcvt_types[m->wide].bits;
    walk->gguf = tensor->format.packing == MXCVT_PACK_GGUF;
    mxcvt_plan_tiles(&walk->tiling, &m->geometry, tensor->rows, tensor->cols, m->stride, m->wide,
                     small_spans || walk->gguf);
    walk->wide = (Plane){(uint8_t *)m->wide_buffer.start, m->stride * (wide_bits / 8), wide_bits};
    walk->data = (Plane){tensor->data, tensor->row_bytes, m->geometry.stored_bits};
    walk->codec = (Codec){
        .element = &mxcvt_types[tensor->format.element],
        .stored_bits = m->geometry.stored_bits,
        .block_shift = walk->tiling.block_shift,
        .high_first = tensor->format.packing == MXCVT_PACK_HIGH_FIRST,
        .saturate = saturates(walk->call.options->overflow, written),
        .divide = is_wide(tensor->format.scale),
        .scaled = tensor->format.scale != MXCVT_NONE,
    };
}

/* Where rows end in staged spans, the two kinds of store would fight over cache lines. */
static inline bool should_stream(const Tiling *t, const Plane *written) {
    const bool even_rows =
        t->rows == 1 || (t->cols % t->grain == 0 && written->row_bytes % 16 == 0);
    return even_rows && mxcvt_should_stream(packed_size(t->rows * t->cols, written->bits));
}

/* Whether each wide scale serves enough elements to pay for a table. */
static inline bool has_large_blocks(const Tiling *t) {
    return t->block_rows > 1 || (t->block_shift == ONE_BLOCK && t->rows * t->cols >= 512 &&
                                 (t->block_rows == 0 || t->cols >= 512));
}

static inline size_t gguf_blocks(const Span *span) { return span->rows * span->cols / GGUF_BLOCK; }

#endif
