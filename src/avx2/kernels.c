/* The AVX2 tier. */
#include "primitives.h"

#define TIER avx2
#include "vector/tier_tmpl.h"

void mxcvt_bind_avx2(Kernels *kernels) { bind_general(kernels); }
