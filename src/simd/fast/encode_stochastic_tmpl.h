/* Rounds bf16 stochastically to MXFP4 or MXFP8 in 16-bit lanes, and chooses the scales.
 *
 * A code is the whole part of a value's place among the codes, plus its noise as a fraction. The
 * general kernel keeps 16 bits of that fraction. A bf16 has so few bits that its place fits in a
 * lane, and then the bits of noise below the place's last cannot change the sum:
 *
 *     FP4   1.25 is 2.5 codes up        010.1000000000000
 *           noise 0xa000, shifted       000.1010000000000    the sum is code 3
 *
 * That fails for FP4 below 1/64, and for FP8's subnormal codes. A step in which it could matter is
 * rounded again as the general kernel does it. It declines what encode_mx_tmpl.h declines.
 */
#ifndef MXCVT_FAST_ENCODE_STOCHASTIC_TMPL_H
#define MXCVT_FAST_ENCODE_STOCHASTIC_TMPL_H

#include "encode_mx_tmpl.h"

enum { FP4_BINADES_BELOW_1 = 7, FP4_FRACTION_BITS = 13 };

typedef struct Attempt {
    u8v codes;
    bool in_doubt;
} Attempt;

/* From a doubled magnitude, whose offset makes 1/64 the start of binade 1. Below the normal codes,
 * the high byte is replaced by a leading one. Binade 0 gets a place that is too high. */
ALWAYS_INLINE u16v fp4_place(u16v doubled, u16v v) {
    static const uint8_t excess[16] = {0, 0, 1, 2, 3, 4, 5, 6, 6, 6};
    static const uint8_t multipliers[16] = {0, 1, 2, 4, 8, 16, 32, 64, 64, 64};
    const u16v significand = v - (u16v)shuffle_bytes(load_table(excess), (u8v)(v | 0x80));
    const u16v place = significand * (u16v)shuffle_bytes(load_table(multipliers), (u8v)(v >> 8));
    return max_unsigned16(place, min_unsigned16(doubled, splat16(BINADE)));
}

ALWAYS_INLINE Attempt attempt_fp4(Words doubled, Words v, Words noise) {
    const unsigned unused = 16 - FP4_FRACTION_BITS;
    const u16v front = add16(fp4_place(doubled.front, v.front), noise.front >> unused),
               back = add16(fp4_place(doubled.back, v.back), noise.back >> unused);
    const u8v codes = pack_bytes(front >> FP4_FRACTION_BITS, back >> FP4_FRACTION_BITS);
    return (Attempt){codes,
                     any_bit((u32v)(codes & (u8v)(pack_bytes(v.front >> 8, v.back >> 8) == 0)))};
}

/* Here the offset leaves the element's own exponent in the high byte. */
ALWAYS_INLINE Attempt attempt_fp8(Words doubled, Words v, Words noise, u8v max, unsigned m) {
    const u8v codes = pack_bytes((v.front + (noise.front >> (8 + m))) >> (8 - m),
                                 (v.back + (noise.back >> (8 + m))) >> (8 - m));
    const u8v small = subtract8(splat8((1U << m) + 1), codes);
    return (Attempt){min8(codes, max),
                     any_bit((u32v)min8(small, pack_signed(doubled.front, doubled.back)))};
}

/* LANES16 elements from i on. */
ALWAYS_INLINE u16v round_in_f32(Run run, size_t i, const Rounder32 *r) {
    const Pair x = load_deinterleaved(run.src, i, MXCVT_BF16);
    const u32v factor = splat32((uint32_t)(2 * E8M0_ONE - run.scales[i / MX_BLOCK]) << 23);
    return round32((Pair){multiply(x.first, factor), multiply(x.second, factor)}, r, run.noise, i,
                   MXCVT_ROUND_STOCHASTIC, false);
}

/* The first pass. Each block's offset is in both halves of its word. Returns false to decline. */
ALWAYS_INLINE bool find_offsets(uint32_t *offsets, Run run, const Setup *setup, unsigned bits) {
    const TypeInfo *element = setup->codec.element;
    const unsigned below = bits == 4 ? FP4_BINADES_BELOW_1 : (unsigned)element->bias;
    const Rounder r = make_rounder(element, bits);
    MxRule rule = make_mx_rule(setup, FROM_BF16);
    rule.below_scale = splat8(below + 32); /* to spare subnormals, which have no leading one */
    FOR_EACH_OVERLAPPING (first, run.count, GROUP) {
        MxScales scales = {0};
        StepLanes steps[GROUP_STEPS];
        prefetch_in_first_pass(run, first);
        if (__builtin_expect(choose_scales(&scales, &rule, steps, run, first, &r, FROM_BF16, bits),
                             0) &&
            any_underflows(NULL, run.src + 2 * first, &scales, &rule, &r, FROM_BF16, bits, true))
            return false;
    }
    for (size_t b = 0; b < run.count / MX_BLOCK; b++)
        offsets[b] = (MAX(run.scales[b], below) - below) * 0x01000100;
    return !any_less8(splat8(MAX_FINITE_EXPONENT), rule.top);
}

ALWAYS_INLINE bool encode_stochastic_loop(Run run, const Setup *setup, unsigned bits, unsigned m) {
    uint32_t offsets[MAX_RUN / MX_BLOCK];
    if (!find_offsets(offsets, run, setup, bits))
        return false;
    const Writer writer = make_writer(run.dst, &setup->codec, false);
    const Rounder32 general = make_rounder32(setup->codec.element, true);
    const u8v max = splat8(setup->codec.element->max_code);

    FOR_EACH_OVERLAPPING (first, run.count, GROUP) {
        const uint8_t *src = run.src + 2 * first;
        const uint16_t *words = (const uint16_t *)run.noise + first;
        const uint32_t *own = offsets + first / MX_BLOCK;
        uint8_t *dst = codes_at(run.dst, first, &writer, bits);
        u8v codes[2];
        UNROLL
        for (size_t s = 0; s < GROUP_STEPS; s++) {
            const size_t i = s * VECTOR_BYTES, j = i + LANES16;
            prefetch_in_second_pass(run, first, s);
            const Words x = {(u16v)load(src + 2 * i), (u16v)load(src + 2 * j)};
            const Words noise = {(u16v)load(words + i), (u16v)load(words + j)};
            const Words doubled = {x.front + x.front, x.back + x.back};
            const Words v = {subtract16(doubled.front, (u16v)splat32(own[i / MX_BLOCK])),
                             subtract16(doubled.back, (u16v)splat32(own[j / MX_BLOCK]))};
            Attempt a =
                bits == 4 ? attempt_fp4(doubled, v, noise) : attempt_fp8(doubled, v, noise, max, m);
            if (__builtin_expect(a.in_doubt, 0))
                a.codes = pack_bytes(round_in_f32(run, first + i, &general),
                                     round_in_f32(run, first + j, &general));
            codes[s % 2] = signed_codes(a.codes, pack_signs(x.front, x.back), bits);
            if (s % 2)
                write_steps(dst, i - VECTOR_BYTES, codes[0], codes[1], &writer, bits);
        }
    }
    return true;
}

static inline bool TIERED(encode_mx_stochastic_BF16)(const Run *run, const Setup *setup) {
    switch (setup->codec.element->mantissa_bits) {
    case 1: return encode_stochastic_loop(*run, setup, 4, 1);
    case 2: return encode_stochastic_loop(*run, setup, 8, 2);
    default: return encode_stochastic_loop(*run, setup, 8, 3);
    }
}

#endif
