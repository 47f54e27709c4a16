/* bf16 to FP8 under wide scales, each of which has a staircase. */
#ifndef MXCVT_FAST_ENCODE_FP8_TMPL_H
#define MXCVT_FAST_ENCODE_FP8_TMPL_H

#include "encode_common_tmpl.h"
#include "quotient_table_tmpl.h"

static void make_divisor(Divisor *divisor, float value, const TypeInfo *type) {
    make_quotient_table(&divisor->staircase, value, 1, type);
}

/* For the steps that have a subnormal code, which a staircase cannot give. */
static __attribute__((noinline)) void divide_plainly(uint8_t *dst, const uint8_t *src,
                                                     float divisor, const Codec *codec) {
    const float factors[LANES32] = {divisor};
    const Encoder e = {.src = src, .factors = factors, .block_shift = ONE_BLOCK};
    encode_loop(dst, UNROLLED, e, codec, MXCVT_BF16, MXCVT_ROUND_NEAREST, DIVIDE, 8);
}

/* Codes count from m + 2 rows below zero. A row and its stairs reach into the next, so it is the
 * first two that are sure to round to zero. */
ALWAYS_INLINE bool divide_loop(uint8_t *dst, const uint8_t *src, size_t count, const float *factors,
                               const Divisor *divisors, const Plan *plan, unsigned m) {
    const Codec *codec = &plan->codec;
    const u8v zero = splat8((m + 2) << m), last_row = splat8(m + 2 + (128 >> m));
    const u8v max = splat8(codec->element->max_code);
    const unsigned block_shift = codec->block_shift;
    const Lookahead ahead = plan->lookahead;
    const bool stream = can_stream(dst, codec);
    uint16_t doubtful[MAX_RUN / UNROLLED];
    size_t doubts = 0;
    u8v top = {0};

    FOR_EACH_OVERLAPPING (first, count, UNROLLED) {
        const QuotientTable *staircase = &divisors[first >> block_shift].staircase;
        const u8v origin = splat8((unsigned)-staircase->rebias - (m + 2));
        const u8v addends = load_table(staircase->addends);
        u8v least = splat8(255), rounded[2];
        UNROLL
        for (size_t i = 0; i < UNROLLED; i += VECTOR_BYTES) {
            const uint8_t *step = src + 2 * (first + i);
            if (2 * i % CACHE_LINE == 0)
                fetch(step, TWO_STEPS, ahead);
            const Words x = {(u16v)load(step), (u16v)load(step + VECTOR_BYTES)};
            const Bytes planes = split_bytes((Words){x.front + x.front, x.back + x.back});
            const u8v rows = min8(subtract8(planes.high, origin), last_row);
            const u8v codes = shift_up8(rows, m) + quotient_steps(addends, planes.low);
            top = max8(top, planes.high);
            least = min8(least, codes - splat8(2U << m));
            rounded[i / VECTOR_BYTES % 2] = in_order(
                signed_codes(min8(subtract8(codes, zero), max), pack_signs(x.front, x.back), 8));
            if (i % TWO_STEPS != 0)
                write_vectors(dst + first, i - VECTOR_BYTES,
                              (Pair){(u32v)rounded[0], (u32v)rounded[1]}, stream);
        }
        doubtful[doubts] = (uint16_t)first;
        doubts += any_less8(least, splat8((m + 1) << m));
    }
    for (size_t d = 0; d < doubts; d++)
        divide_plainly(dst + doubtful[d], src + 2 * (size_t)doubtful[d],
                       factors[doubtful[d] >> block_shift], codec);
    return !any_less8(splat8(254), top);
}

static bool divide_bf16(uint8_t *dst, const uint8_t *src, size_t count, const float *factors,
                        const Divisor *divisors, const Plan *plan) {
    return plan->codec.element->mantissa_bits == 3
               ? divide_loop(dst, src, count, factors, divisors, plan, 3)
               : divide_loop(dst, src, count, factors, divisors, plan, 2);
}

#endif
