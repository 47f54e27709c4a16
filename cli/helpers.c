/* mxcvt calibrate and mxcvt evaluate run a model, so they are programs of the Python package. */
#include "commands.h"
#include "support/message.h"
#include "support/system.h"

const char *helper_name(size_t index) {
    return (const char *[]){"calibrate", "evaluate", NULL}[index];
}

void run_any_helper(char **argv) {
    for (size_t i = 0; helper_name(i); i++) {
        const char *name = helper_name(i);
        if (!argv[0] || !equal_in_any_case(argv[1], name))
            continue;
        const char *program = text("mxcvt-%s", name);
        hand_over_to(program, argv + 1);
        fail("%s needs the Python package's %s, which did not start (%s); install it with pip "
             "install 'mxcvt[%s]', or in mxcvt's source with pip install '.[%s]'",
             name, program, system_error(), name, name);
    }
}
