/* From maxima to scales and factors, LANES32 blocks at a time. */
#ifndef MXCVT_SIMD_SCALES_TMPL_H
#define MXCVT_SIMD_SCALES_TMPL_H

#include "wide_tmpl.h"

ALWAYS_INLINE u32v load_scale_bytes(const uint8_t *codes) {
    return as_high_halves(load_8bit(codes)).first >> 16;
}

/* Writes exactly LANES32 codes of `size` bytes. */
ALWAYS_INLINE void store_scale_codes(uint8_t *scales, u32v codes, size_t size) {
    const u16v halves = low_halves((Pair){codes, codes});
    if (size == 4) {
        store(scales, codes);
    } else if (size == 2) {
        memcpy(scales, &halves, 2 * LANES32);
    } else {
        const u8v bytes = in_order(pack_bytes(halves, halves));
        memcpy(scales, &bytes, LANES32);
    }
}

ALWAYS_INLINE u32v e8m0_values(u32v codes) {
    const u32v powers = max32(codes << 23, splat32(F32_MIN_NORMAL / 2));
    return if_greater32(codes, splat32(254), splat32(F32_NAN), powers);
}

static inline void expand_e8m0(float *values, const uint8_t *codes, size_t count) {
    for (size_t i = 0; i < count; i += LANES16) {
        const Pair widened = as_high_halves(load_8bit(codes + i));
        store(values + i, e8m0_values(widened.first >> 16));
        store(values + i + LANES32, e8m0_values(widened.second >> 16));
    }
}

static inline void pick_codes(uint8_t *codes, const uint8_t *words, size_t count, unsigned shift) {
    size_t i = 0;
    for (; i + LANES16 <= count; i += LANES16) {
        const Pair two = {load(words + 4 * i) >> shift, load(words + 4 * (i + LANES32)) >> shift};
        store_low_bytes(codes + i, low_halves(two) & 0xff);
    }
    for (; i < count; i++)
        codes[i] = (uint8_t)(read_uint(words, i, 4) >> shift);
}

static inline void e8m0_scales(uint8_t *scales, float *factors, const uint32_t *maxima,
                               size_t blocks, const ScaleRule *rule) {
    const uint32_t carry = rule->carry;
    const int emax = max_exponent(rule->element);
    for (size_t b = 0; b < blocks; b += LANES32) {
        const u32v maximum = load(maxima + b);
        /* Of the subnormals only the top binade can reach code 1. This normalises that one, and
         * makes the others negative. */
        const u32v normal = maximum + min32(maximum - F32_MIN_NORMAL, splat32(0));
        const u32v unclamped = (u32v)(((i32v)(normal + carry) >> 23) - emax);
        const u32v code = min32(max32(unclamped, splat32(0)), splat32(254));
        /* A zero block may take any factor, and 1 lets its run be scaled by exponents. */
        const u32v factor =
            if_greater32(maximum, splat32(0), e8m0_values(254 - code), splat32(F32_ONE));

        store(factors + b, if_greater32(maximum, splat32(F32_MAX), splat32(F32_NAN), factor));
        store_scale_codes(scales + b, if_greater32(maximum, splat32(F32_MAX), splat32(255), code),
                          1);
    }
}

/* Finite, so that a zero stays zero under any scale. */
ALWAYS_INLINE u32v reciprocal(float numerator, u32v values) {
    const u32v quotient = min32(divide(splat32(bits_of(numerator)), values), splat32(F32_MAX));
    return if_greater32(values, splat32(F32_INF), splat32(F32_NAN), quotient);
}

static inline void reciprocals(float *values, size_t count, float numerator) {
    for (size_t i = 0; i < count; i += LANES32)
        store(values + i, reciprocal(numerator, load(values + i)));
}

static inline void float_scales(uint8_t *scales, float *factors, const uint32_t *maxima,
                                size_t blocks, const ScaleRule *rule) {
    const TypeInfo type = *rule->scale;
    const float tensor_scale = rule->tensor_scale, numerator = 1 / tensor_scale;
    const uint32_t element_max = bits_of(rule->element->max);
    const unsigned dropped = 23 - type.mantissa_bits;
    const uint32_t half = 1U << dropped >> 1;
    const uint32_t rebias = (uint32_t)(127 - type.bias) << type.mantissa_bits;
    /* Under a NaN tensor scale, no maximum counts as finite. */
    const u32v finite = splat32(is_positive_finite(tensor_scale) ? F32_MAX : UINT32_MAX);

    for (size_t b = 0; b < blocks; b += LANES32) {
        const u32v maximum = load(maxima + b);
        u32v scale = divide(divide(maximum, splat32(element_max)), splat32(bits_of(tensor_scale)));
        scale = min32(max32(scale, splat32(min_normal_bits(&type))), splat32(bits_of(type.max)));
        if (dropped > 0)
            scale = (scale + (half - 1) + (scale >> dropped & 1)) >> dropped;

        const u32v code = if_greater32(maximum, finite, splat32(type.nan_code), scale - rebias);
        scale = if_greater32(maximum, finite, splat32(F32_NAN), scale << dropped);
        const u32v divisor = if_greater32(maximum, splat32(0), scale, splat32(F32_ONE));
        store(factors + b, rule->divide ? divisor : reciprocal(numerator, scale));
        store_scale_codes(scales + b * (type.bits / 8), code, type.bits / 8);
    }
}

#endif
