/* Rounding magnitudes to the codes of a narrower float type. The type is a set of constants. */
#ifndef MXCVT_SIMD_ROUND_TMPL_H
#define MXCVT_SIMD_ROUND_TMPL_H

#include "wide_tmpl.h"

/* ---- In 16-bit lanes: to nearest or toward zero, for up to 3 mantissa bits ----
 *
 * The input is a magnitude laid out as bf16, but with the element's bias: a code followed by
 * 7 - m more bits, whose exponent field may be negative. */

typedef struct Rounder16 {
    unsigned rebias; /* plus a factor's bf16 bits, this moves a bf16 into that layout */
    u16v max, overflow, nan;
    u16v mantissa_bits;
} Rounder16;

ALWAYS_INLINE Rounder16 make_rounder16(const TypeInfo *type, bool saturate) {
    const unsigned extra_bits = 7 - type->mantissa_bits;
    return (Rounder16){
        .rebias = (unsigned)(type->bias - 254) << 7,
        .max = splat16(type->max_code << extra_bits),
        .overflow = splat16(overflow_code(type, saturate) << extra_bits),
        .nan = splat16(type->nan_code << extra_bits),
        .mantissa_bits = splat16(type->mantissa_bits),
    };
}

/* f32, in halves, as bf16 with any lost bit remembered in the last. Rounding that again to 5
 * mantissa bits or fewer gives what rounding the f32 would. */
ALWAYS_INLINE u16v round_to_odd(u16v high, u16v low) {
    return high | min_unsigned16(low, splat16(1));
}

/* The codes, without signs, of bf16 lanes times a safe power of two. `offset` is that as bf16,
 * plus r->rebias. In a type with no `specials`, Inf and NaN are just large. */
ALWAYS_INLINE u16v round16(u16v x, u16v offset, const Rounder16 *r, mxcvt_rounding rounding,
                           bool specials) {
    const u16v magnitude = x & BF16_MAGNITUDE;
    u16v limit = r->overflow;
    if (specials && rounding == MXCVT_ROUND_ZERO)
        limit = if_greater16(splat16(BF16_INF), magnitude, r->max, limit);
    u16v scaled = min16(magnitude + offset, limit);
    if (specials)
        scaled = if_greater16(splat16(BF16_INF + 1), magnitude, scaled, r->nan);

    /* A subnormal is its significand, leading one included, shifted less far than a normal is.
     * Either way the code lands in the high byte, and no bit is lost. */
    const u16v significand = (x & (BF16_MIN_NORMAL - 1)) | BF16_MIN_NORMAL;
    const u16v exponent = (u16v)((i16v)min16(scaled, splat16(BF16_MIN_NORMAL)) >> 7);
    const u16v aligned = shift_left16(max16(scaled, significand), exponent + r->mantissa_bits);
    return rounding == MXCVT_ROUND_ZERO ? aligned >> 8 : round_to_high_byte(aligned);
}

/* ---- In 32-bit lanes: stochastically or toward zero, for up to 10 mantissa bits ---- */

typedef struct Rounder32 {
    u32v max, overflow; /* as f32 */
    u32v nan;
    u32v min_normal, subnormal_steps;
    u32v shift;
    bool has_nan; /* else NaN is just large, which lets a loop with a constant here skip the test */
} Rounder32;

/* A normal code, or the one past the largest, as f32. */
ALWAYS_INLINE uint32_t normal_bits(uint32_t code, const TypeInfo *type) {
    return (code << (23 - type->mantissa_bits)) + ((uint32_t)(127 - type->bias) << 23);
}

ALWAYS_INLINE Rounder32 make_rounder32(const TypeInfo *type, bool saturate) {
    const int m = (int)type->mantissa_bits;
    return (Rounder32){
        .max = splat32(bits_of(type->max)),
        .overflow = splat32(normal_bits(overflow_code(type, saturate), type)),
        .nan = splat32(type->nan_code << 16),
        .min_normal = splat32(min_normal_bits(type)),
        .subnormal_steps = splat32((uint32_t)(127 + 16 + m + type->bias - 1) << 23),
        .shift = splat32((uint32_t)(m > 7 ? m - 7 : 7 - m)),
        .has_nan = true,
    };
}

