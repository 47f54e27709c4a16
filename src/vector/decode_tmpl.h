/* Packed codes to wide values. Every FP8, FP6 and FP4 value is exact in bf16, so codes become bf16
 * lanes and are then scaled.
 *
 * The fast loops assume that no code is NaN or Inf, and report whether that held. If it did not,
 * the careful loop writes the run again. */

typedef enum Decoding {
    UNSCALED,
    BY_EXPONENT, /* modest powers of two, in 16-bit lanes */
    BY_PRODUCT,  /* factors under which nothing overflows */
    CAREFULLY
} Decoding;

/* 2^-127, the scale of an all-zero block. */
enum { ZERO_BLOCK_FACTOR = F32_MIN_NORMAL / 2 };

typedef struct Decoder {
    const TypeInfo *type;
    unsigned code_bits;
    u16v to_top;          /* multiplies a loaded code up to the top of its lane */
    u16v to_bf16, rebias; /* for normal codes */
    u16v special_mask, special_flip, last_ordinary; /* see how_special() */
} Decoder;

ALWAYS_INLINE u16v repeat4(uint16_t a, uint16_t b, uint16_t c, uint16_t d) {
    const u32v odd = -(lane_numbers() & 1);
    return (u16v)((~odd & (a | (uint32_t)b << 16)) | (odd & (c | (uint32_t)d << 16)));
}

ALWAYS_INLINE Decoder make_decoder(const Codec *codec, unsigned stored_bits) {
    const TypeInfo *type = codec->element;
    const unsigned code_bits = stored_bits == 8 ? type->bits : stored_bits;
    const bool fnuz = type->specials == NAN_FOR_MINUS_0;
    Decoder d = {
        .type = type,
        .code_bits = code_bits,
        .to_top = splat16(1U << (16 - code_bits)),
        .to_bf16 = splat16(1U << (7 - type->mantissa_bits)),
        .rebias = splat16((unsigned)(127 - type->bias) << 7),
        .special_mask = splat16(fnuz ? 0xff00 : 0x7f00),
        .special_flip = splat16(fnuz ? 0xff00 : 0),
        .last_ordinary = splat16(type->specials == FINITE_ONLY ? 0x7f00
                                 : fnuz                        ? 0x7e00
                                                               : type->max_code << 8),
    };
    if (stored_bits == 6)
        d.to_top = repeat4(1 << 10, 1 << 4, 1 << 6, 1);
    if (stored_bits == 4)
        d.to_top = (u16v)splat32(codec->high_first ? 0x10000100 : 0x01001000);
    return d;
}

/* LANES16 codes from i on, each at the top of its lane, above bits to ignore. */
ALWAYS_INLINE u16v load_codes(const uint8_t *src, size_t i, const Decoder *d,
                              unsigned stored_bits) {
    src += i / 8 * stored_bits;
    if (stored_bits == 8)
        return load_8bit(src) * d->to_top;
    return (stored_bits == 4 ? load_4bit(src) : load_6bit(src)) * d->to_top;
}

/* Above last_ordinary for a NaN or an Inf. */
ALWAYS_INLINE u16v how_special(u16v codes, const Decoder *d) {
    return (codes & d->special_mask) ^ d->special_flip;
}

ALWAYS_INLINE u16v code_magnitudes(u16v codes, const Decoder *d, unsigned stored_bits) {
    const u16v index = (codes & BF16_MAGNITUDE) >> (16 - d->code_bits);
    const u16v normal = stored_bits == 4 ? index : index * d->to_bf16 + d->rebias;
    return lookup8_or(d->type->first_values, index, normal);
}

ALWAYS_INLINE u16v with_specials(u16v values, u16v codes, const Decoder *d) {
    const u16v special = how_special(codes, d);
    const u16v sign = d->type->specials == NAN_FOR_MINUS_0 ? splat16(0) : codes & BF16_SIGN;
    const u16v last_number =
        d->last_ordinary + (uint16_t)(d->type->specials == INF_AND_NAN ? 0x100 : 0);
    values = if_greater16(special, d->last_ordinary, sign | BF16_INF, values);
    return if_greater16(special, last_number, sign | (F32_NAN >> 16), values);
}

