/* Decodes FP8 and FP6 by table lookup, as simd/fast/decode_lut_tmpl.h does FP4. Ice Lake permutes
 * 128 bytes at once, so a table holds every magnitude of FP8, and every code of FP6 twice.
 *
 * FP8's entries are those of the negative codes, and a positive code clears the sign. Being
 * complete, the tables also have NaN and Inf, so it never declines. It needs blocks of 32 or more.
 */
#ifndef MXCVT_AVX512_ICL_DECODE_LUT_H
#define MXCVT_AVX512_ICL_DECODE_LUT_H

#include "icl_primitives.h"

/* 32 codes, each in both bytes of its lane. Above a 6-bit code is a bit that the tables ignore. */
ALWAYS_INLINE u8v load_twice(const uint8_t *src, unsigned bits) {
    const u8v code = byte_numbers() / 2;
    const __m512i bytes = _mm512_castsi256_si512(_mm256_maskz_loadu_epi64(bits == 6 ? 7 : 15, src));
    if (bits == 8)
        return (u8v)_mm512_permutexvar_epi8(M(code), bytes);
    const __m512i fours = _mm512_permutexvar_epi8(M(code / 4 * 3 + byte_numbers() % 8), bytes);
    return (u8v)_mm512_multishift_epi64_epi8(M(code % 4 * 6), fours);
}

/* The masks pick the low byte of each 16-bit lane, and then the high one. */
ALWAYS_INLINE u32v look_up_block(const uint8_t *src, LongTable low, LongTable high, unsigned bits,
                                 bool fp8) {
    const u8v codes = load_twice(src, bits);
    __m512i v =
        _mm512_mask2_permutex2var_epi8(M(low.first), M(codes), 0x5555555555555555, M(low.second));
    v = _mm512_mask2_permutex2var_epi8(M(high.first), v, 0xaaaaaaaaaaaaaaaa, M(high.second));
    return (u32v)(fp8 ? (u16v)v & ((u16v)codes | 0x7fff) : (u16v)v);
}

ALWAYS_INLINE void decode_long_loop(Run run, const Codec *codec, unsigned shift, unsigned bits,
                                    bool fp8, bool widen) {
    const bool stream = can_stream(run.dst, codec);
    FOR_EACH_OVERLAPPING (first, run.count, UNROLLED) {
        const uint8_t *codes = run.src + first / 8 * bits;
        prefetch(codes, WRITE_AHEAD, UNROLLED);
        u32v values[UNROLLED / LANES16];
        UNROLL
        for (size_t i = 0; i < UNROLLED; i += LANES16) {
            const uint8_t *lut = run.luts + run.lut_offsets[(first >> shift) + (i >> shift)];
            values[i / LANES16] = look_up_block(codes + i / 8 * bits, load_long_table(lut),
                                                load_long_table(lut + LONG_LUT), bits, fp8);
        }
        if (widen) {
            UNROLL
            for (size_t v = 0; v < COUNT_OF(values); v++)
                write_vectors(run.dst + 4 * first, v * UNROLLED, as_high_halves((u16v)values[v]),
                              stream);
            continue;
        }
        write_vectors(run.dst + 2 * first, 0, (Pair){values[0], values[1]}, stream);
        write_vectors(run.dst + 2 * first, UNROLLED, (Pair){values[2], values[3]}, stream);
    }
}

ALWAYS_INLINE bool decode_long(const Run *run, const Codec *codec, unsigned shift, bool widen) {
    if (codec->stored_bits == 6)
        decode_long_loop(*run, codec, shift, 6, false, widen);
    else if (codec->element->bits == 6)
        decode_long_loop(*run, codec, shift, 8, false, widen);
    else
        decode_long_loop(*run, codec, shift, 8, true, widen);
    return true;
}

/* The tables make it serve both bf16 and f16. */
static bool TIERED(decode_long_lut)(const Run *run, const Setup *setup) {
    switch (setup->codec.block_shift) {
    case MX_BLOCK_SHIFT: return decode_long(run, &setup->codec, MX_BLOCK_SHIFT, false);
    case ONE_BLOCK: return decode_long(run, &setup->codec, ONE_BLOCK, false);
    default: return decode_long(run, &setup->codec, setup->codec.block_shift, false);
    }
}

/* For plain casts, whose table of bf16 is exact. */
static bool TIERED(decode_long_lut_F32)(const Run *run, const Setup *setup) {
    return decode_long(run, &setup->codec, ONE_BLOCK, true);
}

#endif
