/* Encodes any wide type under scales of any value: NVFP4, FP8 with wide scales, and INT8.
 *
 * Each element is multiplied or divided in f32, just as the general kernel does it. The result is
 * rounded to odd in bf16, and then encode_mx_tmpl.h's steps round it as if under a scale of 1:
 *
 *     400.3  ->  bf16 402, whose last bit is set  ->  E4M3 416, where 400 would tie to 384
 *
 * It is exact because rounding to odd keeps all that a later, shorter rounding looks at. It is
 * quicker than the general kernel because it has no case for NaN or Inf, and declines a run whose
 * results have one. It also leaves its lanes out of order until they are bytes.
 *
 * It takes NVFP4's blocks of 16 and INT8's of 32. FP8's are single columns, or have 16 elements or
 * more.
 */
#ifndef MXCVT_FAST_ENCODE_SCALED_TMPL_H
#define MXCVT_FAST_ENCODE_SCALED_TMPL_H

#include "encode_mx_tmpl.h"

/* LANES16 elements from `first + i` on, with their factors applied. */
ALWAYS_INLINE Pair load_scaled(Run run, size_t first, size_t i, unsigned block_shift,
                               mxcvt_type wide, Scaling scaling) {
    const Pair x = load_as_f32(run.src + first * wide_size(wide), i, wide);
    Pair f = load_step_factors(run.factors, first, i, block_shift);
    if (scaling == MULTIPLY_TO_INT8)
        f = (Pair){(u32v)((f32v)f.first * 64), (u32v)((f32v)f.second * 64)};
    return (Pair){apply_factors(x.first, f.first, scaling, MXCVT_ROUND_NEAREST),
                  apply_factors(x.second, f.second, scaling, MXCVT_ROUND_NEAREST)};
}

/* Rounds under a scale of 1. */
typedef struct UnitRounder {
    Rounder rounder;
    Offsets offsets;
} UnitRounder;

ALWAYS_INLINE UnitRounder make_unit_rounder(const TypeInfo *element, unsigned bits) {
    static const uint8_t scale[16] = {E8M0_ONE};
    const Rounder r = make_rounder(element, bits);
    return (UnitRounder){r,
                         load_offsets(scale, ONE_BLOCK, splat8(binades_below_scale(element)), &r)};
}

/* A step's codes, in order. `top` is as for raise_top(). */
ALWAYS_INLINE u8v round_scaled(Pair a, Pair b, const UnitRounder *unit, unsigned bits, u8v *top) {
    const Rounder *r = &unit->rounder;
    const StepLanes step = make_step(to_odd_by_128(a), to_odd_by_128(b), r, FROM_F32, bits);
    *top = raise_top(*top, step);
    return quads_in_order(round_step(step, unit->offsets, r, FROM_F32, bits, false));
}

/* One step of FP8, for a kernel that has met something rare. An overflow saturates. */
ALWAYS_INLINE u8v divide_step(const uint8_t *src, float divisor, const UnitRounder *unit,
                              mxcvt_type wide) {
    const Run run = {.src = src, .factors = &divisor};
    return round_scaled(load_scaled(run, 0, 0, ONE_BLOCK, wide, DIVIDE),
                        load_scaled(run, 0, LANES16, ONE_BLOCK, wide, DIVIDE), unit, 8, &(u8v){0});
}

/* `least` keeps track of whether any value was NaN or far out of range. */
ALWAYS_INLINE u8v round_to_int8(Pair a, Pair b, u16v *least) {
    const u16v first = round_to_integers(a), second = round_to_integers(b);
    *least = min16(*least, min16(first, second));
    return pack_signed(max16(first, splat16(-127U)), max16(second, splat16(-127U)));
}

ALWAYS_INLINE bool encode_scaled_loop(Run run, const Setup *setup, mxcvt_type wide, Scaling scaling,
                                      unsigned bits, unsigned block_shift) {
    const bool int8 = scaling == MULTIPLY_TO_INT8;
    /* INT8 has no use for a Rounder, and could not have one. */
    const TypeInfo *element = int8 ? &mxcvt_types[MXCVT_E4M3] : setup->codec.element;
    const UnitRounder unit = make_unit_rounder(element, bits);
    const Writer writer = make_writer(run.dst, &setup->codec, true);
    const Lookahead ahead = setup->lookahead;
    u8v top = {0};
    u16v least = {0};

    FOR_EACH_OVERLAPPING (first, run.count, UNROLLED) {
        uint8_t *dst = codes_at(run.dst, first, &writer, bits);
        u8v codes[2];
        UNROLL
        for (size_t s = 0; s < UNROLLED / VECTOR_BYTES; s++) {
            const size_t i = s * VECTOR_BYTES;
            prefetch_step(run.src + first * wide_size(wide), s, source_of(wide), ahead);
            const Pair a = load_scaled(run, first, i, block_shift, wide, scaling),
                       b = load_scaled(run, first, i + LANES16, block_shift, wide, scaling);
            codes[s % 2] = int8 ? quads_in_order(round_to_int8(a, b, &least))
                                : round_scaled(a, b, &unit, bits, &top);
            if (s % 2)
                write_steps(dst, i - VECTOR_BYTES, codes[0], codes[1], &writer, bits);
        }
    }
    return int8 ? !any_bit((u32v)(least == 0x8000))
                : !any_less8(splat8(MAX_FINITE_EXPONENT), top_exponents(top));
}

/* The usual blocks get loops in which the shift is a constant. */
ALWAYS_INLINE bool encode_scaled(Run run, const Setup *setup, mxcvt_type wide) {
    const unsigned shift = setup->codec.block_shift;
    if (setup->codec.element->twos_complement)
        return shift == MX_BLOCK_SHIFT &&
               encode_scaled_loop(run, setup, wide, MULTIPLY_TO_INT8, 8, MX_BLOCK_SHIFT);
    if (!setup->codec.divide)
        return shift == NVFP4_BLOCK_SHIFT &&
               encode_scaled_loop(run, setup, wide, MULTIPLY, 4, NVFP4_BLOCK_SHIFT);
    if (shift == 0)
        return encode_scaled_loop(run, setup, wide, DIVIDE, 8, 0);
    if (1U << shift >= UNROLLED)
        return encode_scaled_loop(run, setup, wide, DIVIDE, 8, MAX(shift, 7));
    return shift >= 4 && encode_scaled_loop(run, setup, wide, DIVIDE, 8, shift);
}

FOR_WIDE_TYPES(DEFINE_FAST_KERNEL, encode_scaled)

#endif
