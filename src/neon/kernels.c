/* The NEON tier. On any other CPU, SIMDe compiles it as the portable tier. */
#include "primitives.h"

#ifdef __aarch64__
#define TIER neon
#else
#define TIER portable
#endif
#include "vector/tier_tmpl.h"

void TIERED(mxcvt_bind)(Kernels *kernels) { bind_general(kernels); }
