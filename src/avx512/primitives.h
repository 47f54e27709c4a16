/* The primitives of simd/ and simd/fast/ in AVX-512.
 *
 * Parameter: USE_ICL, 1 to use the extensions of Ice Lake, and else 0.
 */
#ifndef MXCVT_AVX512_PRIMITIVES_H
#define MXCVT_AVX512_PRIMITIVES_H

#include <immintrin.h>

#define VECTOR_BYTES 64
#define M(v) ((__m512i)(v))
#define F(v) ((__m512)(v))
#define X86(name) _mm512_##name
#include "x86/primitives_tmpl.h"

ALWAYS_INLINE u16v if_greater16(u16v a, u16v b, u16v then, u16v otherwise) {
    return (u16v)_mm512_mask_mov_epi16(M(otherwise), _mm512_cmpgt_epi16_mask(M(a), M(b)), M(then));
}

ALWAYS_INLINE u32v if_greater32(u32v a, u32v b, u32v then, u32v otherwise) {
    return (u32v)_mm512_mask_mov_epi32(M(otherwise), _mm512_cmpgt_epi32_mask(M(a), M(b)), M(then));
}

ALWAYS_INLINE u16v unless_zero(u16v magnitudes, u16v v) {
    return if_greater16(magnitudes, (u16v){0}, v, (u16v){0});
}

ALWAYS_INLINE bool any_bit(u32v v) { return _mm512_test_epi32_mask(M(v), M(v)) != 0; }

ALWAYS_INLINE u16v shift_left16(u16v v, u16v count) {
    return (u16v)_mm512_sllv_epi16(M(v), M(count));
}

/* The multiplication rounds ties up, so an even result is first lowered by one. */
ALWAYS_INLINE u16v round_to_high_byte(u16v v) {
    const __mmask32 even = _mm512_testn_epi16_mask(M(v), _mm512_set1_epi16(0x100));
    const __m512i lowered = _mm512_mask_sub_epi16(M(v), even, M(v), _mm512_set1_epi16(1));
    return (u16v)_mm512_mulhrs_epi16(lowered, _mm512_set1_epi16(0x80));
}

ALWAYS_INLINE u8v load_table(const uint8_t table[16]) {
    return (u8v)_mm512_broadcast_i32x4(load_128(table));
}

ALWAYS_INLINE u32v permute32(u32v v, u32v index) {
    return (u32v)_mm512_permutexvar_epi32(M(index), M(v));
}

ALWAYS_INLINE u32v every_other_lane(Pair pair, uint32_t start) {
    const u32v evens = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
    return (u32v)_mm512_permutex2var_epi32(M(pair.first), M(evens + start), M(pair.second));
}

ALWAYS_INLINE u32v even_lanes(Pair pair) { return every_other_lane(pair, 0); }
ALWAYS_INLINE u32v odd_lanes(Pair pair) { return every_other_lane(pair, 1); }

ALWAYS_INLINE Pair deal_lanes(Pair pair, unsigned passes_left) {
    (void)passes_left;
    return (Pair){even_lanes(pair), odd_lanes(pair)};
}

#if USE_ICL /* where this permutation is quick */
ALWAYS_INLINE u16v halves(Pair pair, uint32_t start) {
    const u32v evens = {0, 4, 8, 12, 16, 20, 24, 28, 32, 36, 40, 44, 48, 52, 56, 60};
    const u32v index = (evens + start) * 0x10001 + 0x20000;
    return (u16v)_mm512_permutex2var_epi16(M(pair.first), M(index), M(pair.second));
}
#else
/* Both halves start from the same two byte shuffles, which the compiler shares. */
ALWAYS_INLINE u16v halves(Pair pair, uint32_t start) {
    const __m512i quadwords = _mm512_setr_epi64(0, 2, 4, 6, 8, 10, 12, 14) + start;
    static const uint8_t split[16] = {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
    return (u16v)_mm512_permutex2var_epi64(shuffle_each_128(M(pair.first), split), quadwords,
                                           shuffle_each_128(M(pair.second), split));
}
#endif

ALWAYS_INLINE u16v low_halves(Pair pair) { return halves(pair, 0); }
ALWAYS_INLINE u16v high_halves(Pair pair) { return halves(pair, 1); }

ALWAYS_INLINE Pair as_high_halves(u16v v) {
    const __m512i dealt = _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 4, 1, 5, 2, 6, 3, 7), M(v));
    return (Pair){(u32v)_mm512_unpacklo_epi16(_mm512_setzero_si512(), dealt),
                  (u32v)_mm512_unpackhi_epi16(_mm512_setzero_si512(), dealt)};
}

