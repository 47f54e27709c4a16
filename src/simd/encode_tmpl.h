/* Wide values to packed codes: scale, round the magnitudes, restore the signs, pack. */
#ifndef MXCVT_SIMD_ENCODE_TMPL_H
#define MXCVT_SIMD_ENCODE_TMPL_H

#include "factors_tmpl.h"
#include "round_tmpl.h"

typedef enum Scaling {
    ADD_EXPONENT, /* safe powers of two, in 16-bit lanes */
    MULTIPLY,
    DIVIDE,
    MULTIPLY_TO_INT8,
    MULTIPLY_WITH_WORDS,
} Scaling;

typedef struct Encoder {
    const uint8_t *src;
    const float *factors;
    const Exponents *exponents;
    const uint16_t *noise;
    const uint32_t *words;
    unsigned block_shift;
    bool has_nan_factor;
    Rounder16 rounder16;
    Rounder32 rounder32;
} Encoder;

/* LANES16 codes without their signs, which are the top bits of `signs`. */
typedef struct Rounded {
    u16v codes, signs;
} Rounded;

ALWAYS_INLINE u32v apply_factors(u32v x, u32v factors, Scaling scaling, mxcvt_rounding rounding) {
    const u32v scaled = scaling == DIVIDE ? divide(x, factors) : multiply(x, factors);
    /* What overflows here is still a finite value, which rounding toward zero must keep so. */
    if (rounding == MXCVT_ROUND_ZERO)
        return min32(scaled & F32_MAGNITUDE, max32(x & F32_MAGNITUDE, splat32(F32_MAX)));
    return scaled;
}

ALWAYS_INLINE Rounded round_by_exponent(const Encoder *e, size_t i, u16v offset, mxcvt_type wide,
                                        mxcvt_rounding rounding, bool specials) {
    const Pair f32 = load_wide(e->src, i, wide);
    const u16v x = wide == MXCVT_BF16 ? (u16v)load(e->src + 2 * i)
                                      : round_to_odd(high_halves(f32), low_halves(f32));
    return (Rounded){round16(x, offset, &e->rounder16, rounding, specials), x};
}

ALWAYS_INLINE Rounded round_by_factors(const Encoder *e, size_t i, mxcvt_type wide,
                                       mxcvt_rounding rounding, Scaling scaling, bool specials) {
    const Pair x = load_deinterleaved(e->src, i, wide);
    const Pair factors = load_deinterleaved_factors(e->factors, i, e->block_shift);
    const Pair y = {apply_factors(x.first, factors.first, scaling, rounding),
                    apply_factors(x.second, factors.second, scaling, rounding)};

    /* The signs are the source's, because arithmetic need not keep a NaN's. */
    Rounded r = {.signs =
                     wide == MXCVT_F32 ? interleave_high_halves(x) : (u16v)load(e->src + 2 * i)};
    if (scaling == MULTIPLY_WITH_WORDS)
        r.codes = round_by_words(
            y,
            permute32(load(e->words + (i >> e->block_shift)), lane_numbers() * 2 >> e->block_shift),
            &e->rounder32);
    else if (scaling == MULTIPLY_TO_INT8 && rounding == MXCVT_ROUND_NEAREST)
        r.codes = round_int8(y, &e->rounder32);
    else if (scaling == MULTIPLY_TO_INT8 || rounding == MXCVT_ROUND_STOCHASTIC)
        r.codes = round32(y, &e->rounder32, e->noise, i, rounding, false);
    else
        r.codes =
            round16(round_to_odd(interleave_high_halves(y), interleave_low_halves(y)),
                    splat16(BF16_ONE + e->rounder16.rebias), &e->rounder16, rounding, specials);

    if (__builtin_expect(e->has_nan_factor, 0)) {
        const u16v kept = (u16v)(interleave_high_halves(factors) < BF16_INF);
        r = (Rounded){r.codes & kept, r.signs & kept};
    }
    return r;
}

ALWAYS_INLINE Rounded round_lanes(const Encoder *e, size_t first, size_t lane, mxcvt_type wide,
                                  mxcvt_rounding rounding, Scaling scaling, bool specials) {
    if (scaling != ADD_EXPONENT)
        return round_by_factors(e, first + lane, wide, rounding, scaling, specials);
    const u16v offset =
        load_exponent(e->exponents, first + lane / MX_BLOCK * MX_BLOCK, e->block_shift);
    return round_by_exponent(e, first + lane, offset, wide, rounding, specials);
}

/* This times two codes in a 16-bit lane gathers them in its high byte. */
ALWAYS_INLINE u16v nibble_order_of(const Codec *codec) {
    return splat16(codec->high_first ? 0x1001 : 0x0110);
}

ALWAYS_INLINE void store_codes(uint8_t *dst, u8v codes, unsigned stored_bits, u16v nibble_order) {
    const u16v twos = (u16v)codes;
    if (stored_bits == 8) {
        store(dst, (u32v)codes);
    } else if (stored_bits == 4) {
        store_low_bytes(dst, twos * nibble_order >> 8);
    } else {
        const u32v fours = (u32v)((twos & 0x3f) | (twos >> 2 & 0xfc0));
        store_low_3_bytes(dst, (fours & 0xfff) | (fours >> 4 & 0xfff000));
    }
}

