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
void compare_convert(mxcvt_type to, const void *src, mxcvt_type from, size_t count,
                     mxcvt_options options);

#endif
