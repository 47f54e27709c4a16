/* Packed codes to wide values: unpack, scale, round.
 *
 * The usual loops assume that no code is NaN or Inf, and report whether that held. If it did not,
 * a slower loop writes the run again. */
#ifndef MXCVT_SIMD_DECODE_TMPL_H
#define MXCVT_SIMD_DECODE_TMPL_H

#include "factors_tmpl.h"
#include "unpack_tmpl.h"

typedef enum Decoding {
    BY_EXPONENT, /* safe powers of two, in 16-bit lanes */
    BY_PRODUCT,  /* factors under which nothing needs saturating */
    INT8_BY_EXPONENT,
    INT8_BY_PRODUCT,
} Decoding;

/* 2^-127, the scale of an all-zero block. It alone among the powers of two has a mantissa bit. */
enum { ZERO_BLOCK_FACTOR = F32_MIN_NORMAL / 2 };

/* LANES16 elements from i on, times their factors. */
ALWAYS_INLINE Pair scale_in_order(u16v lanes, bool int8, const float *factors, size_t i,
                                  unsigned block_shift) {
    const Pair x = int8 ? int8_values(as_high_halves(lanes)) : as_high_halves(lanes);
    return (Pair){multiply(x.first, load_factors(factors, i, block_shift)),
                  multiply(x.second, load_factors(factors, i + LANES32, block_shift))};
}

ALWAYS_INLINE u16v scale_to_bf16(u16v lanes, bool int8, const float *factors, size_t i,
                                 unsigned block_shift) {
    const Pair x = int8 ? int8_values(deinterleave(lanes)) : deinterleave(lanes);
    const Pair f = load_deinterleaved_factors(factors, i, block_shift);
    const Pair product = {multiply(x.first, f.first), multiply(x.second, f.second)};
    return round_to_bf16(interleave_high_halves(product), interleave_low_halves(product));
}

ALWAYS_INLINE void store_bf16_lanes(uint8_t *dst, size_t i, u16v values, mxcvt_type wide,
                                    bool stream) {
    if (wide == MXCVT_BF16)
        store_or_stream(dst + 2 * i, (u32v)values, stream);
    else
        store_wide(dst, i, as_high_halves(values), wide, stream);
}

ALWAYS_INLINE bool decode_loop(uint8_t *dst, const uint8_t *src, size_t count, const float *factors,
                               const Codec *codec, mxcvt_type wide, unsigned stored_bits,
                               Decoding decoding) {
    const Unpacker u = make_unpacker(codec, stored_bits);
    const unsigned shift = codec->block_shift;
    const bool stream = can_stream(dst, codec), int8 = decoding >= INT8_BY_EXPONENT;
    const bool by_exponent = decoding == BY_EXPONENT || decoding == INT8_BY_EXPONENT;
    u16v most_special = {0}, offsets_used = {0};
    Exponents exponents;
    if (by_exponent)
        find_exponents(&exponents, factors, count, shift, int8 ? (unsigned)INT8_REBIAS : u.rebias);

    for (size_t first = 0; first < count; first += MX_BLOCK) {
        prefetch(src, WRITE_AHEAD, 1);
        prefetch_output(dst + first * wide_size(wide), MX_BLOCK * wide_size(wide), stream);
        UNROLL
        for (size_t lane = 0; lane < MX_BLOCK; lane += LANES16, src += LANES16 / 8 * stored_bits) {
            const size_t i = first + lane;
            const Codes codes = load_codes(src, &u, stored_bits);
            if (stored_bits == 8 && !int8)
                most_special = max16(most_special, how_special(codes, &u));

            if (by_exponent) {
                const u16v offsets = unless_zero(int8 ? load_8bit(src) : codes.magnitudes,
                                                 load_exponent(&exponents, first, shift));
                offsets_used |= offsets;
                store_bf16_lanes(dst, i,
                                 int8 ? int8_as_bf16(load_8bit(src)) + offsets
                                      : code_values(codes, offsets, &u, stored_bits),
                                 wide, stream);
                continue;
            }
            const u16v lanes = int8 ? codes.top : unscaled_values(codes, &u, stored_bits);
            if (wide == MXCVT_BF16)
                store_bf16_lanes(dst, i, scale_to_bf16(lanes, int8, factors, i, shift), wide,
                                 stream);
            else
                store_wide(dst, i, scale_in_order(lanes, int8, factors, i, shift), wide, stream);
        }
    }
    /* A mantissa bit among the offsets: a block with ZERO_BLOCK_FACTOR was not all zero. */
    return !any_bit((u32v)if_greater16(most_special, u.last_ordinary, splat16(1),
                                       offsets_used & (BF16_MIN_NORMAL - 1)));
}

