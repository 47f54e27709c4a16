/* mxcvt quantize, dequantize and repack: plan, tell the user, and write. */
#include <stdio.h>

#include "commands.h"
#include "report.h"
#include "run/output.h"
#include "support/message.h"
#include "support/system.h"

void run_convert(const Options *options) {
    const double started = seconds_now();
    const Plan *plan = make_plan(options);
    if (options->dry_run)
        list_steps(plan);
    const Destination destination = find_destination(plan);
    check_destination(&destination);
    describe_selection(plan);
    check_loaders(plan);
    FOR_EACH (const char, name, destination.side.left_out)
        say("  not copied: %s", name);

    const double in = (double)files_size(&plan->input->files), out = (double)planned_size(plan);
    const char *sizes = text("%s: %s -> %s (%.1f%%)", options->paths[1], in_bytes(in).text,
                             in_bytes(out).text, 100 * out / in);
    if (options->dry_run) {
        describe_loaders(plan);
        say("%s; nothing was written", sizes);
        return;
    }
    fflush(stdout);
    const double bytes = write_output(&destination), seconds = seconds_now() - started;
    describe_loaders(plan);
    say("%s in %.2f s, %s/s on %s", sizes, seconds, in_bytes(bytes / seconds).text,
        mxcvt_isa_name(mxcvt_default_isa()));
}
