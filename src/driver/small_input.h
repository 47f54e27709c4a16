/* Calls for a few MX blocks, which skip the tiling. Each returns false if it must be done after
 * all. */
#ifndef MXCVT_DRIVER_SMALL_INPUT_H
#define MXCVT_DRIVER_SMALL_INPUT_H

#include "check.h"

bool mxcvt_quantize_few(const Call *call, const Matrix *matrix);
bool mxcvt_dequantize_few(const Call *call, const Matrix *matrix);
bool mxcvt_cast_few(const Call *call, void *dst, const void *src, mxcvt_type from, size_t count,
                    const Codec *codec);

#endif
