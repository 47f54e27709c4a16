#include "dispatch.h"

#include <pthread.h>
#include <stdlib.h>

#include "cpu.h"

enum { ISA_COUNT = MXCVT_ISA_AVX512 + 1, STREAM_BYTES = 32 << 20 };

static const char *const names[ISA_COUNT] = {"auto", "scalar", "portable",
                                             "neon", "avx2",   "avx512"};

/* The tiers in this build, slowest first. */
static const Kernels *const built[] = {
    &mxcvt_kernels_scalar,
#ifdef HAVE_PORTABLE
    &mxcvt_kernels_portable,
#endif
#ifdef HAVE_NEON
    &mxcvt_kernels_neon,
#endif
#ifdef HAVE_AVX2
    &mxcvt_kernels_avx2,
#endif
#ifdef HAVE_AVX512
    &mxcvt_kernels_avx512,
#endif
};

/* The library's only state, written once. */
typedef struct Machine {
    Cpu cpu;
    const Kernels *usable[ISA_COUNT]; /* AUTO's entry is the default */
} Machine;

static Machine detected;

static void detect(void) {
    const char *wanted = getenv("MXCVT_ISA");
    const bool want_best = !wanted || !*wanted || strcmp(wanted, names[MXCVT_ISA_AUTO]) == 0;
    mxcvt_detect_cpu(&detected.cpu);
    for (size_t i = 0; i < COUNT_OF(built); i++) {
        const mxcvt_isa isa = built[i]->isa;
        if (!(detected.cpu.isas >> isa & 1))
            continue;
        detected.usable[isa] = built[i];
        if (want_best || strcmp(wanted, names[isa]) == 0)
            detected.usable[MXCVT_ISA_AUTO] = built[i];
    }
}

static const Machine *machine(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, detect);
    return &detected;
}

mxcvt_status mxcvt_find_kernels(const Kernels **kernels, mxcvt_isa isa) {
    *kernels = (unsigned)isa < ISA_COUNT ? machine()->usable[isa] : NULL;
    if (*kernels)
        return MXCVT_OK;
    return isa == MXCVT_ISA_AUTO ? MXCVT_ERROR_ISA_ENVIRONMENT : MXCVT_ERROR_ISA;
}

bool mxcvt_should_stream(size_t bytes) {
    return bytes >= STREAM_BYTES && machine()->cpu.prefers_streaming;
}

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
