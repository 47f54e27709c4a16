/* Where a tensor keeps its scales, and GGUF its codes. Blocks are numbered in row-major order. */
#ifndef MXCVT_LAYOUT_H
#define MXCVT_LAYOUT_H

#include "check.h"

void mxcvt_store_scales(const Matrix *matrix, size_t first, size_t count, const uint8_t *codes);
void mxcvt_load_scales(const Matrix *matrix, size_t first, size_t count, uint8_t *codes);

/* Reads scales as f32, times the tensor scale given. `count` is at most MAX_TILE_BLOCKS; `values`
 * is filled up to a multiple of RUN_STEP. */
void mxcvt_load_scale_values(const Matrix *matrix, const Kernels *kernels, size_t first,
                             size_t count, float tensor_scale, float *values);

/* Between GGUF's blocks and one code in each byte. */
void mxcvt_store_gguf(const Matrix *matrix, size_t first, size_t count, const uint8_t *codes);
void mxcvt_load_gguf(const Matrix *matrix, size_t first, size_t count, uint8_t *codes);

#endif
