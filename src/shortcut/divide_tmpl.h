/* bf16 to FP8 under wide scales, each of which has a staircase. */
#ifndef MXCVT_DIVIDE_TMPL_H
#define MXCVT_DIVIDE_TMPL_H

#include "staircase_tmpl.h"
#include "steps_tmpl.h"

/* For the steps that a staircase cannot do: those with a subnormal code, a NaN or an Inf. */
static __attribute__((noinline)) void divide_plainly(uint8_t *dst, const uint8_t *src,
                                                     float divisor, const Codec *codec) {
    const float factors[LANES32] = {divisor};
    const Encoder e = {.src = src, .factors = factors, .block_shift = ONE_BLOCK};
    encode_loop(dst, RUN_STEP, e, codec, MXCVT_BF16, MXCVT_ROUND_NEAREST, DIVIDE, 8);
}

/* Codes count from m + 2 rows below zero. A row and its stairs reach into the next, so it is the
 * first two that are sure to round to zero. */
ALWAYS_INLINE void divide_loop(uint8_t *dst, const uint8_t *src, size_t count,
                               const Divisor *divisors, const Codec *codec, unsigned m) {
    const u8v zero = splat8((m + 2) << m), last_row = splat8(m + 2 + (128 >> m));
    const u8v max = splat8(codec->element->max_code);
    const unsigned block_shift = codec->block_shift;
    const bool stream = can_stream(dst, codec);
    uint64_t doubtful = 0; /* a bit for each RUN_STEP */

    for (size_t first = 0; first < count; first += RUN_STEP) {
        const Staircase *staircase = &divisors[first >> block_shift].staircase;
        const u8v origin = splat8((unsigned)-staircase->rebias - (m + 2));
        u8v least = splat8(255);
        prefetch_input(src + 2 * first, 2 * (size_t)RUN_STEP);
        prefetch_output(dst + first, 1, stream);
        UNROLL
        for (size_t i = first; i < first + RUN_STEP; i += VECTOR_BYTES) {
            const Halves x = {(u16v)load(src + 2 * i), (u16v)load(src + 2 * (i + LANES16))};
            const Step step = make_step(x, FROM_BF16);
            const Planes planes = planes_of(step.doubled);
            const u8v rows = min8(subtract8(planes.high, origin), last_row);
            const u8v codes =
                shift_up8(rows, m) + climb(load_table(staircase->addends), planes.low);
            least = min8(least, (codes - splat8(2U << m)) & (u8v)(planes.high != 255));
            const u8v result = signed_codes(min8(subtract8(codes, zero), max), step.signs, 8);
            store_or_stream(dst + i, (u32v)in_order(result), stream);
        }
        doubtful |= (uint64_t)any_less8(least, splat8((m + 1) << m)) << first / RUN_STEP;
    }
    for (; doubtful; doubtful &= doubtful - 1) {
        const size_t i = (size_t)__builtin_ctzll(doubtful) * RUN_STEP;
        divide_plainly(dst + i, src + 2 * i, divisors[i >> block_shift].value, codec);
    }
}

static void TIERED(divide)(uint8_t *dst, const uint8_t *src, size_t count, const Divisor *divisors,
                           const Codec *codec) {
    if (codec->element->mantissa_bits == 3)
        divide_loop(dst, src, count, divisors, codec, 3);
    else
        divide_loop(dst, src, count, divisors, codec, 2);
}

#endif