ALWAYS_INLINE bool decode_any_width(uint8_t *dst, const uint8_t *src, size_t count,
                                    const float *factors, const Codec *codec, mxcvt_type wide,
                                    Decoding decoding) {
    switch (codec->stored_bits) {
    case 4: return decode_loop(dst, src, count, factors, codec, wide, 4, decoding);
    case 6: return decode_loop(dst, src, count, factors, codec, wide, 6, decoding);
    default: return decode_loop(dst, src, count, factors, codec, wide, 8, decoding);
    }
}

ALWAYS_INLINE bool decode_finite(uint8_t *dst, const uint8_t *src, size_t count,
                                 const float *factors, const Codec *codec, mxcvt_type wide) {
    const unsigned shift = codec->block_shift;
    const bool int8 = codec->element->twos_complement;
    const uint32_t largest = largest_ordinary_factor(codec, wide);

    if (shift >= MX_BLOCK_SHIFT && (!int8 || wide == MXCVT_BF16) &&
        all_factors(factors, count, shift, SAFE_SCALE_MIN, MIN(largest, SAFE_SCALE_MAX),
                    F32_MANTISSA, ZERO_BLOCK_FACTOR))
        return int8 ? decode_loop(dst, src, count, factors, codec, wide, 8, INT8_BY_EXPONENT)
                    : decode_any_width(dst, src, count, factors, codec, wide, BY_EXPONENT);
    if (!all_factors_up_to(factors, count, shift, largest))
        return false;
    return int8 ? decode_loop(dst, src, count, factors, codec, wide, 8, INT8_BY_PRODUCT)
                : decode_any_width(dst, src, count, factors, codec, wide, BY_PRODUCT);
}

ALWAYS_INLINE void decode_any_code(uint8_t *dst, const uint8_t *src, size_t count,
                                   const float *factors, const Codec *codec, mxcvt_type wide) {
    const unsigned stored_bits = codec->stored_bits;
    const Unpacker u = make_unpacker(codec, stored_bits);
    const bool int8 = codec->element->twos_complement;
    const uint32_t limit = wide_limit(&mxcvt_types[wide], codec->saturate);
    const uint32_t nan_sign = codec->scaled ? 0 : F32_SIGN;

    for (size_t i = 0; i < count; i += LANES16) {
        const Codes codes = load_codes(src + i / 8 * stored_bits, &u, stored_bits);
        const u16v lanes =
            int8 ? codes.top : with_specials(unscaled_values(codes, &u, stored_bits), codes, &u);
        const Pair x = codec->scaled ? scale_in_order(lanes, int8, factors, i, codec->block_shift)
                                     : as_high_halves(lanes);
        store_wide(
            dst, i,
            (Pair){clamp_wide(x.first, limit, nan_sign), clamp_wide(x.second, limit, nan_sign)},
            wide, false);
    }
}

ALWAYS_INLINE void decode(uint8_t *dst, const uint8_t *src, size_t count, const float *factors,
                          const Codec *codec, mxcvt_type wide) {
    if (!decode_finite(dst, src, count, factors, codec, wide))
        decode_any_code(dst, src, count, factors, codec, wide);
}

#endif
