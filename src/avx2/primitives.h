/* The primitives of simd/ and simd/fast/ in AVX2. */
#ifndef MXCVT_AVX2_PRIMITIVES_H
#define MXCVT_AVX2_PRIMITIVES_H

#include <immintrin.h>

#define VECTOR_BYTES 32
#define M(v) ((__m256i)(v))
#define F(v) ((__m256)(v))
#define X86(name) _mm256_##name
#define USE_ICL 0
#include "x86/primitives_tmpl.h"

ALWAYS_INLINE __m256i load_64_everywhere(const void *src) {
    return _mm256_broadcastq_epi64(_mm_loadl_epi64(src));
}

/* Instructions that take two vectors interleave them by 128-bit halves. */
ALWAYS_INLINE __m256i swap_middle(__m256i v) { return _mm256_permute4x64_epi64(v, 0xd8); }

ALWAYS_INLINE u16v if_greater16(u16v a, u16v b, u16v then, u16v otherwise) {
    const u16v greater = (u16v)((i16v)a > (i16v)b);
    return (greater & then) | (~greater & otherwise);
}

ALWAYS_INLINE u32v if_greater32(u32v a, u32v b, u32v then, u32v otherwise) {
    const u32v greater = (u32v)((i32v)a > (i32v)b);
    return (greater & then) | (~greater & otherwise);
}

ALWAYS_INLINE u16v unless_zero(u16v magnitudes, u16v v) {
    return (u16v)_mm256_sign_epi16(M(v), M(magnitudes));
}

ALWAYS_INLINE bool any_bit(u32v v) { return !_mm256_testz_si256(M(v), M(v)); }

/* There is no variable 16-bit shift, so this looks up a power of two and multiplies. */
ALWAYS_INLINE u16v shift_left16(u16v v, u16v count) {
    const __m128i powers = _mm_setr_epi8(0, 1, 2, 4, 8, 16, 32, 64, -128, 0, 0, 0, 0, 0, 0, 0);
    const u16v index = max16(count + 1, (u16v){0});
    return v * (u16v)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(powers), M(index));
}

/* The multiplication rounds ties up, so an even result is first lowered by one. */
ALWAYS_INLINE u16v round_to_high_byte(u16v v) {
    return (u16v)_mm256_mulhrs_epi16(M(v + (u16v)((v & 0x100) == 0)), _mm256_set1_epi16(0x80));
}

ALWAYS_INLINE u8v load_table(const uint8_t table[16]) {
    return (u8v)_mm256_broadcastsi128_si256(load_128(table));
}

ALWAYS_INLINE u32v permute32(u32v v, u32v index) {
    return (u32v)_mm256_permutevar8x32_epi32(M(v), M(index));
}

ALWAYS_INLINE u32v even_lanes(Pair pair) {
    return (u32v)swap_middle(M(_mm256_shuffle_ps((__m256)pair.first, (__m256)pair.second, 0x88)));
}

ALWAYS_INLINE u32v odd_lanes(Pair pair) {
    return (u32v)swap_middle(M(_mm256_shuffle_ps((__m256)pair.first, (__m256)pair.second, 0xdd)));
}

/* Of the last three passes, only the last crosses 128 bits. */
ALWAYS_INLINE Pair deal_lanes(Pair pair, unsigned passes_left) {
    if (passes_left == 1)
        return join_by_128((Words){(u16v)pair.first, (u16v)pair.second});
    if (passes_left == 2 || passes_left == 3)
        return (Pair){(u32v)_mm256_shuffle_ps(F(pair.first), F(pair.second), 0x88),
                      (u32v)_mm256_shuffle_ps(F(pair.first), F(pair.second), 0xdd)};
    return (Pair){even_lanes(pair), odd_lanes(pair)};
}

ALWAYS_INLINE u16v low_halves(Pair pair) {
    return (u16v)swap_middle(_mm256_packus_epi32(M(pair.first & 0xffff), M(pair.second & 0xffff)));
}

ALWAYS_INLINE u16v high_halves(Pair pair) {
    return (u16v)swap_middle(_mm256_packus_epi32(M(pair.first >> 16), M(pair.second >> 16)));
}

ALWAYS_INLINE Pair as_high_halves(u16v v) {
    return (Pair){(u32v)_mm256_unpacklo_epi16(_mm256_setzero_si256(), swap_middle(M(v))),
                  (u32v)_mm256_unpackhi_epi16(_mm256_setzero_si256(), swap_middle(M(v)))};
}

ALWAYS_INLINE u16v interleave_low_halves(Pair pair) {
    return (u16v)_mm256_blend_epi16(M(pair.first), M(pair.second << 16), 0xaa);
}
ALWAYS_INLINE u16v interleave_high_halves(Pair pair) {
    return (u16v)_mm256_blend_epi16(M(pair.first >> 16), M(pair.second), 0xaa);
}

ALWAYS_INLINE u8v in_order(u8v bytes) { return (u8v)swap_middle(M(bytes)); }

ALWAYS_INLINE u32v load_32s(const uint8_t *src, size_t pitch) {
    (void)pitch;
    return (u32v)_mm256_loadu_si256((const void *)src);
}

ALWAYS_INLINE u32v load_f16(const uint8_t *src) { return (u32v)_mm256_cvtph_ps(load_128(src)); }

