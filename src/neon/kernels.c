/* The NEON tier. On any other CPU, SIMDe compiles it as the portable tier. */
#include "primitives.h"

#ifdef __aarch64__
#define TIER neon
#define TIER_ISA MXCVT_ISA_NEON
#else
#define TIER portable
#define TIER_ISA MXCVT_ISA_PORTABLE
#endif
#include "vector/tier_tmpl.h"
