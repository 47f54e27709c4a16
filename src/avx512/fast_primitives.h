/* The primitives of shortcut/bytes.h in AVX-512. */
#ifndef MXCVT_AVX512_FAST_PRIMITIVES_H
#define MXCVT_AVX512_FAST_PRIMITIVES_H

#include "primitives.h"

#define X86(name) _mm512_##name
#include "x86/fast_primitives_tmpl.h"

ALWAYS_INLINE Words split_by_128(u16v first, u16v second) {
    return (Words){(u16v)_mm512_shuffle_i32x4(M(first), M(second), 0x88),
                   (u16v)_mm512_shuffle_i32x4(M(first), M(second), 0xdd)};
}

ALWAYS_INLINE Words load_by_128(const uint8_t *src) {
    return split_by_128(loaded_once((u16v)load(src)), loaded_once((u16v)load(src + VECTOR_BYTES)));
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
    const u16v unit = lane_numbers16();
    return (u16v)_mm512_permutexvar_epi16(M(unit % 4 * 8 + unit / 4), M(v));
}

ALWAYS_INLINE u16v to_tree_order(u16v v) {
    const u16v lane = lane_numbers16();
    return (u16v)_mm512_permutexvar_epi16(M(lane % 8 * 4 + lane / 8), M(v));
}

#endif
