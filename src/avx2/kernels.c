/* The AVX2 tier. */
#include "words.h"

#define TIER avx2
#include "simd/fast/tier_tmpl.h"
#include "simd/tier_tmpl.h"

void mxcvt_bind_avx2(Kernels *kernels) {
    bind_general(kernels);
    bind_shortcuts(kernels);
}
