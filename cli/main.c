/* The mxcvt command. It uses only the library's public header. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "commands.h"
#include "support/file.h"
#include "support/message.h"

/* Every shard stays open, so that what is read is what was planned. */
static void allow_many_files(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

int main(int argc, char **argv) {
    setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
    allow_many_files();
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
