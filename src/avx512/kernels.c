/* The AVX-512 tier. It needs no VBMI, so it runs on every AVX-512 server from Skylake on. */
#define TIER avx512
#define USE_ICL 0
#define MX_LANE_BITS 16
#define OWN_FP4_ERRORS 0
#include "primitives.h"

#include "simd/fast/tier_tmpl.h"
#include "simd/tier_tmpl.h"

/* The parameters of mx_words_tmpl.h. */
ALWAYS_INLINE u16v fold_blocks(u16v first, u16v second) {
    const Words halves = split_by_128(first, second);
    return max_unsigned16(halves.front, halves.back);
}

ALWAYS_INLINE u16v multiply_rounding(u16v a, u16v b) { return (u16v)X86(mulhrs_epi16)(M(a), M(b)); }

ALWAYS_INLINE u8v block_high_bytes(u16v root) {
    const __m512i both =
        M(max_unsigned16(root, (u16v)_mm512_shuffle_i32x4(M(root), M(root), 0xb1)));
    return (u8v)((u16v)_mm512_shuffle_i32x4(both, both, 0) >> 8 |
                 ((u16v)_mm512_shuffle_i32x4(both, both, 0xaa) & 0xff00));
}

void mxcvt_bind_avx512(Kernels *kernels) {
    bind_general(kernels);
    bind_simple_loops(kernels);
    bind_fast_paths(kernels);
}
