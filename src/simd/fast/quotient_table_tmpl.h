/* Divides bf16 values by one number, and rounds them to FP8, with a table of 16 bytes.
 *
 * The f32 quotient of a bf16 and a divisor is a power of two times that of their mantissas, and
 * bf16 has only 128 of those. Rounded to 3 bits or fewer, the quotient's code rises with the
 * mantissa, at most once in any 8. So the mantissa's top four bits can look up an addend that
 * carries into those bits just where the code rises:
 *
 *     increment = (doubled mantissa + addends[its top 4 bits]) >> 4
 *     code      = ((exponent field + rebias) << mantissa bits) + increment
 *
 * That is the code if the type had no subnormals and no largest value. The table is made by real
 * divisions of all 128 mantissas, so the results are the same by construction.
 */
#ifndef MXCVT_FAST_QUOTIENT_TABLE_TMPL_H
#define MXCVT_FAST_QUOTIENT_TABLE_TMPL_H

#include "primitives.h"
#include "simd/scales_tmpl.h"

ALWAYS_INLINE u8v high_nibbles(u8v v) { return v >> 4; }

ALWAYS_INLINE u8v increments(u8v addends, u8v mantissas) {
    return high_nibbles(mantissas + shuffle_bytes(addends, high_nibbles(mantissas)));
}

ALWAYS_INLINE u32v quotient_codes(u32v mantissas, float divisor, float second_divisor, unsigned m) {
    u32v quotient = divide(F32_ONE + (mantissas << 16), splat32(bits_of(divisor)));
    if (second_divisor != 1)
        quotient = divide(quotient, splat32(bits_of(second_divisor)));
    return (quotient + ((1U << (22 - m)) - 1) + (quotient >> (23 - m) & 1)) >> (23 - m);
}

/* For x / divisor / second_divisor, which must be a normal f32 for x from 1 to 2. */
static inline void make_quotient_table(QuotientTable *table, float divisor, float second_divisor,
                                       const TypeInfo *type) {
    const unsigned m = type->mantissa_bits;
    uint32_t first_exponent = 0;
    for (uint32_t first = 0; first < 16; first += LANES32) {
        const u32v entries = lane_numbers() + first;
        u32v sums = quotient_codes(8 * entries, divisor, second_divisor, m);
        if (first == 0)
            first_exponent = sums[0] >> m;
        for (uint32_t i = 1; i < 8; i++)
            sums += quotient_codes(8 * entries + i, divisor, second_divisor, m);
        /* The sum of 8 codes is 8 times the lower one, plus how many are the higher. */
        const u32v addends = 2 * (sums - (8 * first_exponent << m)) - 16 * entries;
        store_scale_codes(table->addends + first, addends & 0xff, 1);
    }
    table->rebias = (int)first_exponent - 254 + type->bias;
}

#endif
