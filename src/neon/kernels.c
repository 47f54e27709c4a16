/* The NEON tier. On any other CPU, SIMDe compiles its general kernels as the portable tier. */
#ifdef __aarch64__
#define TIER neon
#define MX_LANE_BITS 8
#define OWN_FP4_ERRORS 0
#include "mx_bytes.h"

#include "simd/fast/tier_tmpl.h"
#include "simd/tier_tmpl.h"

void mxcvt_bind_neon(Kernels *kernels) {
    bind_general(kernels);
    bind_simple_loops(kernels);
    bind_fast_paths(kernels);
}

#else
#define TIER portable
#include "primitives.h"

#include "simd/tier_tmpl.h"

void mxcvt_bind_portable(Kernels *kernels) { bind_general(kernels); }
#endif
