/* A call's arguments once they are checked, as the driver takes them. */
#ifndef MXCVT_DRIVER_MATRIX_H
#define MXCVT_DRIVER_MATRIX_H

#include "core/kernels.h"

/* A call's options, never NULL, and the kernels that they select. */
typedef struct Call {
    const mxcvt_options *options;
    const Kernels *kernels;
} Call;

static inline bool saturates(mxcvt_overflow overflow, mxcvt_type written) {
    return overflow == MXCVT_OVERFLOW_DEFAULT ? !is_wide(written)
                                              : overflow == MXCVT_OVERFLOW_SATURATE;
}

static inline bool is_search(mxcvt_scale_rule rule) {
    return rule == MXCVT_SCALE_SEARCH || rule == MXCVT_SCALE_SEARCH_SUBNORMAL;
}

/* What follows from a tensor's format and shape. For some rows, the grid is just theirs. */
typedef struct Geometry {
    uint32_t block_rows, block_cols;   /* with the defaults filled in */
    size_t blocks_down, blocks_across; /* without padding */
    unsigned stored_bits;
    size_t row_bytes, scale_rows, scale_cols;
    size_t data_size, scales_size;
    bool scattered; /* each row must be looked up, in the data or in the scales */
} Geometry;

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

/* The rows that a call works on. The driver numbers those from 0, and their blocks likewise. */
typedef struct RowMap {
    size_t first;
    const uint8_t *indices; /* unaligned int64_t, or NULL */
} RowMap;

static inline size_t stored_row(RowMap map, size_t row) {
    int64_t index = (int64_t)row;
    if (map.indices)
        memcpy(&index, map.indices + row * sizeof index, sizeof index);
    return map.first + (size_t)index;
}

typedef struct Rows {
    RowMap map;
    size_t count;
    unsigned shift;   /* stored row r has its scales in row r >> shift of the grid */
    bool cuts_blocks; /* some block has rows both among these and not */
} Rows;

/* As in mxcvt_options. */
typedef struct Threads {
    uint32_t most;
    const mxcvt_pool *pool;
} Threads;

static inline Threads threads_of(const Call *call) {
    return (Threads){call->options->threads, call->options->pool};
}

/* An index may repeat, and then the last of them must be written last. */
static inline Threads threads_for_writing(const Call *call, const Rows *rows) {
    return rows->map.indices ? (Threads){1, NULL} : threads_of(call);
}

typedef struct Buffer {
    const void *start;
    size_t size;
} Buffer;

/* Rows of a quantized tensor, and their wide counterpart. */
typedef struct Matrix {
    const mxcvt_tensor *tensor;
    Geometry geometry;
    Rows rows;
    mxcvt_type type, wide; /* of the wide matrix, and what kernels take it as */
    size_t stride;         /* of the wide matrix, in elements */
    Buffer wide_buffer, data_buffer, scales_buffer, index_buffer;
} Matrix;

#endif
