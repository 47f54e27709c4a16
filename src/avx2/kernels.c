/* The AVX2 tier. */
#define TIER avx2
#define MX_LANE_BITS 16
#define OWN_FP4_ERRORS 0
#include "primitives.h"

#include "simd/fast/tier_tmpl.h"
#include "simd/tier_tmpl.h"

/* The parameters of mx_words_tmpl.h. */
ALWAYS_INLINE u16v fold_blocks(u16v first, u16v second) { return max_unsigned16(first, second); }

ALWAYS_INLINE u16v multiply_rounding(u16v a, u16v b) { return (u16v)X86(mulhrs_epi16)(M(a), M(b)); }

ALWAYS_INLINE u8v block_high_bytes(u16v root) {
    const u16v both = max_unsigned16(root, (u16v)_mm256_permute4x64_epi64(M(root), 0x4e));
    return shuffle_bytes((u8v)both, byte_numbers() % 8 * 2 + 1);
}

void mxcvt_bind_avx2(Kernels *kernels) {
    bind_general(kernels);
    bind_simple_loops(kernels);
    bind_fast_paths(kernels);
}
