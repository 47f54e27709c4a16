/* mxcvt quantize, dequantize and repack: plan, tell the user, and write. */
#include "commands.h"
#include "plan/passes.h"
#include "plan/summary.h"
#include "report.h"
#include "run/write.h"
#include "support/message.h"

void run_convert(const Options *options) {
    const double started = seconds_now();
    const Plan *plan = make_plan(options);
    const Summary summary = summarize(plan);
    if (options->dry_run && !options->json)
        list_steps(plan);
    const Destination destination = find_destination(plan);
    check_destination(&destination);
    if (options->command != DEQUANTIZE && summary.converted && !options->json)
        describe_selection(plan, &summary);
    review_plan(plan, &summary);
    if (has_size_limit(options) && !options->json)
        describe_fit(plan);
    if (!options->json)
        describe_side_files(&destination);
    fflush(stdout);

    const double bytes = options->dry_run ? 0 : write_output(&destination),
                 seconds = seconds_now() - started;
    if (options->json) {
        report_in_json(&destination);
        return;
    }
    const double in = (double)files_size(&plan->input->files), out = (double)planned_size(plan);
    describe_verdicts(plan);
    say("%s: %s -> %s (%.1f%%)%s", plan->path, in_bytes(in).text, in_bytes(out).text,
        100 * out / in,
        options->dry_run ? "; nothing was written"
                         : text(" in %.2f s, %s/s on %s", seconds, in_bytes(bytes / seconds).text,
                                mxcvt_isa_name(mxcvt_default_isa())));
}
