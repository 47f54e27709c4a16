/* The argument checks that several entry points share. */
#ifndef MXCVT_CHECK_H
#define MXCVT_CHECK_H

#include "driver/rows.h"

/* A call's options, never NULL, and the kernels that they select. */
typedef struct Call {
    const mxcvt_options *options;
    const Kernels *kernels;
} Call;

mxcvt_status mxcvt_check_options(Call *call, const mxcvt_options *options);

typedef struct Buffer {
    const void *start;
    size_t size;
} Buffer;

/* The first `outputs` buffers are written, and may overlap no other. */
mxcvt_status mxcvt_check_buffers(const Buffer *buffers, size_t count, size_t outputs);

/* Rows of a quantized tensor, and their wide counterpart. */
typedef struct Matrix {
    const mxcvt_tensor *tensor;
    Geometry geometry;
    Rows rows;
    mxcvt_type type, wide; /* of the wide matrix, and what kernels take it as */
    size_t stride;         /* of the wide matrix, in elements */
    Buffer wide_buffer, data_buffer, scales_buffer, index_buffer;
} Matrix;

/* Leaves the wide counterpart unset. */
mxcvt_status mxcvt_check_tensor(Matrix *matrix, const mxcvt_tensor *tensor, const mxcvt_rows *rows);
mxcvt_status mxcvt_check_matrix(Matrix *matrix, const mxcvt_tensor *tensor, const mxcvt_rows *rows,
                                const void *wide_data, mxcvt_type wide, size_t row_stride);

static inline bool saturates(mxcvt_overflow overflow, mxcvt_type written) {
    return overflow == MXCVT_OVERFLOW_DEFAULT ? !is_wide(written)
                                              : overflow == MXCVT_OVERFLOW_SATURATE;
}

#endif
