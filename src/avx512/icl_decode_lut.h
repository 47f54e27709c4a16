/* FP8 and FP6 to wide values, by looking each code up in its block's long lut. */
#ifndef MXCVT_AVX512_ICL_DECODE_LUT_H
#define MXCVT_AVX512_ICL_DECODE_LUT_H

#include "icl_primitives.h"

/* 32 codes, each in both bytes of its lane. Above a 6-bit code is a bit that luts ignore. */
ALWAYS_INLINE u8v load_twice(const uint8_t *src, unsigned bits) {
    const u8v code = byte_numbers() / 2;
    const __m512i bytes = _mm512_castsi256_si512(_mm256_maskz_loadu_epi64(bits == 6 ? 7 : 15, src));
    if (bits == 8)
        return (u8v)_mm512_permutexvar_epi8(M(code), bytes);
    const __m512i fours = _mm512_permutexvar_epi8(M(code / 4 * 3 + byte_numbers() % 8), bytes);
    return (u8v)_mm512_multishift_epi64_epi8(M(code % 4 * 6), fours);
}

ALWAYS_INLINE u32v paint_block(const uint8_t *src, LongTable low, LongTable high, unsigned bits,
                               bool fp8) {
    const u8v codes = load_twice(src, bits);
    __m512i v =
        _mm512_mask2_permutex2var_epi8(M(low.first), M(codes), 0x5555555555555555, M(low.second));
    v = _mm512_mask2_permutex2var_epi8(M(high.first), v, 0xaaaaaaaaaaaaaaaa, M(high.second));
    return (u32v)(fp8 ? (u16v)v & ((u16v)codes | 0x7fff) : (u16v)v);
}

ALWAYS_INLINE void paint_long_loop(uint8_t *dst, const uint8_t *src, size_t count,
                                   const uint16_t *offsets, const uint8_t *luts, const Codec *codec,
                                   unsigned shift, unsigned bits, bool fp8, bool widen) {
    const bool stream = can_stream(dst, codec);
    FOR_EACH_OVERLAPPING (first, count, UNROLLED) {
        const uint8_t *piece = src + first / 8 * bits;
        prefetch(piece, WRITE_AHEAD, UNROLLED);
        u32v values[UNROLLED / LANES16];
        UNROLL
        for (size_t i = 0; i < UNROLLED; i += LANES16) {
            const uint8_t *lut = luts + offsets[(first >> shift) + (i >> shift)];
            values[i / LANES16] = paint_block(piece + i / 8 * bits, load_long_table(lut),
                                              load_long_table(lut + LONG_LUT), bits, fp8);
        }
        if (widen) {
            UNROLL
            for (size_t v = 0; v < COUNT_OF(values); v++)
                write_vectors(dst + 4 * first, v * UNROLLED, as_high_halves((u16v)values[v]),
                              stream);
            continue;
        }
        write_vectors(dst + 2 * first, 0, (Pair){values[0], values[1]}, stream);
        write_vectors(dst + 2 * first, UNROLLED, (Pair){values[2], values[3]}, stream);
    }
}

ALWAYS_INLINE bool paint_any_width(uint8_t *dst, const uint8_t *src, size_t count,
                                   const uint16_t *offsets, const uint8_t *luts, const Codec *codec,
                                   unsigned shift, bool widen) {
    if (codec->stored_bits == 6)
        paint_long_loop(dst, src, count, offsets, luts, codec, shift, 6, false, widen);
    else if (codec->element->bits == 6)
        paint_long_loop(dst, src, count, offsets, luts, codec, shift, 8, false, widen);
    else
        paint_long_loop(dst, src, count, offsets, luts, codec, shift, 8, true, widen);
    return true;
}

static bool decode_long_lut(uint8_t *dst, const uint8_t *src, size_t count, const uint16_t *offsets,
                            const uint8_t *luts, const Codec *codec) {
    switch (codec->block_shift) {
    case MX_BLOCK_SHIFT:
        return paint_any_width(dst, src, count, offsets, luts, codec, MX_BLOCK_SHIFT, false);
    case ONE_BLOCK: return paint_any_width(dst, src, count, offsets, luts, codec, ONE_BLOCK, false);
    default:
        return paint_any_width(dst, src, count, offsets, luts, codec, codec->block_shift, false);
    }
}

/* For plain casts, whose lut of bf16 is exact. */
static bool paint_long_f32(uint8_t *dst, const uint8_t *src, size_t count, const uint16_t *offsets,
                           const uint8_t *luts, const Codec *codec) {
    return paint_any_width(dst, src, count, offsets, luts, codec, ONE_BLOCK, true);
}

#endif