ALWAYS_INLINE u16v round_to_f16(Pair pair) {
    return (u16v)_mm256_setr_m128i(_mm256_cvtps_ph((__m256)pair.first, _MM_FROUND_TO_NEAREST_INT),
                                   _mm256_cvtps_ph((__m256)pair.second, _MM_FROUND_TO_NEAREST_INT));
}

ALWAYS_INLINE u32v round_to_f32(Pair f64) {
    return (u32v)_mm256_setr_m128(_mm256_cvtpd_ps((__m256d)f64.first),
                                  _mm256_cvtpd_ps((__m256d)f64.second));
}

ALWAYS_INLINE Pair as_f64(u32v f32) {
    return (Pair){(u32v)_mm256_cvtps_pd(_mm256_castps256_ps128((__m256)f32)),
                  (u32v)_mm256_cvtps_pd(_mm256_extractf128_ps((__m256)f32, 1))};
}

ALWAYS_INLINE u16v load_8bit(const uint8_t *src) {
    return (u16v)_mm256_cvtepu8_epi16(load_128(src));
}

ALWAYS_INLINE u16v load_4bit(const uint8_t *src) {
    const u16v twice = {0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7};
    return (u16v)_mm256_shuffle_epi8(load_64_everywhere(src), M(twice | 0x8000));
}

/* The 12 bytes come as two overlapping loads, each of which serves 8 lanes. */
ALWAYS_INLINE u16v load_6bit(const uint8_t *src) {
    const u16v first_byte = {0, 0, 1, 1, 3, 3, 4, 4, 2, 2, 3, 3, 5, 5, 6, 6};
    const __m256i bytes =
        _mm256_blend_epi32(load_64_everywhere(src), load_64_everywhere(src + 4), 0xf0);
    return (u16v)_mm256_shuffle_epi8(bytes, M(first_byte * 0x101 + 0x100));
}

ALWAYS_INLINE void store_low_bytes(uint8_t *dst, u16v v) {
    _mm_storeu_si128((void *)dst, _mm256_castsi256_si128(M(in_order(pack_bytes(v, v)))));
}

ALWAYS_INLINE void store_low_3_bytes(uint8_t *dst, u32v v) {
    static const uint8_t squeeze[16] = {0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 0, 0, 0, 0};
    const u32v packed = permute32((u32v)shuffle_each_128(M(v), squeeze), (u32v){0, 1, 2, 4, 5, 6});
    _mm_storeu_si128((void *)dst, _mm256_castsi256_si128(M(packed)));
    _mm_storel_epi64((void *)(dst + 16), _mm256_extracti128_si256(M(packed), 1));
}

/* In pieces of 16 bytes where that is all the alignment there is, as from malloc. */
ALWAYS_INLINE void store_streaming(uint8_t *dst, u32v v) {
    if (__builtin_expect((uintptr_t)dst % VECTOR_BYTES == 0, 1)) {
        _mm256_stream_si256((void *)dst, M(v));
        return;
    }
    _mm_stream_si128((void *)dst, _mm256_castsi256_si128(M(v)));
    _mm_stream_si128((void *)(dst + 16), _mm256_extracti128_si256(M(v), 1));
}

/* ---- For fast paths ---- */

ALWAYS_INLINE Words load_by_128(const uint8_t *src) {
    return (Words){(u16v)_mm256_setr_m128i(load_128(src), load_128(src + 32)),
                   (u16v)_mm256_setr_m128i(load_128(src + 16), load_128(src + 48))};
}

ALWAYS_INLINE u32v load_bf16(const uint8_t *src) {
    return (u32v)shuffle_bytes(load_table(src), (u8v)(lane_numbers() * 0x02020000 + 0x01008080));
}

ALWAYS_INLINE void stream_f16(uint8_t *dst, Pair f32) {
    _mm_stream_si128((void *)dst, _mm256_cvtps_ph(F(f32.first), _MM_FROUND_TO_NEAREST_INT));
    _mm_stream_si128((void *)(dst + 16), _mm256_cvtps_ph(F(f32.second), _MM_FROUND_TO_NEAREST_INT));
}

ALWAYS_INLINE u16v load_signed_8bit(const uint8_t *src) {
    return (u16v)_mm256_cvtepi8_epi16(load_128(src));
}

ALWAYS_INLINE Pair join_by_128(Words halves) {
    return (Pair){(u32v)_mm256_permute2x128_si256(M(halves.front), M(halves.back), 0x20),
                  (u32v)_mm256_permute2x128_si256(M(halves.front), M(halves.back), 0x31)};
}

ALWAYS_INLINE u8v decrement_if_less(u8v v, u8v a, u8v b) {
    return v - min8(subtract8(b, a), splat8(1));
}

ALWAYS_INLINE bool any_less8(u8v a, u8v b) { return any_bit((u32v)subtract8(b, a)); }

ALWAYS_INLINE unsigned lane_mask(i32v v) { return (unsigned)_mm256_movemask_ps((__m256)v); }

ALWAYS_INLINE u8v insert_table(u8v tables, const uint8_t table[16], unsigned first_lane) {
    (void)first_lane;
    return (u8v)_mm256_inserti128_si256(M(tables), load_128(table), 1);
}

ALWAYS_INLINE u16v from_tree_order(u16v v) {
    static const uint8_t interleave[16] = {0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15};
    return (u16v)shuffle_each_128(swap_middle(M(v)), interleave);
}

ALWAYS_INLINE u16v to_tree_order(u16v v) {
    static const uint8_t split[16] = {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
    return (u16v)swap_middle(shuffle_each_128(M(v), split));
}

#endif
