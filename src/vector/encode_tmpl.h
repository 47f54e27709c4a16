/* Wide values to packed codes: scale, round the magnitudes, restore the signs, pack. */

typedef enum Scaling {
    ADD_EXPONENT, /* modest powers of two, in 16-bit lanes */
    MULTIPLY,
    DIVIDE,
    MULTIPLY_TO_INT8
} Scaling;

typedef struct Encoder {
    const uint8_t *src;
    const float *factors;
    const uint16_t *noise;
    unsigned block_shift;
    Rounder16 rounder16;
    Rounder32 rounder32;
} Encoder;

/* LANES16 codes without their signs, which are the top bits of `signs`. */
typedef struct Rounded {
    u16v codes, signs;
} Rounded;

ALWAYS_INLINE u32v apply_factors(u32v x, u32v factors, Scaling scaling, mxcvt_rounding rounding) {
    u32v scaled = scaling == DIVIDE ? divide(x, factors) : multiply(x, factors);
    /* What overflows here is still a finite value, which rounding toward zero must keep so. */
    if (rounding == MXCVT_ROUND_ZERO)
        scaled = min32(scaled & F32_MAGNITUDE, max32(x & F32_MAGNITUDE, splat32(F32_MAX)));
    /* The sign is copied because arithmetic need not keep a NaN's. */
    return if_greater32(splat32(F32_NAN), factors, scaled | (x & F32_SIGN), splat32(0));
}

ALWAYS_INLINE Rounded round_lanes(const Encoder *e, size_t i, mxcvt_type wide,
                                  mxcvt_rounding rounding, Scaling scaling) {
    if (scaling == ADD_EXPONENT) {
        const u16v x = wide == MXCVT_BF16 ? (u16v)load(e->src + 2 * i)
                                          : round_to_odd(load_wide(e->src, i, wide));
        const u16v factor = load_exponent(e->factors, i, e->block_shift);
        return (Rounded){round16(x, factor, &e->rounder16, rounding), x};
    }

    const Pair x = load_wide(e->src, i, wide);
    const u32v first = load_factors(e->factors, i, e->block_shift);
    const u32v second = load_factors(e->factors, i + LANES32, e->block_shift);
    const Pair scaled = {apply_factors(x.first, first, scaling, rounding),
                         apply_factors(x.second, second, scaling, rounding)};
    u16v codes;
    if (scaling == MULTIPLY_TO_INT8 && rounding == MXCVT_ROUND_NEAREST)
        codes = round_int8(scaled, &e->rounder32);
    else if (scaling == MULTIPLY_TO_INT8 || rounding == MXCVT_ROUND_STOCHASTIC)
        codes = round32(scaled, &e->rounder32, e->noise, i, rounding, false);
    else
        codes = round16(round_to_odd(scaled), splat16(BF16_ONE), &e->rounder16, rounding);
    return (Rounded){codes, high_halves(scaled)};
}

/* `nibble_order` times two codes in a 16-bit lane gathers them in its high byte. */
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

ALWAYS_INLINE void encode_loop(uint8_t *dst, size_t count, const Encoder *e, const Codec *codec,
                               mxcvt_type wide, mxcvt_rounding rounding, Scaling scaling) {
    const unsigned stored_bits = codec->stored_bits, sign_shift = 8 - codec->element->bits;
    const u16v nibble_order = splat16(codec->high_first ? 0x1001 : 0x0110);
    /* Added to a code, this sets the top bit if the code may take a sign. */
    const uint8_t may_be_negative = codec->element->specials == NAN_FOR_MINUS_0 ? 0x7f : 0x80;

    for (size_t i = 0; i < count; i += 2 * LANES16, dst += LANES16 / 4 * stored_bits) {
        prefetch(e->src + i * wide_size(wide), READ_AHEAD, 2 * LANES16 * wide_size(wide));
        prefetch(dst, WRITE_AHEAD, VECTOR_BYTES);
        const Rounded a = round_lanes(e, i, wide, rounding, scaling);
        const Rounded b = round_lanes(e, i + LANES16, wide, rounding, scaling);
        u8v codes = pack_bytes(a.codes, b.codes);
        const u8v signs = pack_signs(a.signs, b.signs);
        if (scaling == MULTIPLY_TO_INT8) {
            const u8v negative = (u8v)(signs > 0x7f);
            codes = (codes ^ negative) - negative;
        } else {
            codes |= (u8v)((u16v)(signs & (codes + may_be_negative) & 0x80) >> sign_shift);
        }
        store_codes(dst, in_order(codes), stored_bits, nibble_order);
    }
}

ALWAYS_INLINE void encode(uint8_t *dst, const uint8_t *src, size_t count, const float *factors,
                          const uint16_t *noise, const Codec *codec, mxcvt_type wide,
                          mxcvt_rounding rounding) {
    const Encoder e = {
        .src = src,
        .factors = factors,
        .noise = noise,
        .block_shift = codec->block_shift,
        .rounder16 = make_rounder16(codec->element, codec->saturate),
        .rounder32 = make_rounder32(codec->element, codec->saturate),
    };
    if (codec->element->twos_complement)
        encode_loop(dst, count, &e, codec, wide, rounding, MULTIPLY_TO_INT8);
    else if (codec->divide)
        encode_loop(dst, count, &e, codec, wide, rounding, DIVIDE);
    else if (rounding != MXCVT_ROUND_STOCHASTIC && (size_t)1 << e.block_shift >= LANES16 &&
             all_factors(factors, count, e.block_shift, MODEST_MIN, MODEST_MAX, F32_MANTISSA,
                         F32_ONE))
        encode_loop(dst, count, &e, codec, wide, rounding, ADD_EXPONENT);
    else
        encode_loop(dst, count, &e, codec, wide, rounding, MULTIPLY);
}
