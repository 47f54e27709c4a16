/* Where a tensor keeps its scales, and GGUF its codes. Blocks are numbered in row-major order,
 * among the matrix's rows. */
#ifndef MXCVT_DRIVER_LAYOUT_H
#define MXCVT_DRIVER_LAYOUT_H

#include "matrix.h"

/* The number that a block has among all the tensor's. */
static inline size_t stored_block(const Matrix *m, size_t block) {
    const size_t across = m->geometry.blocks_across;
    if (!m->geometry.scattered)
        return (m->rows.map.first >> m->rows.shift) * across + block;
    return (stored_row(m->rows.map, block / across) >> m->rows.shift) * across + block % across;
}

/* For row-major scales of one byte. The rest of the block's row follows. */
static inline uint8_t *scale_address(const Matrix *m, size_t block) {
    return (uint8_t *)m->tensor->scales + stored_block(m, block);
}

/* The rows' share of the padding, of which the last row has all that is below it. Call it before
 * any scale is stored: it may clear theirs too. */
void mxcvt_zero_scale_padding(const Matrix *matrix);
void mxcvt_store_scales(const Matrix *matrix, size_t first, size_t count, const uint8_t *codes);
/* Fills `codes` up to a multiple of RUN_MULTIPLE. */
void mxcvt_load_scales(const Matrix *matrix, size_t first, size_t count, uint8_t *codes);
void mxcvt_prefetch_scales(const Matrix *matrix, size_t first, size_t count);

/* Scales as f32, times the tensor scale given. `count` is a multiple of RUN_MULTIPLE. */
void mxcvt_scale_values(float *values, const Kernels *kernels, const uint8_t *codes, size_t count,
                        mxcvt_type type, float tensor_scale);

/* For blocks of 1 x N with scales of one byte, in any order. A block's codes are `data` bytes into
 * its row, and its scale is `scale` bytes from the row's scales. */
typedef struct BlockPlace {
    size_t data, scale;
    unsigned bits; /* of each code */
} BlockPlace;

uint8_t *mxcvt_row_scales(const Matrix *matrix, size_t row);
BlockPlace mxcvt_block_place(const Matrix *matrix, size_t block);
/* Of a column's code, in its block's bytes. */
size_t mxcvt_first_bit(const Matrix *matrix, size_t col);

/* Between GGUF's blocks, in whole groups, and one code in each byte. */
void mxcvt_store_gguf(const Matrix *matrix, size_t first, size_t count, const uint8_t *codes);
void mxcvt_load_gguf(const Matrix *matrix, size_t first, size_t count, uint8_t *codes);

#endif
