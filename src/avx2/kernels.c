/* The AVX2 tier. */
#include "primitives.h"

#define TIER avx2
#define TIER_ISA MXCVT_ISA_AVX2
#include "vector/tier_tmpl.h"