ALWAYS_INLINE u32v int8_values(u32v top_bytes) {
    return (u32v)(__builtin_convertvector((i32v)top_bytes, f32v) * 0x1p-30F);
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
    const Decoder d = make_decoder(codec, stored_bits);
    const unsigned block_shift = codec->block_shift;
    const bool stream = codec->stream && (uintptr_t)dst % 16 == 0;
    const bool int8 = stored_bits == 8 && decoding >= BY_PRODUCT && d.type->twos_complement;
    const uint32_t limit = wide_limit(&mxcvt_types[wide], codec->saturate);
    const uint32_t nan_sign = codec->scaled ? 0 : F32_SIGN;
    u16v most_special = {0}, factors_used = {0};

    for (size_t i = 0; i < count; i += LANES16) {
        prefetch(src + i / 8 * stored_bits, WRITE_AHEAD, 1);
        const u16v codes = load_codes(src, i, &d, stored_bits);
        u16v magnitudes = code_magnitudes(codes, &d, stored_bits);
        if (stored_bits == 8)
            most_special = max16(most_special, how_special(codes, &d));
        if (decoding == BY_EXPONENT) {
            const u16v offset = load_exponent(factors, i, block_shift) - BF16_ONE;
            const u16v used = if_greater16(magnitudes, splat16(0), offset, splat16(0));
            factors_used |= used;
            magnitudes += used;
        }
        u16v values = magnitudes | (codes & BF16_SIGN);
        if (decoding <= BY_EXPONENT) {
            store_bf16_lanes(dst, i, values, wide, stream);
            continue;
        }

        if (decoding == CAREFULLY)
            values = with_specials(values, codes, &d);
        Pair x = as_high_halves(int8 ? codes : values);
        if (int8)
            x = (Pair){int8_values(x.first), int8_values(x.second)};
        if (decoding == BY_PRODUCT || codec->scaled) {
            x.first = multiply(x.first, load_factors(factors, i, block_shift));
            x.second = multiply(x.second, load_factors(factors, i + LANES32, block_shift));
        }
        if (decoding == CAREFULLY)
            x = (Pair){tame(x.first, limit, nan_sign), tame(x.second, limit, nan_sign)};
        store_wide(dst, i, x, wide, stream);
    }
    /* A mantissa bit among the factors used: a block with ZERO_BLOCK_FACTOR was not all zero. */
    return !any_bit((u32v)if_greater16(most_special, d.last_ordinary, splat16(1),
                                       factors_used & (BF16_MIN_NORMAL - 1)));
}

ALWAYS_INLINE bool decode_fast(uint8_t *dst, const uint8_t *src, size_t count, const float *factors,
                               const Codec *codec, mxcvt_type wide, unsigned stored_bits) {
    if (!codec->scaled)
        return decode_loop(dst, src, count, factors, codec, wide, stored_bits, UNSCALED);

    const unsigned block_shift = codec->block_shift;
    /* No element passes 2^(emax + 1), so a product with this factor needs no saturating. */
    const uint32_t largest =
        codec->saturate
            ? (uint32_t)(126 + max_exponent(&mxcvt_types[wide]) - max_exponent(codec->element))
                  << 23
            : F32_MAX;
    if (wide == MXCVT_BF16 && !codec->element->twos_complement &&
        (size_t)1 << block_shift >= LANES16 &&
        all_factors(factors, count, block_shift, MODEST_MIN, MODEST_MAX, F32_MANTISSA,
                    ZERO_BLOCK_FACTOR))
        return decode_loop(dst, src, count, factors, codec, wide, stored_bits, BY_EXPONENT);
    return all_factors(factors, count, block_shift, 0, largest, 0, 0) &&
           decode_loop(dst, src, count, factors, codec, wide, stored_bits, BY_PRODUCT);
}

ALWAYS_INLINE void decode(uint8_t *dst, const uint8_t *src, size_t count, const float *factors,
                          const Codec *codec, mxcvt_type wide) {
    bool done;
    switch (codec->stored_bits) {
    case 4: done = decode_fast(dst, src, count, factors, codec, wide, 4); break;
    case 6: done = decode_fast(dst, src, count, factors, codec, wide, 6); break;
    default: done = decode_fast(dst, src, count, factors, codec, wide, 8); break;
    }
    if (!done)
        decode_loop(dst, src, count, factors, codec, wide, codec->stored_bits, CAREFULLY);
}