/* Puts `from`'s other half of each 32-bit lane into the bytes of `into` that the mask names. */
ALWAYS_INLINE u16v merge_swapped(u32v into, __mmask64 bytes, u32v from) {
    const __m128i swap = _mm_setr_epi8(2, 3, 0, 1, 6, 7, 4, 5, 10, 11, 8, 9, 14, 15, 12, 13);
    return (u16v)_mm512_mask_shuffle_epi8(M(into), bytes, M(from), _mm512_broadcast_i32x4(swap));
}

ALWAYS_INLINE u16v interleave_low_halves(Pair pair) {
    return merge_swapped(pair.first, 0xcccccccccccccccc, pair.second);
}
ALWAYS_INLINE u16v interleave_high_halves(Pair pair) {
    return merge_swapped(pair.second, 0x3333333333333333, pair.first);
}

ALWAYS_INLINE u8v in_order(u8v bytes) {
    return (u8v)_mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), M(bytes));
}

ALWAYS_INLINE u32v load_32s(const uint8_t *src, size_t pitch) {
    return (u32v)_mm512_inserti64x4(_mm512_castsi256_si512(_mm256_loadu_si256((const void *)src)),
                                    _mm256_loadu_si256((const void *)(src + pitch)), 1);
}

ALWAYS_INLINE u32v load_f16(const uint8_t *src) {
    return (u32v)_mm512_cvtph_ps(_mm256_loadu_si256((const void *)src));
}

ALWAYS_INLINE u16v round_to_f16(Pair pair) {
    const __m256i first =
        _mm512_maskz_cvtps_ph(0xffff, (__m512)pair.first, _MM_FROUND_TO_NEAREST_INT);
    const __m256i second =
        _mm512_maskz_cvtps_ph(0xffff, (__m512)pair.second, _MM_FROUND_TO_NEAREST_INT);
    return (u16v)_mm512_inserti64x4(_mm512_castsi256_si512(first), second, 1);
}

ALWAYS_INLINE u32v round_to_f32(Pair f64) {
    return (u32v)_mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps((__m512d)f64.first)),
                                    _mm512_cvtpd_ps((__m512d)f64.second), 1);
}

ALWAYS_INLINE Pair as_f64(u32v f32) {
    return (Pair){(u32v)_mm512_cvtps_pd(_mm512_castps512_ps256((__m512)f32)),
                  (u32v)_mm512_cvtps_pd(_mm512_extractf32x8_ps((__m512)f32, 1))};
}

ALWAYS_INLINE u16v load_8bit(const uint8_t *src) {
    return (u16v)_mm512_cvtepu8_epi16(_mm256_loadu_si256((const void *)src));
}

ALWAYS_INLINE u16v load_4bit(const uint8_t *src) {
    const u16v twice = {0, 0, 1, 1, 2,  2,  3,  3,  4,  4,  5,  5,  6,  6,  7,  7,
                        8, 8, 9, 9, 10, 10, 11, 11, 12, 12, 13, 13, 14, 14, 15, 15};
    return (u16v)_mm512_shuffle_epi8(_mm512_broadcast_i32x4(load_128(src)), M(twice | 0x8000));
}

/* The 24 bytes come as two overlapping loads, each of which serves 16 lanes. */
ALWAYS_INLINE u16v load_6bit(const uint8_t *src) {
    const u16v first_byte = {0, 0, 1, 1, 3, 3, 4, 4, 6,  6,  7,  7,  9,  9,  10, 10,
                             4, 4, 5, 5, 7, 7, 8, 8, 10, 10, 11, 11, 13, 13, 14, 14};
    const __m512i bytes = _mm512_mask_broadcast_i32x4(_mm512_broadcast_i32x4(load_128(src)), 0xff00,
                                                      load_128(src + 8));
    return (u16v)_mm512_shuffle_epi8(bytes, M(first_byte * 0x101 + 0x100));
}

ALWAYS_INLINE void store_low_bytes(uint8_t *dst, u16v v) {
    _mm256_storeu_si256((void *)dst, _mm512_cvtepi16_epi8(M(v)));
}

