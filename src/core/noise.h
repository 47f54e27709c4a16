/* The random bits of stochastic rounding. Frozen: docs/numerics.md gives the same definition. */
#ifndef MXCVT_CORE_NOISE_H
#define MXCVT_CORE_NOISE_H

#include "kernels.h"

/* Turns `word`, a pair's 32-bit counter or a vector of them, into the noise of its two elements.
 * The key enters twice, so that two keys do not give shifted copies of one sequence. */
#define MIX_NOISE(word, key)                                                                       \
    do {                                                                                           \
        (word) = (word) * 0x9e3779b9U + (uint32_t)(key);                                           \
        (word) = ((word) ^ (word) >> 16) * 0x21f0aaadU;                                            \
        (word) = (((word) ^ (word) >> 15) + (uint32_t)((key) >> 32)) * 0x735a2d97U;                \
        (word) ^= (word) >> 15;                                                                    \
    } while (0)

/* Writes the noise of `count` elements from `index` on. It borrows the entry before noise[0], and
 * may write up to SLACK entries past the end. */
void mxcvt_fill_noise(const Kernels *kernels, uint16_t *noise, size_t count, uint64_t seed,
                      uint64_t index);

#endif