/* A magnitude's place among the codes: the code below it, and 16 bits of fraction. `is_f16` says
 * that the type has more mantissa bits than bf16. */
ALWAYS_INLINE u32v position(u32v x, const Rounder32 *r, mxcvt_rounding rounding, bool is_f16) {
    const u32v magnitude = x & F32_MAGNITUDE;
    u32v limit = r->overflow;
    if (rounding == MXCVT_ROUND_ZERO)
        limit = if_greater32(splat32(F32_INF), magnitude, r->max, limit);
    const u32v clamped = min32(magnitude, limit);

    /* Up to the smallest normal the codes are linear in the value, and from there in its bits. */
    const u32v below = min32(clamped, r->min_normal), above = clamped - below;
    const u32v linear =
        (u32v) __builtin_convertvector((f32v)multiply(below, r->subnormal_steps), i32v);
    const u32v place = linear + (is_f16 ? above << r->shift : above >> r->shift);
    return r->has_nan ? if_greater32(magnitude, splat32(F32_INF), r->nan, place) : place;
}

/* The whole parts of deinterleaved fixed-point numbers, plus the noise of elements i on. */
ALWAYS_INLINE u16v round_fixed(Pair fixed, const uint16_t *noise, size_t i,
                               mxcvt_rounding rounding) {
    if (rounding == MXCVT_ROUND_ZERO)
        return interleave_high_halves(fixed);
    const u32v words = load(noise + i);
    return interleave_high_halves(
        (Pair){fixed.first + (words & 0xffff), fixed.second + (words >> 16)});
}

ALWAYS_INLINE u16v round32(Pair x, const Rounder32 *r, const uint16_t *noise, size_t i,
                           mxcvt_rounding rounding, bool is_f16) {
    const Pair positions = {position(x.first, r, rounding, is_f16),
                            position(x.second, r, rounding, is_f16)};
    return round_fixed(positions, noise, i, rounding);
}

/* Likewise for FP8, with a fraction of as many bits as f32 has more than the type. */
ALWAYS_INLINE u16v round_by_words(Pair x, u32v words, const Rounder32 *r) {
    Rounder32 finer = *r;
    finer.nan <<= r->shift;
    finer.subnormal_steps += r->shift << 23;
    finer.shift = splat32(0);
    words &= (0x10000 << r->shift) - 1;
    return interleave_high_halves(
        (Pair){(position(x.first, &finer, MXCVT_ROUND_STOCHASTIC, false) + words) >> r->shift,
               (position(x.second, &finer, MXCVT_ROUND_STOCHASTIC, false) + words) >> r->shift});
}

/* INT8's magnitudes, to nearest: the last bit of 2^17 is worth 1/64. NaN sorts above the limit. */
ALWAYS_INLINE u16v round_int8(Pair x, const Rounder32 *r) {
    const f32v first = (f32v)min32(x.first & F32_MAGNITUDE, r->max) + 0x1p17F;
    const f32v second = (f32v)min32(x.second & F32_MAGNITUDE, r->max) + 0x1p17F;
    return interleave_low_halves((Pair){(u32v)first, (u32v)second});
}

static inline void fill_noise(uint16_t *noise, size_t pairs, uint32_t first_pair, uint64_t key) {
    u32v seeded = SEED_NOISE(lane_numbers() + first_pair, key);
    for (size_t i = 0; i < pairs; i += RUN_MULTIPLE / 2) {
        UNROLL
        for (size_t j = 0; j < RUN_MULTIPLE / 2;
             j += LANES32, seeded += (uint32_t)LANES32 * NOISE_STRIDE) {
            u32v words = seeded;
            MIX_NOISE(words, key);
            store(noise + 2 * (i + j), words);
        }
    }
}

#endif
