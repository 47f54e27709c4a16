/* Division without dividing.
 *
 * The f32 quotient of a bf16 and a divisor is a power of two times that of their mantissas, and
 * bf16 has only 128 of those. Rounded to 3 bits or fewer, the quotient climbs with the mantissa by
 * stairs at least 8 mantissas long. So each run of 8 holds at most one edge, and a table of 16
 * addends can carry at exactly that place.
 */
#ifndef MXCVT_FAST_QUOTIENT_TABLE_TMPL_H
#define MXCVT_FAST_QUOTIENT_TABLE_TMPL_H

#include "primitives.h"
#include "simd/scales_tmpl.h"

ALWAYS_INLINE u8v high_nibbles(u8v v) { return v >> 4; }

/* The stairs of doubled mantissas. */
ALWAYS_INLINE u8v quotient_steps(u8v addends, u8v mantissas) {
    return high_nibbles(mantissas + shuffle_units(addends, high_nibbles(mantissas)));
}

ALWAYS_INLINE u32v quotient_codes(u32v mantissas, float divisor, float second_divisor, unsigned m) {
    u32v quotient = divide(F32_ONE + (mantissas << 16), splat32(bits_of(divisor)));
    if (second_divisor != 1)
        quotient = divide(quotient, splat32(bits_of(second_divisor)));
    return (quotient + ((1U << (22 - m)) - 1) + (quotient >> (23 - m) & 1)) >> (23 - m);
}

static void make_quotient_table(QuotientTable *staircase, float divisor, float second_divisor,
                                const TypeInfo *type) {
    const unsigned m = type->mantissa_bits;
    uint32_t first_exponent = 0;
    for (uint32_t first_run = 0; first_run < 16; first_run += LANES32) {
        const u32v runs = lane_numbers() + first_run;
        u32v sums = quotient_codes(8 * runs, divisor, second_divisor, m);
        if (first_run == 0)
            first_exponent = sums[0] >> m;
        for (uint32_t i = 1; i < 8; i++)
            sums += quotient_codes(8 * runs + i, divisor, second_divisor, m);
        /* A run's sum is 8 times its lower stair, plus the mantissas on its upper one. */
        const u32v addends = 2 * (sums - (8 * first_exponent << m)) - 16 * runs;
        store_scale_codes(staircase->addends + first_run, addends & 0xff, 1);
    }
    staircase->rebias = (int)first_exponent - 254 + type->bias;
}

#endif
