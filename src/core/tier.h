/* A tier overwrites the slots that it does better, in the table of the tier below it. */
#ifndef MXCVT_CORE_TIER_H
#define MXCVT_CORE_TIER_H

#include "kernels.h"

typedef void Bind(Kernels *kernels);

Bind mxcvt_bind_scalar, mxcvt_bind_portable, mxcvt_bind_neon, mxcvt_bind_avx2, mxcvt_bind_avx512,
    mxcvt_bind_avx512icl;

static inline WideKernels *slots_for(Kernels *kernels, mxcvt_type wide) {
    return &kernels->wide[wide - MXCVT_F32];
}

#define PASTE(a, b) a##_##b
#define EXPAND_AND_PASTE(a, b) PASTE(a, b)
/* As in encode_bf16_nearest_avx2, for profilers. */
#define TIERED(name) EXPAND_AND_PASTE(name, TIER)

#define FOR_WIDE_TYPES(X) X(f32, MXCVT_F32) X(f16, MXCVT_F16) X(bf16, MXCVT_BF16)

#endif
