/* Chooses a tier's kernels. */
#ifndef MXCVT_DISPATCH_H
#define MXCVT_DISPATCH_H

#include "kernels.h"

mxcvt_status mxcvt_find_kernels(const Kernels **kernels, mxcvt_isa isa);

/* For outputs that overflow the cache. */
bool mxcvt_prefers_streaming(void);

#endif
