/* bf16 to FP8 under wide scales, with 128 divisions for a scale and none for an element.
 *
 * The f32 quotient of a bf16 and a divisor is a power of two times that of their mantissas. So a
 * divisor's table has each mantissa's quotient's class, under a bit that says if it reached 1.
 */
#ifndef MXCVT_AVX512_ICL_ENCODE_FP8_H
#define MXCVT_AVX512_ICL_ENCODE_FP8_H

#include "icl_mx_bytes.h"

#define HAS_DIVIDE

ALWAYS_INLINE u16v quotients(uint32_t first_mantissa, u32v divisor) {
    const u32v x = F32_ONE + ((lane_numbers() + first_mantissa) << 16);
    const Pair y = {divide(x, divisor), divide(x + ((uint32_t)LANES32 << 16), divisor)};
    return round_to_odd(high_halves(y), low_halves(y));
}

static void make_divisor(Divisor *divisor, float value, const TypeInfo *type) {
    const LongTable starts = load_long_table(row_tables[type->mantissa_bits - 1].class_starts);
    const u32v mantissa = splat32(F32_ONE | (bits_of(value) & F32_MANTISSA));
    for (uint32_t i = 0; i < 128; i += VECTOR_BYTES) {
        const u8v low =
            split_bytes_in_order(quotients(i, mantissa), quotients(i + LANES16, mantissa)).low;
        store(divisor->classes + i, (u32v)with_top_bits(lookup_long(starts, low), low));
    }
}

static bool divide_bf16(uint8_t *dst, const uint8_t *src, size_t count, const float *factors,
                        const Divisor *divisors, const Plan *plan) {
    const Rounder rounder = make_rounder(plan, 8);
    const unsigned below = rows_below_scale(plan->codec.element) - 1;
    const unsigned block_shift = plan->codec.block_shift;
    const Lookahead ahead = plan->lookahead;
    const bool stream = can_stream(dst, &plan->codec);
    u8v top = {0};

    FOR_EACH_OVERLAPPING (first, count, UNROLLED) {
        const LongTable table = load_long_table(divisors[first >> block_shift].classes);
        const u8v origin = splat8((bits_of(factors[first >> block_shift]) >> 23) - below);
        u32v codes[2];
        UNROLL
        for (size_t s = 0; s < 2; s++) {
            const uint8_t *step = src + 2 * first + s * TWO_STEPS;
            fetch(step, TWO_STEPS, ahead);
            const Bytes x = split_bytes_in_order((u16v)load(step), (u16v)load(step + VECTOR_BYTES));
            const u8v exponents = exponent_bytes(x), classes = lookup_long(table, x.low);
            const __m512i raised = _mm512_mask_add_epi8(
                M(exponents), _mm512_movepi8_mask(M(classes)), M(exponents), M(splat8(1)));
            top = max8(top, exponents);
            codes[s] = (u32v)signed_codes(
                round_magnitudes(min8(subtract8((u8v)raised, origin), rounder.last), classes,
                                 &rounder),
                x.high, 8);
        }
        write_vectors(dst + first, 0, (Pair){codes[0], codes[1]}, stream);
    }
    return !any_less8(splat8(254), top);
}

#endif
