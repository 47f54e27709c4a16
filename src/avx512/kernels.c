/* The AVX-512 tier. It needs no VBMI, so it runs on every AVX-512 server from Skylake on. */
#include "words.h"

#define TIER avx512
#include "simd/fast/tier_tmpl.h"
#include "simd/tier_tmpl.h"

void mxcvt_bind_avx512(Kernels *kernels) {
    bind_general(kernels);
    bind_shortcuts(kernels);
}
