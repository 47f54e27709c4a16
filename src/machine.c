/* What this build and this CPU are. */
#include "driver/driver.h"

int mxcvt_isa_supported(mxcvt_isa isa) {
    return (unsigned)isa < ISA_COUNT && mxcvt_machine()->usable[isa];
}

mxcvt_isa mxcvt_default_isa(void) {
    const Kernels *kernels = mxcvt_machine()->usable[MXCVT_ISA_AUTO];
    return kernels ? kernels->isa : MXCVT_ISA_AUTO;
}

const char *mxcvt_isa_name(mxcvt_isa isa) {
    return (unsigned)isa < ISA_COUNT ? mxcvt_isa_names[isa] : NULL;
}

const char *mxcvt_cpu_name(void) { return mxcvt_machine()->cpu.name; }

#define QUOTED(word) #word
#define DOTTED(major, minor, patch) QUOTED(major) "." QUOTED(minor) "." QUOTED(patch)

const char *mxcvt_version(void) {
    return DOTTED(MXCVT_VERSION_MAJOR, MXCVT_VERSION_MINOR, MXCVT_VERSION_PATCH);
}
