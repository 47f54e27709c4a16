/* Chooses a tier's kernels. */
#ifndef MXCVT_DRIVER_DISPATCH_H
#define MXCVT_DRIVER_DISPATCH_H

#include "core/kernels.h"

mxcvt_status mxcvt_find_kernels(const Kernels **kernels, mxcvt_isa isa);

/* For outputs that overflow the cache. */
bool mxcvt_prefers_streaming(void);

#endif
