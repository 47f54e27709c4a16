/* Where a tensor keeps its scales, and GGUF its codes. Blocks are numbered in row-major order. */
#ifndef MXCVT_LAYOUT_H
#define MXCVT_LAYOUT_H

#include "check.h"

/* Before any scale is stored: it may clear them too. */
void mxcvt_zero_scale_padding(const Matrix *matrix);
void mxcvt_store_scales(const Matrix *matrix, size_t first, size_t count, const uint8_t *codes);
/* Fills `codes` up to a multiple of RUN_STEP. */
void mxcvt_load_scales(const Matrix *matrix, size_t first, size_t count, uint8_t *codes);

/* Scales as f32, times the tensor scale given. `count` is a multiple of RUN_STEP. */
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
