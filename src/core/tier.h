/* A tier overwrites the slots that it does better, in the table of the tier below it.
 *
 * A kernel is written once, as an inlined body that takes the wide type as a constant. The macros
 * here make a function of it for each type, and put those in their slots.
 */
#ifndef MXCVT_CORE_TIER_H
#define MXCVT_CORE_TIER_H

#include "kernels.h"

typedef void Bind(Kernels *kernels);

Bind mxcvt_bind_scalar, mxcvt_bind_portable, mxcvt_bind_neon, mxcvt_bind_avx2, mxcvt_bind_avx512,
    mxcvt_bind_avx512icl;

#define PASTE(a, b) a##_##b
#define EXPAND_AND_PASTE(a, b) PASTE(a, b)
/* As in encode_mx_BF16_avx2, for profilers. */
#define TIERED(name) EXPAND_AND_PASTE(name, TIER)

#define FOR_16_BIT_TYPES(X, slot) X(slot, F16) X(slot, BF16)
#define FOR_WIDE_TYPES(X, slot) X(slot, F32) FOR_16_BIT_TYPES(X, slot)

#define DEFINE_FAST_KERNEL(slot, type)                                                             \
    static inline bool TIERED(slot##_##type)(const Run *run, const Setup *setup) {                 \
        return slot(*run, setup, MXCVT_##type);                                                    \
    }

#define SLOTS(type) kernels->wide[MXCVT_##type - MXCVT_F32]
#define BIND(slot, type) SLOTS(type).slot = TIERED(slot##_##type);

#endif
