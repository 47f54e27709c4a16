/* The parameters of shortcut/words_tmpl.h in AVX2. */
#ifndef MXCVT_AVX2_WORDS_H
#define MXCVT_AVX2_WORDS_H

#include "fast_primitives.h"
#include "simd/fast/mx_words_tmpl.h"

ALWAYS_INLINE u16v fold_blocks(u16v first, u16v second) { return max_unsigned16(first, second); }

ALWAYS_INLINE u8v block_high_bytes(u16v root) {
    const u16v both = max_unsigned16(root, (u16v)_mm256_permute4x64_epi64(M(root), 0x4e));
    return shuffle_units((u8v)both, byte_numbers() % 8 * 2 + 1);
}

#endif
