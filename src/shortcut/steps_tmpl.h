/* Reading wide values as steps, and writing a step's codes.
 *
 * A magnitude is *doubled*: a bf16 shifted left by one, so that its high byte is the exponent and
 * its low byte the mantissa. Less an *origin* that follows from its block's scale, the high byte is
 * its *row*, and row 0 rounds to zero.
 */
#ifndef MXCVT_STEPS_TMPL_H
#define MXCVT_STEPS_TMPL_H

#include "bytes.h"
#include "vector/encode_tmpl.h"

enum { ROW = 256 };

typedef struct Step {
    Halves doubled;
    u8v signs; /* in the top bits */
} Step;

/* The bits that doubling loses are remembered, as in round_to_odd(). */
typedef enum Source {
    FROM_BF16,
    FROM_F32,
    FROM_F16,
    FROM_F16_BITS, /* keeps f16's bias and its subnormals; for FP4, to which those are mostly 0 */
} Source;

ALWAYS_INLINE size_t source_size(Source source) { return source == FROM_F32 ? 4 : 2; }

ALWAYS_INLINE u16v load_halves(const uint8_t *src, size_t i, Source source) {
    if (source == FROM_BF16 || source == FROM_F16_BITS)
        return (u16v)load(src + 2 * i);
    const Pair x = load_wide(src, i, source == FROM_F32 ? MXCVT_F32 : MXCVT_F16);
    return round_to_odd(high_halves(x), low_halves(x));
}

ALWAYS_INLINE u16v doubled(u16v x, Source source) {
    x += x;
    return source == FROM_F16_BITS ? x >> 3 | (x & 14) : x;
}

ALWAYS_INLINE Step make_step(Halves x, Source source) {
    return (Step){{doubled(x.front, source), doubled(x.back, source)}, pack_signs(x.front, x.back)};
}

ALWAYS_INLINE Step load_step(const uint8_t *src, size_t i, Source source) {
    return make_step(
        split_units(load_halves(src, i, source), load_halves(src, i + LANES16, source)), source);
}

/* For a type of `bits` bits whose zero has a sign. */
ALWAYS_INLINE u8v signed_codes(u8v codes, u8v signs, unsigned bits) {
    return codes | ((u8v)((u16v)signs >> (8 - bits)) & splat8(1U << (bits - 1)));
}

#endif
