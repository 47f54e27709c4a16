/* Chooses a tier's kernels. */
#ifndef MXCVT_DISPATCH_H
#define MXCVT_DISPATCH_H

#include "kernels.h"

mxcvt_status mxcvt_find_kernels(const Kernels **kernels, mxcvt_isa isa);

/* Whether an output of this size is best written past the cache. */
bool mxcvt_should_stream(size_t bytes);

#endif
