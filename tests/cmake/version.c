#include <mxcvt.h>
#include <stdio.h>

int main(void) {
    printf("%d.%d.%d %s\n", MXCVT_VERSION_MAJOR, MXCVT_VERSION_MINOR, MXCVT_VERSION_PATCH,
           mxcvt_version());
    return !mxcvt_isa_supported(MXCVT_ISA_SCALAR); /* which links all that detects the CPU */
}
