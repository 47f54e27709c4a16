/* The search for a run's scales: the nvfp4_search where there is one, and the definition for the
 * rest. */
#ifndef MXCVT_DRIVER_SEARCH_H
#define MXCVT_DRIVER_SEARCH_H

#include "core/kernels.h"

/* As a SearchKernel, for the blocks that have these maxima. */
void mxcvt_search(const WideKernels *kernels, uint8_t *stored, float *factors,
                  const uint32_t *maxima, const uint8_t *src, mxcvt_type wide, size_t count,
                  unsigned block_shift, const ScaleRule *rule);

#endif
