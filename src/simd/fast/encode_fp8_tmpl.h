/* Encodes bf16 or f16 as FP8 under wide scales, with a few divisions for a scale and none for an
 * element. It is for blocks of at least 128 that are worth a table, and for types with a signed
 * zero.
 *
 * quotient_table_tmpl.h has the method, and why it is exact. Under a scale of 3, the table says
 * that 1 becomes 0.34375 in E4M3. So 32 becomes 11: the same code, with 5 more in its exponent.
 *
 * The table can neither give a subnormal code nor read a subnormal f16, so a step that has one is
 * really divided. It declines a run with a NaN or an Inf.
 */
#ifndef MXCVT_FAST_ENCODE_FP8_TMPL_H
#define MXCVT_FAST_ENCODE_FP8_TMPL_H

#include "encode_scaled_tmpl.h"
#include "quotient_table_tmpl.h"

/* E5M2's range would overflow f16's lanes. Under a scale below 2^-15, a block of E4M3 has no value
 * above 0.014, and so many subnormals of f16 that dividing them all is quicker. */
ALWAYS_INLINE bool divisor_table(DivisorTable *table, float divisor, const TypeInfo *element,
                                 mxcvt_type wide) {
    const bool suits = wide == MXCVT_BF16 ? is_safe_scale(divisor)
                                          : element->mantissa_bits == 3 && divisor >= 0x1p-15F &&
                                                divisor <= 0x1p15F;
    if (suits)
        make_quotient_table(&table->quotients, (Divisors){divisor, 1}, element, wide);
    return suits;
}

/* Codes count from m + 2 binades below zero. Rounding can reach into the next binade, so it is the
 * first two that are sure to round to zero. Returns how many codes above those are in doubt. */
ALWAYS_INLINE unsigned doubtful_codes(const QuotientTable *table, unsigned m, mxcvt_type wide) {
    const int subnormal_codes = (int)(m + 1) << m;
    if (wide == MXCVT_BF16)
        return (unsigned)subnormal_codes;
    const int least_normal = (1 << 10) + table->bias + table->addends[0] * 0x101;
    return (unsigned)MAX(subnormal_codes, (least_normal >> (10 - m)) + (int)(m << m) + 1);
}

ALWAYS_INLINE bool encode_fp8_loop(Run run, const Setup *setup, mxcvt_type wide, unsigned m) {
    const Codec *codec = &setup->codec;
    const u8v zero = splat8((m + 2) << m), max = splat8(codec->element->max_code);
    const unsigned block_shift = codec->block_shift;
    const Lookahead ahead = setup->lookahead;
    const bool stream = can_stream(run.dst, codec);
    const UnitRounder unit = make_unit_rounder(codec->element, 8);
    u16v top = {0};

    FOR_EACH_OVERLAPPING (first, run.count, UNROLLED) {
        const QuotientTable *table = &run.divisors[first >> block_shift].quotients;
        const Divider divider = make_divider(table, m + 2, wide);
        const u8v doubtful = splat8(doubtful_codes(table, m, wide));
        const uint8_t *src = run.src + 2 * first;
        u8v rounded[2];
        UNROLL
        for (size_t s = 0; s < UNROLLED / VECTOR_BYTES; s++) {
            const uint8_t *step = src + 2 * s * VECTOR_BYTES;
            prefetch_step(src, s, FROM_BF16, ahead);
            const Words x = {(u16v)load(step), (u16v)load(step + VECTOR_BYTES)};
            const Words size = {x.front & BF16_MAGNITUDE, x.back & BF16_MAGNITUDE};
            u8v codes = pack_unsigned(quotient_codes(size.front, divider, m, wide),
                                      quotient_codes(size.back, divider, m, wide));
            if (wide == MXCVT_F16) /* whose zero may lie among the codes */
                codes &= (u8v)(pack_signed(size.front, size.back) != 0);
            top = max16(top, max16(size.front, size.back));
            if (__builtin_expect(any_less8(codes - splat8(2U << m), doubtful), 0))
                rounded[s % 2] = divide_step(step, run.factors[first >> block_shift], &unit, wide);
            else
                rounded[s % 2] = in_order(signed_codes(min8(subtract8(codes, zero), max),
                                                       pack_signs(x.front, x.back), 8));
            if (s % 2)
                write_vectors(run.dst + first, (s - 1) * VECTOR_BYTES,
                              (Pair){(u32v)rounded[0], (u32v)rounded[1]}, stream);
        }
    }
    return !any_bit((u32v)subtract16(top, splat16(mxcvt_types[wide].max_code)));
}

ALWAYS_INLINE bool encode_fp8(Run run, const Setup *setup, mxcvt_type wide) {
    return wide == MXCVT_F16 || setup->codec.element->mantissa_bits == 3
               ? encode_fp8_loop(run, setup, wide, 3)
               : encode_fp8_loop(run, setup, wide, 2);
}

#define DEFINE_DIVISOR_TABLE(slot, type)                                                           \
    static inline bool TIERED(slot##_##type)(DivisorTable * table, float divisor,                  \
                                             const TypeInfo *element) {                            \
        return slot(table, divisor, element, MXCVT_##type);                                        \
    }
FOR_16_BIT_TYPES(DEFINE_DIVISOR_TABLE, divisor_table)
FOR_16_BIT_TYPES(DEFINE_FAST_KERNEL, encode_fp8)

#endif