/* Codes of 4 and 6 bits are known to have no specials, and their sign to be their top bit. */
ALWAYS_INLINE u8v with_signs(Rounded a, Rounded b, const TypeInfo *type, Scaling scaling,
                             unsigned stored_bits) {
    const u8v codes = pack_bytes(a.codes, b.codes);
    u8v signs = pack_signs(a.signs, b.signs);
    if (scaling == MULTIPLY_TO_INT8) {
        const u8v negative = (u8v)(signs > 0x7f);
        return (codes ^ negative) - negative;
    }
    if (stored_bits < 8)
        return codes |
               ((u8v)((u16v)signs >> (8 - stored_bits)) & (uint8_t)(1 << (stored_bits - 1)));
    /* The sum's top bit is set if the code may take a sign. */
    signs &= (codes + (uint8_t)(type->specials == NAN_FOR_MINUS_0 ? 0x7f : 0x80)) & 0x80;
    return codes | (u8v)((u16v)signs >> (8 - type->bits));
}

ALWAYS_INLINE void encode_loop(uint8_t *dst, size_t count, Encoder e, const Codec *codec,
                               mxcvt_type wide, mxcvt_rounding rounding, Scaling scaling,
                               unsigned stored_bits) {
    const TypeInfo type = *codec->element;
    const u16v nibble_order = nibble_order_of(codec);
    const size_t unrolled = MAX(2 * LANES16, MX_BLOCK);
    e.rounder16 = make_rounder16(&type, codec->saturate);
    e.rounder32 = make_rounder32(&type, codec->saturate);
    e.rounder32.has_nan = stored_bits == 8 && scaling != MULTIPLY_TO_INT8;
    Exponents exponents;
    e.exponents = &exponents;
    if (scaling == ADD_EXPONENT)
        find_exponents(&exponents, e.factors, count, e.block_shift, e.rounder16.rebias);

    for (size_t i = 0; i < count; i += unrolled) {
        prefetch_input(e.src + i * wide_size(wide), unrolled * wide_size(wide));
        prefetch(dst, WRITE_AHEAD, 1);
        UNROLL
        for (size_t lane = 0; lane < unrolled;
             lane += 2 * LANES16, dst += LANES16 / 4 * stored_bits) {
            const Rounded a = round_lanes(&e, i, lane, wide, rounding, scaling, stored_bits == 8);
            const Rounded b =
                round_lanes(&e, i, lane + LANES16, wide, rounding, scaling, stored_bits == 8);
            store_codes(dst, in_order(with_signs(a, b, &type, scaling, stored_bits)), stored_bits,
                        nibble_order);
        }
    }
}

ALWAYS_INLINE void encode_any_width(uint8_t *dst, size_t count, Encoder e, const Codec *codec,
                                    mxcvt_type wide, mxcvt_rounding rounding, Scaling scaling) {
    switch (codec->stored_bits) {
    case 4: encode_loop(dst, count, e, codec, wide, rounding, scaling, 4); break;
    case 6: encode_loop(dst, count, e, codec, wide, rounding, scaling, 6); break;
    default: encode_loop(dst, count, e, codec, wide, rounding, scaling, 8); break;
    }
}

ALWAYS_INLINE void encode(uint8_t *dst, const uint8_t *src, size_t count, const float *factors,
                          const uint16_t *noise, const Codec *codec, mxcvt_type wide,
                          mxcvt_rounding rounding) {
    const unsigned shift = codec->block_shift;
    const bool int8 = codec->element->twos_complement;
    Encoder e = {.src = src, .factors = factors, .noise = noise, .block_shift = shift};
    if (rounding != MXCVT_ROUND_STOCHASTIC && shift >= MX_BLOCK_SHIFT && !int8 && !codec->divide &&
        all_factors(factors, count, shift, SAFE_SCALE_MIN, SAFE_SCALE_MAX, F32_MANTISSA, F32_ONE)) {
        encode_any_width(dst, count, e, codec, wide, rounding, ADD_EXPONENT);
        return;
    }

    e.has_nan_factor = !all_factors_up_to(factors, count, shift, F32_MAX);
    if (int8)
        encode_loop(dst, count, e, codec, wide, rounding, MULTIPLY_TO_INT8, 8);
    else if (codec->divide)
        encode_loop(dst, count, e, codec, wide, rounding, DIVIDE, 8);
    else
        encode_any_width(dst, count, e, codec, wide, rounding, MULTIPLY);
}

ALWAYS_INLINE void encode_with_words(uint8_t *dst, const uint8_t *src, size_t count,
                                     const float *factors, const uint32_t *words,
                                     const Codec *codec, mxcvt_type wide) {
    const Encoder e = {.src = src,
                       .factors = factors,
                       .words = words,
                       .block_shift = PK8_BLOCK_SHIFT,
                       .has_nan_factor =
                           !all_factors_up_to(factors, count, PK8_BLOCK_SHIFT, F32_MAX)};
    encode_loop(dst, count, e, codec, wide, MXCVT_ROUND_STOCHASTIC, MULTIPLY_WITH_WORDS, 8);
}

#endif
