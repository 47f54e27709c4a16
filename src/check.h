/* The checks of arguments that several entry points share. */
#ifndef MXCVT_CHECK_H
#define MXCVT_CHECK_H

#include "driver/driver.h"
#include "system/fp_mode.h"

static inline bool is_zero(const void *reserved, size_t size) {
    uint32_t bits = 0;
    for (size_t i = 0; i < size; i += sizeof bits) {
        uint32_t word;
        memcpy(&word, (const char *)reserved + i, sizeof word);
        bits |= word;
    }
    return bits == 0;
}

mxcvt_status mxcvt_find_geometry(Geometry *geometry, const mxcvt_format *format, size_t rows,
                                 size_t cols);

mxcvt_status mxcvt_check_options(Call *call, const mxcvt_options *options);

static inline bool overlap(Buffer a, Buffer b) {
    const uintptr_t distance = (uintptr_t)b.start - (uintptr_t)a.start;
    return a.size > 0 && b.size > 0 && (distance < a.size || -distance < b.size);
}

/* The first `outputs` buffers are written, and may overlap no other. */
ALWAYS_INLINE mxcvt_status check_buffers(const Buffer *buffers, size_t count, size_t outputs) {
    UNROLL
    for (size_t i = 0; i < count; i++) {
        if (!buffers[i].start && buffers[i].size > 0)
            return MXCVT_ERROR_NULL_POINTER;
    }
    UNROLL
    for (size_t i = 0; i < outputs; i++) {
        UNROLL
        for (size_t j = i + 1; j < count; j++) {
            if (overlap(buffers[i], buffers[j]))
                return MXCVT_ERROR_OVERLAP;
        }
    }
    return MXCVT_OK;
}

/* Leaves the wide counterpart unset. */
mxcvt_status mxcvt_check_tensor(Matrix *matrix, const mxcvt_tensor *tensor, const mxcvt_rows *rows);
mxcvt_status mxcvt_check_matrix(Matrix *matrix, const mxcvt_tensor *tensor, const mxcvt_rows *rows,
                                const void *wide_data, mxcvt_type wide, size_t row_stride);

/* Makes each row a row of blocks, with the scales of those that it lies in. */
static inline void take_rows_singly(Matrix *m) {
    m->geometry.scattered = true;
    m->geometry.block_rows = 1;
    m->geometry.blocks_down = m->rows.count;
}

/* Checks the options that concern scales, and any scales that the caller gave. */
mxcvt_status mxcvt_check_scale_rule(const Matrix *matrix, const mxcvt_options *options);

/* Writing some rows must not change a scale that others have too. `keeping` gets the call's
 * options, changed so that they use the tensor's scale as it is. */
mxcvt_status mxcvt_keep_shared_scales(mxcvt_options *keeping, const Call *call, const Matrix *m);

/* Whether `src` has the scale of the whole tensor that `dst` has, if there is one. */
bool mxcvt_same_whole_scale(const Matrix *dst, const mxcvt_tensor *src);

#endif
