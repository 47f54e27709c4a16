/* The AVX2 tier. */
#include "words.h"

#define TIER avx2
#include "shortcut/tier_tmpl.h"
#include "vector/tier_tmpl.h"

void mxcvt_bind_avx2(Kernels *kernels) {
    bind_general(kernels);
    bind_shortcuts(kernels);
}
