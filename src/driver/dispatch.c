#include "dispatch.h"

#include <stdlib.h>

#include "core/tier.h"
#include "system/cpu.h"
#include "system/fp_mode.h"
#include "system/system.h"

enum { ISA_COUNT = MXCVT_ISA_AVX512ICL + 1 };

static const char *const names[ISA_COUNT] = {"auto", "scalar", "portable", "neon",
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

/* The library's only state, written once. */
typedef struct Machine {
    Cpu cpu;
    Kernels tables[COUNT_OF(tiers)];
    const Kernels *usable[ISA_COUNT]; /* AUTO's entry is the default */
} Machine;

static Machine detected;

void mxcvt_detect(void) {
    const char *wanted = getenv("MXCVT_ISA");
    const bool want_best = !wanted || !*wanted || strcmp(wanted, names[MXCVT_ISA_AUTO]) == 0;
    mxcvt_detect_cpu(&detected.cpu);
    const FpMode saved = enter_fp_mode(); /* binding may work out tables */
    Kernels kernels = {0};
    for (size_t i = 0; i < COUNT_OF(tiers); i++) {
        if (tiers[i].needs & ~detected.cpu.features)
            continue;
        kernels.isa = tiers[i].isa;
        tiers[i].bind(&kernels);
        detected.tables[i] = kernels;
        detected.usable[kernels.isa] = &detected.tables[i];
        if (want_best || strcmp(wanted, names[kernels.isa]) == 0)
            detected.usable[MXCVT_ISA_AUTO] = &detected.tables[i];
    }
    leave_fp_mode(saved);
}

static const Machine *machine(void) {
    mxcvt_detect_once();
    return &detected;
}

mxcvt_status mxcvt_find_kernels(const Kernels **kernels, mxcvt_isa isa) {
    *kernels = (unsigned)isa < ISA_COUNT ? machine()->usable[isa] : NULL;
    if (*kernels)
        return MXCVT_OK;
    return isa == MXCVT_ISA_AUTO ? MXCVT_ERROR_ISA_ENVIRONMENT : MXCVT_ERROR_ISA;
}

bool mxcvt_prefers_streaming(void) { return machine()->cpu.prefers_streaming; }

int mxcvt_isa_supported(mxcvt_isa isa) {
    const Kernels *kernels;
    return mxcvt_find_kernels(&kernels, isa) == MXCVT_OK;
}

mxcvt_isa mxcvt_default_isa(void) {
    const Kernels *kernels = machine()->usable[MXCVT_ISA_AUTO];
    return kernels ? kernels->isa : MXCVT_ISA_AUTO;
}

const char *mxcvt_isa_name(mxcvt_isa isa) { return (unsigned)isa < ISA_COUNT ? names[isa] : NULL; }

const char *mxcvt_cpu_name(void) { return machine()->cpu.name; }
