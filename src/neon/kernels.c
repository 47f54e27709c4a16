/* The NEON tier. On any other CPU, SIMDe compiles its general kernels as the portable tier. */
#include "primitives.h"

#ifdef __aarch64__
#define TIER neon
#include "mx_bytes.h"

#include "simd/fast/tier_tmpl.h"
#else
#define TIER portable
#endif
#include "simd/tier_tmpl.h"

void TIERED(mxcvt_bind)(Kernels *kernels) {
    bind_general(kernels);
#ifdef __aarch64__
    bind_shortcuts(kernels);
#endif
}
