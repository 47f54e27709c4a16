/* Divides bf16 or f16 values by one number, and rounds them to FP8, with a table of 16 bytes.
 *
 * A float's bits are nearly its logarithm, so dividing nearly adds a constant to them: the *bias*.
 * What that misses depends only on the mantissa. Rounded to 3 bits or fewer, the quotient's code
 * rises at most once in any sixteenth of a binade. So the mantissa's top four bits can look up an
 * addend, which makes the sum carry just where the code rises:
 *
 *     code = (magnitude + bias + addends[top 4 bits of the mantissa]) >> the bits that FP8 lacks
 *
 * That is the code if neither type had subnormals, and FP8 had no largest value. The places where
 * it rises are found by real divisions, so the results are the same by construction.
 */
#ifndef MXCVT_FAST_QUOTIENT_TABLE_TMPL_H
#define MXCVT_FAST_QUOTIENT_TABLE_TMPL_H

#include "primitives.h"
#include "simd/scales_tmpl.h"

/* A table in registers. */
typedef struct Divider {
    u8v addends;
    u16v bias;
} Divider;

/* Its codes are `raised` by so many binades. */
ALWAYS_INLINE Divider make_divider(const QuotientTable *table, unsigned raised, mxcvt_type wide) {
    return (Divider){load_table(table->addends),
                     splat16((unsigned)table->bias + (raised << mantissa_bits_of(wide)))};
}

/* Signed codes, for a type with m mantissa bits. */
ALWAYS_INLINE u16v quotient_codes(u16v magnitudes, Divider d, unsigned m, mxcvt_type wide) {
    const unsigned bits = mantissa_bits_of(wide);
    const u16v addends = (u16v)shuffle_bytes(d.addends, (u8v)(magnitudes >> (bits - 4) & 15));
    return (u16v)((i16v)add_signed16(magnitudes, addends + d.bias) >> (bits - m));
}

typedef struct Divisors {
    float first, second;
} Divisors;

ALWAYS_INLINE u32v quotients_of(u32v mantissas, Divisors by, mxcvt_type wide) {
    const u32v x = F32_ONE + (mantissas << (23 - mantissa_bits_of(wide)));
    const u32v quotients = divide(x, splat32(bits_of(by.first)));
    return by.second == 1 ? quotients : divide(quotients, splat32(bits_of(by.second)));
}

/* Rounded to m mantissa bits, with f32's exponent. */
ALWAYS_INLINE u32v rounded_quotients(u32v mantissas, Divisors by, unsigned m, mxcvt_type wide) {
    const u32v quotients = quotients_of(mantissas, by, wide);
    return (quotients + ((1U << (22 - m)) - 1) + (quotients >> (23 - m) & 1)) >> (23 - m);
}

/* For x / by.first / by.second, which must be a normal f32 for x from 1 to 2. */
ALWAYS_INLINE void make_quotient_table(QuotientTable *table, Divisors by, const TypeInfo *type,
                                       mxcvt_type wide) {
    const unsigned m = type->mantissa_bits, bits = mantissa_bits_of(wide), lost = bits - m;
    /* The addend is least at a mantissa of 0, and varies by under 0.18 of a binade. */
    const uint32_t least =
        (quotients_of(splat32(0), by, wide)[0] >> (23 - bits)) + (1U << lost) / 2 - 2;
    for (uint32_t first = 0; first < 16; first += LANES32) {
        const u32v starts = (lane_numbers() + first) << (bits - 4);
        const u32v codes = rounded_quotients(starts, by, m, wide);
        const f32v ties = (f32v)((2 * codes + 1) << (22 - m)) * by.second * by.first;
        const u32v below = ((u32v)ties - F32_ONE) >> (23 - bits);
        const u32v rises = below - (u32v)(rounded_quotients(below, by, m, wide) <= codes) -
                           (u32v)(rounded_quotients(below + 1, by, m, wide) <= codes);
        const u32v addends = max32(((codes + 1) << lost) - rises, (codes << lost) - starts);
        store_scale_codes(table->addends + first, addends - least, 1);
    }
    /* Each lane's high byte looks up the first addend, so the bias takes that away again. */
    const int rebias = type->bias - 127 - mxcvt_types[wide].bias;
    table->bias = (int)least + rebias * (1 << bits) - (table->addends[0] << 8);
}

#endif
