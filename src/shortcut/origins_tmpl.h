/* From blocks' maxima to their scale codes, and from those to origins: LANES16 blocks at a time. */
#ifndef MXCVT_ORIGINS_TMPL_H
#define MXCVT_ORIGINS_TMPL_H

#include "staircase_tmpl.h"
#include "steps_tmpl.h"

/* What rounding needs to know of each block. */
typedef struct Blocks {
    uint16_t origins[MAX_RUN_BLOCKS + SLACK];    /* 0 for a scale so tiny that it would be less */
    uint32_t limits[MAX_RUN_BLOCKS / 2 + SLACK]; /* NVFP4's; see Thresholds */
} Blocks;

enum { F16_TO_BF16_BIAS = 127 - 15 };

/* From each unit's maximum to each block's. */
ALWAYS_INLINE void merge_units(uint16_t *maxima, size_t units, unsigned block_shift) {
    for (unsigned shift = UNIT_SHIFT; shift < block_shift; shift++, units /= 2) {
        for (size_t i = 0; i < units; i += 2 * LANES16) {
            const Pair two = {load(maxima + i), load(maxima + i + LANES16)};
            store(maxima + i / 2, (u32v)max_unsigned16(low_halves(two), high_halves(two)));
        }
    }
}

/* Wrong for a subnormal maximum, which always gets a tiny scale. */
ALWAYS_INLINE u16v e8m0_codes(u16v maxima, const ScaleRule *rule, Source source) {
    u16v exponents = (maxima + (uint16_t)(rule->carry >> 15)) >> 8;
    if (source == FROM_F16_BITS)
        exponents += (u16v)(maxima != 0) & F16_TO_BF16_BIAS;
    return subtract16(exponents, splat16((unsigned)max_exponent(rule->element)));
}

ALWAYS_INLINE u16v e8m0_origins(u16v codes, const Plan *plan, unsigned nudge, Source source) {
    const unsigned rebias = source == FROM_F16_BITS ? F16_TO_BF16_BIAS * ROW : 0;
    return subtract16(codes << 8, splat16(plan->below_scale + nudge + rebias));
}

ALWAYS_INLINE u16v e4m3_codes(u16v maxima, const Plan *plan) {
    const u16v stairs = (u16v)climb(load_table(plan->scale_codes.addends), (u8v)maxima) & 0xff;
    const u16v codes = ((maxima >> 8) + (uint16_t)plan->scale_codes.rebias) * 8 + stairs;
    return min16(max16(codes, splat16(E4M3_MIN_NORMAL_CODE)), splat16(E4M3_MAX_CODE));
}

/* table[i] in each 16-bit lane, for i below 8. */
ALWAYS_INLINE u16v lookup_words(const uint16_t table[8], u16v i) {
    return (u16v)shuffle_units(load_table((const uint8_t *)table), (u8v)(i * 0x202 + 0x100));
}

ALWAYS_INLINE u16v e4m3_origins(uint32_t *limits, u16v codes, const Thresholds *t) {
    const u16v mantissas = codes & 7;
    const Pair low = as_high_halves(lookup_words(t->low_limits, mantissas));
    const Pair high = as_high_halves(lookup_words(t->high_limits, mantissas));
    store(limits, low.first >> 16 | high.first);
    store(limits + LANES32, low.second >> 16 | high.second);
    return lookup_words(t->origins, mantissas) + (codes >> 3 << 8);
}

/* How a step's elements share blocks. */
typedef enum Sharing { WHOLE_UNITS, HALF_UNITS, NO_SHARING } Sharing;

ALWAYS_INLINE Sharing sharing_of(unsigned block_shift) {
    return block_shift >= UNIT_SHIFT ? WHOLE_UNITS : block_shift > 0 ? HALF_UNITS : NO_SHARING;
}

/* The origins of the step from element i on. */
ALWAYS_INLINE Halves load_origins(const Blocks *blocks, size_t i, unsigned block_shift,
                                  Sharing sharing) {
    const uint16_t *first = blocks->origins + (i >> block_shift);
    if (sharing == NO_SHARING)
        return split_units((u16v)load(first), (u16v)load(first + LANES16));
    const u16v block = (lane_numbers16() / 8 * UNIT) >> MIN(block_shift, 15);
    const u16v front = lookup_words(first, block);
    return (Halves){front, sharing == HALF_UNITS ? lookup_words(first, block + 1) : front};
}

#endif
