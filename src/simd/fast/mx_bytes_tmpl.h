/* The steps of mx_tmpl.h as two vectors of bytes, for ISAs that can round within a byte.
 *
 * Parameters: a Rounder, make_rounder(), and the functions declared first.
 */
#ifndef MXCVT_FAST_MX_BYTES_TMPL_H
#define MXCVT_FAST_MX_BYTES_TMPL_H

#include "encode_common_tmpl.h"

typedef struct Rounder Rounder;

ALWAYS_INLINE Bytes split_bytes_in_order(u16v first, u16v second);
ALWAYS_INLINE u8v exponent_bytes(Bytes x);
/* All that rounding needs of each sign and mantissa. Its class_bits() are zero just if the mantissa
 * is. */
ALWAYS_INLINE u8v classify(Bytes x, const Rounder *r, unsigned bits);
ALWAYS_INLINE uint8_t class_bits(unsigned bits);
/* The codes. Rows are `bounded` if none is past the largest value's. */
ALWAYS_INLINE u8v round_classes(u8v rows, u8v classes, const Rounder *r, unsigned bits,
                                bool bounded);
/* A table that repeats the maxima of a group's blocks. */
ALWAYS_INLINE u8v byte_maxima(const u8v v[GROUP_STEPS]);

typedef struct Step {
    u8v exponents, classes;
} Step;

typedef u8v Origins, Spread;

enum { STEPS_ARE_IN_ORDER = true };

ALWAYS_INLINE bool is_worth_reading_scales(const Codec *codec, unsigned bits) {
    return (void)codec, (void)bits, true;
}

ALWAYS_INLINE bool reads_twice(Source source) { return (void)source, false; }

ALWAYS_INLINE Step step_again(const Step *steps, const uint8_t *group, size_t s, Source source) {
    (void)group, (void)source;
    return steps[s];
}

/* Of an f16's mantissa, FP4 needs two bits, and whether any other is set. */
ALWAYS_INLINE Bytes load_bytes(u8v *exponents, const uint8_t *src, size_t i, Source source) {
    Bytes x =
        split_bytes_in_order(load_words(src, i, source), load_words(src, i + LANES16, source));
    *exponents = source == FROM_F16_BITS ? x.high >> 2 & 31 : exponent_bytes(x);
    if (source == FROM_F16_BITS)
        x.low = x.high << 5 | min8(x.low, splat8(1));
    return x;
}

ALWAYS_INLINE Step load_step(const uint8_t *src, size_t i, const Rounder *r, Source source,
                             unsigned bits) {
    Step step;
    step.classes = classify(load_bytes(&step.exponents, src, i, source), r, bits);
    return step;
}

ALWAYS_INLINE u8v read_group(Step *steps, const uint8_t *group, unsigned carry, const Rounder *r,
                             Source source, unsigned bits) {
    u8v raised[GROUP_STEPS];
    UNROLL
    for (size_t s = 0; s < GROUP_STEPS; s++) {
        fetch_share(group, s, 0, source);
        const Bytes x = load_bytes(&steps[s].exponents, group, s * VECTOR_BYTES, source);
        steps[s].classes = classify(x, r, bits);
        raised[s] = steps[s].exponents;
        if (carry != 0)
            raised[s] = add8(raised[s], (u8v)(x.low + x.low > splat8(255 - carry)) & 1);
    }
    return byte_maxima(raised);
}

ALWAYS_INLINE void make_spread(Spread *spread, u8v table, const Rounder *r) {
    (void)r;
    *spread = table;
}

ALWAYS_INLINE Origins spread_origins(const Spread *spread, size_t s) {
    return shuffle_units(*spread,
                         byte_numbers() / MX_BLOCK + (uint8_t)(s * VECTOR_BYTES / MX_BLOCK));
}

ALWAYS_INLINE Origins load_origins(const uint8_t *origins, unsigned block_shift, const Rounder *r) {
    const u8v blocks = byte_numbers() >> MIN(block_shift, 7);
    (void)r;
    return block_shift == 0 ? (u8v)load(origins) : shuffle_units(load_table(origins), blocks);
}

ALWAYS_INLINE u8v raise_top(u8v top, Step step) { return max8(top, step.exponents); }
ALWAYS_INLINE u8v top_exponents(u8v top) { return top; }

ALWAYS_INLINE u8v underflows(Step step, Origins origins, unsigned bits) {
    return (u8v)(origins == 0) & (step.exponents | (step.classes & class_bits(bits)));
}

ALWAYS_INLINE u8v round_step(Step step, Origins origins, const Rounder *r, Source source,
                             unsigned bits, bool bounded) {
    (void)source;
    return round_classes(subtract8(step.exponents, origins), step.classes, r, bits, bounded);
}

#endif
