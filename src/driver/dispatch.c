/* Finds the tiers that this CPU can run, and fills in a table of kernels for each. */
#include <stdlib.h>

#include "core/tier.h"
#include "driver.h"
#include "system/fp_mode.h"
#include "system/system.h"

const char *const mxcvt_isa_names[ISA_COUNT] = {"auto", "scalar", "portable", "neon",
                                                "avx2", "avx512", "avx512icl"};

/* The tiers in this build, slowest first. The order of mxcvt_isa is not a ranking. */
static const struct {
    mxcvt_isa isa;
    unsigned needs;
    Bind *bind;
} tiers[] = {
    {MXCVT_ISA_SCALAR, 0, mxcvt_bind_scalar},
#ifdef HAVE_PORTABLE
    {MXCVT_ISA_PORTABLE, 0, mxcvt_bind_portable},
#endif
#ifdef HAVE_NEON
    {MXCVT_ISA_NEON, 0, mxcvt_bind_neon},
#endif
#ifdef HAVE_AVX2
    {MXCVT_ISA_AVX2, CPU_AVX2, mxcvt_bind_avx2},
#endif
#ifdef HAVE_AVX512
    {MXCVT_ISA_AVX512, CPU_AVX2 | CPU_AVX512, mxcvt_bind_avx512},
#endif
#ifdef HAVE_AVX512ICL
    {MXCVT_ISA_AVX512ICL, CPU_AVX2 | CPU_AVX512 | CPU_AVX512ICL, mxcvt_bind_avx512icl},
#endif
};

static Kernels tables[COUNT_OF(tiers)];
static Machine machine;

static void detect(void) {
    const char *wanted = getenv("MXCVT_ISA");
    const bool want_best =
        !wanted || !*wanted || strcmp(wanted, mxcvt_isa_names[MXCVT_ISA_AUTO]) == 0;
    mxcvt_detect_cpu(&machine.cpu);
    Kernels kernels = {0};
    for (size_t i = 0; i < COUNT_OF(tiers); i++) {
        if (tiers[i].needs & ~machine.cpu.features)
            continue;
        kernels.isa = tiers[i].isa;
        IN_DEFAULT_FP_MODE(tiers[i].bind(&kernels)); /* which may work out tables */
        tables[i] = kernels;
        machine.usable[kernels.isa] = &tables[i];
        if (want_best || strcmp(wanted, mxcvt_isa_names[kernels.isa]) == 0)
            machine.usable[MXCVT_ISA_AUTO] = &tables[i];
    }
}

const Machine *mxcvt_machine(void) {
    mxcvt_call_once(detect);
    return &machine;
}
