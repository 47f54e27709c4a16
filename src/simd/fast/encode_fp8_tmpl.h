/* Encodes bf16 as FP8 under wide scales, with 128 divisions for a scale and none for an element.
 * It is for blocks of at least 128 that are worth a table, and for types with a signed zero.
 *
 * quotient_table_tmpl.h has the method, and why it is exact. Under a scale of 3, the table says
 * that 1 becomes 0.34375 in E4M3. So 32 becomes 11: the same code, with 5 more in its exponent.
 *
 * The table cannot give a subnormal code, so any 128 elements that have one are divided again by
 * the general kernel. It declines a run with a NaN or an Inf.
 */
#ifndef MXCVT_FAST_ENCODE_FP8_TMPL_H
#define MXCVT_FAST_ENCODE_FP8_TMPL_H

#include "encode_common_tmpl.h"
#include "quotient_table_tmpl.h"

static inline void divisor_table(DivisorTable *table, float divisor, const TypeInfo *element) {
    make_quotient_table(&table->quotients, divisor, 1, element);
}

static __attribute__((noinline, unused)) void divide_again(uint8_t *dst, const uint8_t *src,
                                                           float divisor, const Codec *codec) {
    const float factors[LANES32] = {divisor};
    const Encoder e = {.src = src, .factors = factors, .block_shift = ONE_BLOCK};
    encode_loop(dst, UNROLLED, e, codec, MXCVT_BF16, MXCVT_ROUND_NEAREST, DIVIDE, 8);
}

/* Codes count from m + 2 binades below zero. An increment can reach into the next binade, so it is
 * the first two that are sure to round to zero. */
ALWAYS_INLINE bool encode_fp8_loop(Run run, const Plan *plan, unsigned m) {
    const Codec *codec = &plan->codec;
    const u8v zero = splat8((m + 2) << m), last = splat8(last_binade(m));
    const u8v max = splat8(codec->element->max_code);
    const unsigned block_shift = codec->block_shift;
    const Lookahead ahead = plan->lookahead;
    const bool stream = can_stream(run.dst, codec);
    uint16_t subnormal[MAX_RUN / UNROLLED];
    size_t listed = 0;
    u8v top = {0};

    FOR_EACH_OVERLAPPING (first, run.count, UNROLLED) {
        const QuotientTable *table = &run.divisors[first >> block_shift].quotients;
        const u8v offset = splat8((unsigned)-table->rebias - (m + 2));
        const u8v addends = load_table(table->addends);
        const uint8_t *src = run.src + 2 * first;
        u8v least = splat8(255), rounded[2];
        UNROLL
        for (size_t s = 0; s < UNROLLED / VECTOR_BYTES; s++) {
            prefetch_step(src, s, FROM_BF16, ahead);
            const Words x = {load_words(src, s * VECTOR_BYTES, FROM_BF16),
                             load_words(src, s * VECTOR_BYTES + LANES16, FROM_BF16)};
            const Bytes doubled = split_bytes((Words){x.front + x.front, x.back + x.back});
            const u8v binades = min8(subtract8(doubled.high, offset), last);
            const u8v codes = shift_up8(binades, m) + increments(addends, doubled.low);
            top = max8(top, doubled.high);
            least = min8(least, codes - splat8(2U << m));
            rounded[s % 2] = in_order(
                signed_codes(min8(subtract8(codes, zero), max), pack_signs(x.front, x.back), 8));
            if (s % 2)
                write_vectors(run.dst + first, (s - 1) * VECTOR_BYTES,
                              (Pair){(u32v)rounded[0], (u32v)rounded[1]}, stream);
        }
        subnormal[listed] = (uint16_t)first;
        listed += any_less8(least, splat8((m + 1) << m));
    }
    for (size_t i = 0; i < listed; i++)
        divide_again(run.dst + subnormal[i], run.src + 2 * (size_t)subnormal[i],
                     run.factors[subnormal[i] >> block_shift], codec);
    return !any_less8(splat8(MAX_FINITE_EXPONENT), top);
}

static inline bool TIERED(encode_fp8_BF16)(const Run *run, const Plan *plan) {
    return plan->codec.element->mantissa_bits == 3 ? encode_fp8_loop(*run, plan, 3)
                                                   : encode_fp8_loop(*run, plan, 2);
}

#endif
