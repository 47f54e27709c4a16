/* The primitives that AVX2 and AVX-512 spell alike.
 *
 * Parameters:
 *   M(v), F(v) casts to the vector types of integers and of floats
 *   X86(name)  the intrinsic of that width
 *   USE_ICL    1 to use the extensions of Ice Lake, and else 0
 */
#include "simd/fast/primitives.h"

ALWAYS_INLINE __m128i load_128(const void *src) { return _mm_loadu_si128(src); }
ALWAYS_INLINE u16v min_unsigned16(u16v a, u16v b) { return (u16v)X86(min_epu16)(M(a), M(b)); }
ALWAYS_INLINE u16v subtract16(u16v a, u16v b) { return (u16v)X86(subs_epu16)(M(a), M(b)); }
ALWAYS_INLINE u16v min16(u16v a, u16v b) { return (u16v)X86(min_epi16)(M(a), M(b)); }
ALWAYS_INLINE u16v max16(u16v a, u16v b) { return (u16v)X86(max_epi16)(M(a), M(b)); }
ALWAYS_INLINE u32v min32(u32v a, u32v b) { return (u32v)X86(min_epi32)(M(a), M(b)); }
ALWAYS_INLINE u32v max32(u32v a, u32v b) { return (u32v)X86(max_epi32)(M(a), M(b)); }
ALWAYS_INLINE u8v shuffle_bytes(u8v table, u8v index) {
    return (u8v)X86(shuffle_epi8)(M(table), M(index));
}
ALWAYS_INLINE u8v pack_bytes(u16v a, u16v b) { return (u8v)X86(packus_epi16)(M(a), M(b)); }
ALWAYS_INLINE u8v pack_signs(u16v a, u16v b) { return (u8v)X86(packs_epi16)(M(a), M(b)); }

#define shuffle_each_128(v, pattern) X86(shuffle_epi8)(v, M(load_table(pattern)))

/* ---- For fast paths ---- */

ALWAYS_INLINE Bytes split_bytes(Words halves) {
    static const uint8_t split[16] = {0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15};
    const u8v front = (u8v)shuffle_each_128(M(halves.front), split);
    const u8v back = (u8v)shuffle_each_128(M(halves.back), split);
    return (Bytes){(u8v)X86(unpacklo_epi64)(M(front), M(back)),
                   (u8v)X86(unpackhi_epi64)(M(front), M(back))};
}

ALWAYS_INLINE Halves split_halves(Pair pair) {
    static const uint8_t split[16] = {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
    const u16v first = (u16v)shuffle_each_128(M(pair.first), split);
    const u16v second = (u16v)shuffle_each_128(M(pair.second), split);
    return (Halves){(u16v)X86(unpacklo_epi64)(M(first), M(second)),
                    (u16v)X86(unpackhi_epi64)(M(first), M(second))};
}

ALWAYS_INLINE u16v round_to_integers(Pair f32) {
    return (u16v)X86(packs_epi32)(X86(cvtps_epi32)(F(f32.first)), X86(cvtps_epi32)(F(f32.second)));
}

ALWAYS_INLINE u8v pack_signed(u16v a, u16v b) { return pack_signs(a, b); }
ALWAYS_INLINE u8v pack_unsigned(u16v a, u16v b) { return pack_bytes(a, b); }
ALWAYS_INLINE u16v add_signed16(u16v a, u16v b) { return (u16v)X86(adds_epi16)(M(a), M(b)); }

ALWAYS_INLINE u32v add_squares(u32v sums, u16v v) {
#if USE_ICL
    return (u32v)X86(dpwssd_epi32)(M(sums), M(v), M(v));
#else
    return sums + (u32v)X86(madd_epi16)(M(v), M(v));
#endif
}

ALWAYS_INLINE Words join_bytes(Bytes bytes) {
    return (Words){(u16v)X86(unpacklo_epi8)(M(bytes.low), M(bytes.high)),
                   (u16v)X86(unpackhi_epi8)(M(bytes.low), M(bytes.high))};
}

ALWAYS_INLINE Bytes bf16_bytes(u8v mantissas, u8v exponents, u8v signs) {
    return (Bytes){mantissas | exponents << 7, (signs & 0x80) | exponents >> 1};
}

ALWAYS_INLINE u8v min8(u8v a, u8v b) { return (u8v)X86(min_epu8)(M(a), M(b)); }
ALWAYS_INLINE u8v max8(u8v a, u8v b) { return (u8v)X86(max_epu8)(M(a), M(b)); }
ALWAYS_INLINE u8v add8(u8v a, u8v b) { return (u8v)X86(adds_epu8)(M(a), M(b)); }
ALWAYS_INLINE u8v subtract8(u8v a, u8v b) { return (u8v)X86(subs_epu8)(M(a), M(b)); }
ALWAYS_INLINE u8v average8(u8v a, u8v b) { return (u8v)X86(avg_epu8)(M(a), M(b)); }
ALWAYS_INLINE u16v add16(u16v a, u16v b) { return (u16v)X86(adds_epu16)(M(a), M(b)); }
ALWAYS_INLINE u16v max_unsigned16(u16v a, u16v b) { return (u16v)X86(max_epu16)(M(a), M(b)); }
ALWAYS_INLINE u16v multiply_high(u16v a, u16v b) { return (u16v)X86(mulhi_epu16)(M(a), M(b)); }

/* The only instruction for this finds the least. */
ALWAYS_INLINE unsigned largest_lane(u16v v) {
    __m128i lanes[LANES128];
    memcpy(lanes, &v, sizeof v);
    UNROLL
    for (size_t i = 1; i < LANES128; i++)
        lanes[0] = _mm_max_epu16(lanes[0], lanes[i]);
    return (uint16_t)~_mm_cvtsi128_si32(_mm_minpos_epu16(~lanes[0]));
}

ALWAYS_INLINE u16v merge_maxima(u16v a, u16v b, unsigned level) {
    if (level == 0)
        return max_unsigned16((u16v)X86(unpacklo_epi16)(M(a), M(b)),
                              (u16v)X86(unpackhi_epi16)(M(a), M(b)));
    if (level == 1)
        return max_unsigned16((u16v)X86(unpacklo_epi32)(M(a), M(b)),
                              (u16v)X86(unpackhi_epi32)(M(a), M(b)));
    return max_unsigned16((u16v)X86(unpacklo_epi64)(M(a), M(b)),
                          (u16v)X86(unpackhi_epi64)(M(a), M(b)));
}

ALWAYS_INLINE Words interleave_words(u16v a, u16v b) {
    return (Words){(u16v)X86(unpacklo_epi16)(M(a), M(b)), (u16v)X86(unpackhi_epi16)(M(a), M(b))};
}

ALWAYS_INLINE u16v nibble_weights(bool high_first) { return splat16(high_first ? 0x0110 : 0x1001); }

ALWAYS_INLINE u8v join_nibbles(u8v first, u8v second, u16v weights) {
    return pack_bytes((u16v)X86(maddubs_epi16)(M(first), M(weights)),
                      (u16v)X86(maddubs_epi16)(M(second), M(weights)));
}

ALWAYS_INLINE u32v join_sixes(u8v codes) {
    return (u32v)X86(madd_epi16)(X86(maddubs_epi16)(M(codes), M(splat16(1 | 64 << 8))),
                                 M(splat32(1 | 4096 << 16)));
}
