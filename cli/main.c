/* The mxcvt command. It uses only the library's public header. */
#include <stdio.h>
#include <stdlib.h>

#include "commands.h"
#include "support/file.h"
#include "support/message.h"

int main(int argc, char **argv) {
    argv = start_process(&argc, argv);
    setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
    run_any_helper(argv);
    const Options options = parse_options(argc, argv);
    if (mxcvt_default_isa() == MXCVT_ISA_AUTO)
        check(MXCVT_ERROR_ISA_ENVIRONMENT, text("MXCVT_ISA=%s", getenv("MXCVT_ISA")));

    switch (options.command) {
    case COMPARE: run_compare(&options); break;
    case INFO: run_info(&options); break;
    default: run_convert(&options); break;
    }
    if (fflush(stdout) != 0 || ferror(stdout))
        fail_on("standard output", "write");
    return EXIT_SUCCESS;
}
