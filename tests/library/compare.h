/* Runs one call on every tier, in hostile surroundings. The scalar tier must equal the oracle, and
 * so must every other, which makes them equal to it. */
#ifndef COMPARE_H
#define COMPARE_H

#include "support.h"

/* `tensor` holds any given scales, and receives the result. */
void compare_quantize(mxcvt_tensor *tensor, const void *src, mxcvt_type wide,
                      mxcvt_options options);
void compare_repack(mxcvt_format format, const mxcvt_tensor *src, mxcvt_options options);
void compare_dequantize(const mxcvt_tensor *tensor, mxcvt_type wide, mxcvt_options options);

/* Each expects what the oracle gives when it moves whole rows. `src` holds `rows` of the values
 * that `whole` was quantized from, and `tensor` receives the result. */
void compare_quantize_rows(mxcvt_tensor *tensor, const mxcvt_rows *rows, const void *src,
                           mxcvt_type wide, const mxcvt_tensor *whole, mxcvt_options options);
void compare_dequantize_rows(const mxcvt_tensor *tensor, const mxcvt_rows *rows, mxcvt_type wide,
                             mxcvt_options options);
void compare_repack_rows(mxcvt_tensor *dst, const mxcvt_rows *dst_rows, const mxcvt_tensor *src,
                         const mxcvt_rows *src_rows);

static inline size_t nth_row(const mxcvt_rows *rows, size_t n) {
    return rows->first + (rows->indices ? (size_t)rows->indices[n] : n);
}

void compare_convert(mxcvt_type to, const void *src, mxcvt_type from, size_t count,
                     mxcvt_options options);

#endif
