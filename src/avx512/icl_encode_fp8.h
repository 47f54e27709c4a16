/* Ice Lake's form of simd/fast/encode_fp8_tmpl.h, whose table has all 128 mantissas.
 *
 * An entry is the class of that mantissa's quotient, as icl_mx_bytes.h defines it, under a bit that
 * says whether the quotient reached 1. With the divisor's exponent as the offset, rounding is then
 * as under a power of two, subnormal codes included. The quotients are real divisions, rounded to
 * odd, so it is exact. It declines a run with a NaN or an Inf.
 */
#ifndef MXCVT_AVX512_ICL_ENCODE_FP8_H
#define MXCVT_AVX512_ICL_ENCODE_FP8_H

#include "icl_mx_bytes.h"

ALWAYS_INLINE u16v quotients(uint32_t first_mantissa, u32v divisor) {
    const u32v x = F32_ONE + ((lane_numbers() + first_mantissa) << 16);
    const Pair y = {divide(x, divisor), divide(x + ((uint32_t)LANES32 << 16), divisor)};
    return round_to_odd(high_halves(y), low_halves(y));
}

static bool TIERED(divisor_table_BF16)(DivisorTable *table, float divisor, const TypeInfo *type) {
    const LongTable starts = load_long_table(rounding_tables[type->mantissa_bits - 1].class_starts);
    const u32v mantissa = splat32(F32_ONE | (bits_of(divisor) & F32_MANTISSA));
    for (uint32_t i = 0; i < 128; i += VECTOR_BYTES) {
        const u8v low =
            split_bytes_in_order(quotients(i, mantissa), quotients(i + LANES16, mantissa)).low;
        store(table->classes + i, (u32v)with_top_bits(lookup_long(starts, low), low));
    }
    return is_safe_scale(divisor);
}

static bool TIERED(encode_fp8_BF16)(const Run *given, const Setup *setup) {
    const Run run = *given;
    const Rounder rounder = make_rounder(setup->codec.element, 8);
    const unsigned below = binades_below_scale(setup->codec.element) - 1;
    const unsigned block_shift = setup->codec.block_shift;
    const Lookahead ahead = setup->lookahead;
    const bool stream = can_stream(run.dst, &setup->codec);
    u8v top = {0};

    FOR_EACH_OVERLAPPING (first, run.count, UNROLLED) {
        const LongTable table = load_long_table(run.divisors[first >> block_shift].classes);
        const u8v offset = splat8((bits_of(run.factors[first >> block_shift]) >> 23) - below);
        u32v codes[2];
        UNROLL
        for (size_t s = 0; s < 2; s++) {
            const uint8_t *step = run.src + 2 * (first + s * VECTOR_BYTES);
            prefetch_step(step, 0, FROM_BF16, ahead);
            const Bytes x = split_bytes_in_order((u16v)load(step), (u16v)load(step + VECTOR_BYTES));
            const u8v exponents = exponent_bytes(x), classes = lookup_long(table, x.low);
            const __m512i raised = _mm512_mask_add_epi8(
                M(exponents), _mm512_movepi8_mask(M(classes)), M(exponents), M(splat8(1)));
            top = max8(top, exponents);
            codes[s] = (u32v)signed_codes(
                round_magnitudes(min8(subtract8((u8v)raised, offset), rounder.last), classes,
                                 &rounder),
                x.high, 8);
        }
        write_vectors(run.dst + first, 0, (Pair){codes[0], codes[1]}, stream);
    }
    return !any_less8(splat8(MAX_FINITE_EXPONENT), top);
}

#endif
