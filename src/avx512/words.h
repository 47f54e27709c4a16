/* The parameters of shortcut/words_tmpl.h in AVX-512. */
#ifndef MXCVT_AVX512_WORDS_H
#define MXCVT_AVX512_WORDS_H

#include "fast_primitives.h"
#include "simd/fast/mx_words_tmpl.h"

ALWAYS_INLINE u16v fold_blocks(u16v first, u16v second) {
    const Words halves = split_by_128(first, second);
    return max_unsigned16(halves.front, halves.back);
}

ALWAYS_INLINE u8v block_high_bytes(u16v root) {
    const __m512i both =
        M(max_unsigned16(root, (u16v)_mm512_shuffle_i32x4(M(root), M(root), 0xb1)));
    return (u8v)((u16v)_mm512_shuffle_i32x4(both, both, 0) >> 8 |
                 ((u16v)_mm512_shuffle_i32x4(both, both, 0xaa) & 0xff00));
}

#endif
