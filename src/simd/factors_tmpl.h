/* Reading the factors that encoding and decoding apply, and judging which loop they allow. */
#ifndef MXCVT_SIMD_FACTORS_TMPL_H
#define MXCVT_SIMD_FACTORS_TMPL_H

#include "wide_tmpl.h"

/* The factors of LANES32 elements from i on. */
ALWAYS_INLINE u32v load_factors(const float *factors, size_t i, unsigned block_shift) {
    return permute32(load(factors + (i >> block_shift)), lane_numbers() >> block_shift);
}

/* The factors of LANES16 elements from i on: the even ones', and the odd ones'. */
ALWAYS_INLINE Pair load_deinterleaved_factors(const float *factors, size_t i,
                                              unsigned block_shift) {
    const u32v blocks = lane_numbers() * 2 >> block_shift;
    if (__builtin_expect(block_shift == 0, 0))
        return load_deinterleaved((const uint8_t *)factors, i, MXCVT_F32);
    const u32v shared = permute32(load(factors + (i >> block_shift)), blocks);
    return (Pair){shared, shared};
}

/* Factors that are powers of two, as bf16 plus `rebias`. Each is in both halves of its word,
 * because broadcasting a word from memory takes no vector instruction. */
typedef struct Exponents {
    uint32_t words[MAX_RUN / MX_BLOCK];
} Exponents;

ALWAYS_INLINE void find_exponents(Exponents *exponents, const float *factors, size_t count,
                                  unsigned block_shift, unsigned rebias) {
    for (size_t b = 0; b <= (count - 1) >> block_shift; b += LANES32)
        store(exponents->words + b,
              (u32v)(interleave_high_halves((Pair){load(factors + b), load(factors + b)}) +
                     (uint16_t)rebias));
}

ALWAYS_INLINE u16v load_exponent(const Exponents *exponents, size_t i, unsigned block_shift) {
    return (u16v)splat32(exponents->words[i >> block_shift]);
}

/* Whether each factor of a run is `exempt`, or is in [min, max] and has none of `banned_bits`. */
ALWAYS_INLINE bool all_factors(const float *factors, size_t count, unsigned block_shift,
                               uint32_t min, uint32_t max, uint32_t banned_bits, uint32_t exempt) {
    const size_t blocks = ((count - 1) >> block_shift) + 1;
    u32v faults = {0};
    for (size_t b = 0; b < blocks; b += LANES32) {
        const u32v factor = load(factors + b);
        const u32v clamped = min32(max32(factor, splat32(min)), splat32(max)) & ~banned_bits;
        u32v fault = (factor ^ clamped) & (u32v)(factor != exempt);
        if (blocks - b < LANES32)
            fault =
                if_greater32(splat32((uint32_t)(blocks - b)), lane_numbers(), fault, splat32(0));
        faults |= fault;
    }
    return !any_bit(faults);
}

ALWAYS_INLINE bool all_factors_up_to(const float *factors, size_t count, unsigned block_shift,
                                     uint32_t max) {
    return all_factors(factors, count, block_shift, 0, max, 0, 0);
}

#endif
