/* Which formats exist, and the sizes of a matrix in each. */
#ifndef MXCVT_DRIVER_GEOMETRY_H
#define MXCVT_DRIVER_GEOMETRY_H

#include "core/kernels.h"

/* What follows from a tensor's format and shape. rows.h narrows the grid to some rows. */
typedef struct Geometry {
    uint32_t block_rows, block_cols;   /* with the defaults filled in */
    size_t blocks_down, blocks_across; /* without padding */
    unsigned stored_bits;
    size_t row_bytes, scale_rows, scale_cols;
    size_t data_size, scales_size;
    bool scattered; /* each row must be looked up, in the data or in the scales */
} Geometry;

mxcvt_status mxcvt_find_geometry(Geometry *geometry, const mxcvt_format *format, size_t rows,
                                 size_t cols);

static inline bool has_tensor_scale(const mxcvt_format *format) {
    return format->scale == MXCVT_E4M3;
}

/* Whether the whole matrix has one scale, or none. */
static inline bool is_one_block(const Geometry *geometry) {
    return geometry->block_rows == MXCVT_WHOLE_AXIS;
}

/* Whether blocks are 1 x N, with several elements each. */
static inline bool has_row_blocks(const Geometry *geometry) {
    return geometry->block_rows == 1 && geometry->block_cols > 1;
}

static inline bool is_zero(const void *reserved, size_t size) {
    uint32_t bits = 0;
    for (size_t i = 0; i < size; i += sizeof bits) {
        uint32_t word;
        memcpy(&word, (const char *)reserved + i, sizeof word);
        bits |= word;
    }
    return bits == 0;
}

#endif
