/* Blocks that are columns. Their E8M0 codes are used as they are, a whole run's width at a time. */
#ifndef MXCVT_FAST_COLUMNS_TMPL_H
#define MXCVT_FAST_COLUMNS_TMPL_H

#include "encode_common_tmpl.h"
#include "simd/decode_tmpl.h"

/* Wrong for a NaN or an Inf, and perhaps for a subnormal maximum. The fused slot declines those. */
ALWAYS_INLINE void column_scales(uint8_t *scales, const uint8_t *src, size_t row_bytes, size_t rows,
                                 size_t count, const ScaleRule *rule, mxcvt_type wide) {
    const u16v carry = splat16(rule->carry >> 16);
    const u16v above = splat16((unsigned)max_exponent(rule->element));
    FOR_EACH_OVERLAPPING (first, count, UNROLLED) {
        u16v maxima[UNROLLED / LANES16] = {{0}};
        for (size_t row = 0; row < rows; row++) {
            const uint8_t *piece = src + row * row_bytes + first * wide_size(wide);
            UNROLL
            for (size_t v = 0; v < COUNT_OF(maxima); v++)
                maxima[v] = max16(maxima[v],
                                  load_words(piece, v * LANES16, source_of(wide)) & BF16_MAGNITUDE);
        }
        UNROLL
        for (size_t v = 0; v < COUNT_OF(maxima); v++)
            store_low_bytes(scales + first + v * LANES16,
                            subtract16((maxima[v] + carry) >> 7, above));
    }
}

/* As decode_loop() does by exponents, where all but zeros have modest scales. */
ALWAYS_INLINE bool decode_columns_loop(uint8_t *dst, const uint8_t *src, size_t count,
                                       const uint8_t *scales, const Codec *codec, mxcvt_type wide,
                                       unsigned stored_bits) {
    const Unpacker u = make_unpacker(codec, stored_bits);
    const uint16_t least = (uint16_t)((SAFE_SCALE_MIN >> 16) + u.rebias);
    const bool stream = can_stream(dst, codec);
    u16v most_special = {0}, widest = {0}, top = {0};
    for (size_t first = 0; first < count; first += RUN_MULTIPLE) {
        prefetch(src + first / 8 * stored_bits, WRITE_AHEAD, 1);
        prefetch_output(dst + first * wide_size(wide), RUN_MULTIPLE * wide_size(wide), stream);
        UNROLL
        for (size_t lane = 0; lane < RUN_MULTIPLE; lane += LANES16) {
            const Codes codes =
                load_codes(src + first / 8 * stored_bits + lane / 8 * stored_bits, &u, stored_bits);
            const u16v scale = load_8bit(scales + first + lane);
            const u16v offset = (scale << 7) + (uint16_t)u.rebias;
            if (stored_bits == 8)
                most_special = max16(most_special, how_special(codes, &u));
            top = max16(top, scale);
            widest = max_unsigned16(widest, exponent_offsets(codes, offset - least));
            store_bf16_lanes(dst, first + lane,
                             code_values(codes, exponent_offsets(codes, offset), &u, stored_bits),
                             wide, stream);
        }
    }
    return !any_bit((u32v)(subtract16(most_special, u.last_ordinary) |
                           subtract16(top, splat16(254)) |
                           subtract16(widest, splat16((SAFE_SCALE_MAX - SAFE_SCALE_MIN) >> 16))));
}

ALWAYS_INLINE bool decode_columns(uint8_t *dst, const uint8_t *src, size_t count,
                                  const uint8_t *scales, const Codec *codec, mxcvt_type wide) {
    if (codec->element->twos_complement || (codec->saturate && wide == MXCVT_F16))
        return false;
    switch (codec->stored_bits) {
    case 4: return decode_columns_loop(dst, src, count, scales, codec, wide, 4);
    case 6: return decode_columns_loop(dst, src, count, scales, codec, wide, 6);
    default: return decode_columns_loop(dst, src, count, scales, codec, wide, 8);
    }
}

#endif
