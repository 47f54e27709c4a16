/* The largest magnitude of a whole matrix. */
#ifndef MXCVT_AMAX_H
#define MXCVT_AMAX_H

#include "check.h"

/* As f32 bits: F32_INF or more if there is an Inf or a NaN. */
uint32_t mxcvt_measure_amax(const Call *call, const void *src, mxcvt_type wide, size_t rows,
                            size_t cols, size_t stride);

#endif