ALWAYS_INLINE void store_low_3_bytes(uint8_t *dst, u32v v) {
    static const uint8_t squeeze[16] = {0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 0, 0, 0, 0};
    const u32v packed = permute32((u32v)shuffle_each_128(M(v), squeeze),
                                  (u32v){0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14});
    _mm256_storeu_si256((void *)dst, _mm512_castsi512_si256(M(packed)));
    _mm_storeu_si128((void *)(dst + 32), _mm512_extracti32x4_epi32(M(packed), 2));
}

/* In pieces of 16 bytes where that is all the alignment there is, as from malloc. */
ALWAYS_INLINE void store_streaming(uint8_t *dst, u32v v) {
    if ((uintptr_t)dst % VECTOR_BYTES == 0) {
        _mm512_stream_si512((void *)dst, M(v));
        return;
    }
    _mm_stream_si128((void *)dst, _mm512_castsi512_si128(M(v)));
    _mm_stream_si128((void *)(dst + 16), _mm512_extracti32x4_epi32(M(v), 1));
    _mm_stream_si128((void *)(dst + 32), _mm512_extracti32x4_epi32(M(v), 2));
    _mm_stream_si128((void *)(dst + 48), _mm512_extracti32x4_epi32(M(v), 3));
}

/* ---- For fast paths ---- */

/* GCC would load a vector anew for each use. */
ALWAYS_INLINE u16v loaded_once(u16v v) {
#ifdef __AVX512F__ /* and not over SIMDe, where no register holds it */
    __asm__("" : "+v"(v));
#endif
    return v;
}

ALWAYS_INLINE Words split_by_128(u16v first, u16v second) {
    return (Words){(u16v)_mm512_shuffle_i32x4(M(first), M(second), 0x88),
                   (u16v)_mm512_shuffle_i32x4(M(first), M(second), 0xdd)};
}

ALWAYS_INLINE Words load_by_128(const uint8_t *src) {
    return split_by_128(loaded_once((u16v)load(src)), loaded_once((u16v)load(src + VECTOR_BYTES)));
}

ALWAYS_INLINE u32v load_bf16(const uint8_t *src) {
    return (u32v)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)src)) << 16;
}

ALWAYS_INLINE void stream_f16(uint8_t *dst, Pair f32) {
    store_streaming(dst, (u32v)round_to_f16(f32));
}

ALWAYS_INLINE u16v load_signed_8bit(const uint8_t *src) {
    return (u16v)_mm512_cvtepi8_epi16(_mm256_loadu_si256((const void *)src));
}

ALWAYS_INLINE Pair join_by_128(Words halves) {
    const u32v first = {0, 1, 2, 3, 16, 17, 18, 19, 4, 5, 6, 7, 20, 21, 22, 23};
    return (Pair){(u32v)_mm512_permutex2var_epi32(M(halves.front), M(first), M(halves.back)),
                  (u32v)_mm512_permutex2var_epi32(M(halves.front), M(first + 8), M(halves.back))};
}

ALWAYS_INLINE u8v decrement_if_less(u8v v, u8v a, u8v b) {
    return (u8v)_mm512_mask_add_epi8(M(v), _mm512_cmplt_epu8_mask(M(a), M(b)), M(v),
                                     M(splat8(255)));
}

ALWAYS_INLINE bool any_less8(u8v a, u8v b) { return _mm512_cmplt_epu8_mask(M(a), M(b)) != 0; }

ALWAYS_INLINE unsigned lane_mask(i32v v) { return _mm512_movepi32_mask(M(v)); }

ALWAYS_INLINE u8v insert_table(u8v tables, const uint8_t table[16], unsigned first_lane) {
    return (u8v)_mm512_mask_broadcast_i32x4(M(tables), (__mmask16)(0xffff << 4 * first_lane),
                                            load_128(table));
}

ALWAYS_INLINE u16v from_tree_order(u16v v) {
    const u16v lane = lane_numbers16();
    return (u16v)_mm512_permutexvar_epi16(M(lane % 4 * 8 + lane / 4), M(v));
}

ALWAYS_INLINE u16v to_tree_order(u16v v) {
    const u16v lane = lane_numbers16();
    return (u16v)_mm512_permutexvar_epi16(M(lane % 8 * 4 + lane / 8), M(v));
}

#endif
