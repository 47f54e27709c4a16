/* The primitives of shortcut/bytes.h in AVX2. */
#ifndef MXCVT_AVX2_FAST_PRIMITIVES_H
#define MXCVT_AVX2_FAST_PRIMITIVES_H

#include "primitives.h"

#define X86(name) _mm256_##name
#include "x86/fast_primitives_tmpl.h"

ALWAYS_INLINE Words load_by_128(const uint8_t *src) {
    return (Words){(u16v)_mm256_setr_m128i(load_128(src), load_128(src + 32)),
                   (u16v)_mm256_setr_m128i(load_128(src + 16), load_128(src + 48))};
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
    const __m128i weave = _mm_setr_epi8(0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15);
    return (u16v)shuffle_each_128(swap_middle(M(v)), weave);
}

ALWAYS_INLINE u16v to_tree_order(u16v v) {
    const __m128i split = _mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15);
    return (u16v)swap_middle(shuffle_each_128(M(v), split));
}

#endif
