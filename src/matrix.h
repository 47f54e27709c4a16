/* What quantizing and dequantizing a matrix have in common. */
#ifndef MXCVT_MATRIX_H
#define MXCVT_MATRIX_H

#include "check.h"
#include "output.h"

typedef struct MatrixWalk {
    Call call;
    Matrix matrix;
    Tiling tiling;
    Plane wide, data;
    Route route;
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
                     small_spans);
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

/* Whether each wide scale serves enough elements to pay for a table. */
static inline bool has_large_blocks(const Tiling *t) {
    return t->block_rows > 1 || (t->block_shift == ONE_BLOCK && t->rows * t->cols >= 512 &&
                                 (t->block_rows == 0 || t->cols >= 512));
}

static inline size_t gguf_blocks(const Span *span) { return span->rows * span->cols / GGUF_BLOCK; }

#endif
