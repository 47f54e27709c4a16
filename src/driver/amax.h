/* The largest magnitude of a whole matrix. */
#ifndef MXCVT_DRIVER_AMAX_H
#define MXCVT_DRIVER_AMAX_H

#include "check.h"

/* As f32 bits: F32_INF or more if there is an Inf or a NaN. */
uint32_t mxcvt_matrix_amax(const Call *call, const Matrix *matrix);

#endif
