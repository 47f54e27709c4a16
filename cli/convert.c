/* mxcvt quantize and mxcvt dequantize: plan, tell the user, and write. */
#include <stdio.h>

#include "commands.h"
#include "run/output.h"
#include "support/message.h"
#include "support/progress.h"

static size_t elements(const Step *step) { return shape_elements(&step->source->shape); }

static void list_steps(const Plan *plan) {
    say("%-12s %9s  %s", "fate", "size", "tensor");
    FOR_EACH (const Step, step, plan->steps) {
        const char *fate = step->action == ENCODE ? plan->scheme->format
                           : step->action == COPY ? "copied"
                                                  : mxcvt_type_name(step->out.data->dtype->type);
        say("%-12s %9s  %s %s%s%s", fate, in_bytes((double)encoded_size(&step->out)).text,
            step->name, shape_text(&step->source->shape), step->reason ? ": " : "",
            step->reason ? step->reason : "");
    }
}

/* The steps that share a reason, or that are quantized. */
typedef struct Tally {
    const char *reason;
    const Step *largest;
    size_t tensors;
    double elements;
} Tally;

static int by_elements(const void *a, const void *b) {
    const Tally *x = *(void *const *)a, *y = *(void *const *)b;
    return x->elements != y->elements ? (x->elements < y->elements ? 1 : -1)
                                      : strcmp(x->reason, y->reason);
}

static void count(Tally *tally, const Step *step) {
    tally->tensors++;
    tally->elements += (double)elements(step);
    if (!tally->largest || elements(step) > elements(tally->largest))
        tally->largest = step;
}

static Tally *tally_for(List *tallies, const char *reason) {
    FOR_EACH (Tally, tally, *tallies) {
        if (equal(tally->reason, reason))
            return tally;
    }
    append(tallies, NEW(Tally, .reason = reason));
    return tallies->items[tallies->count - 1];
}

static void describe_selection(const Plan *plan) {
    Tally all = {0}, quantized = {0}, ragged = {0};
    List skipped = {0};
    FOR_EACH (const Step, step, plan->steps) {
        count(&all, step);
        count(step->reason ? tally_for(&skipped, step->reason) : &quantized, step);
        if (!step->reason && equal(plan->scheme->weights.name, "block") &&
            step->source->cols % 128 != 0)
            count(&ragged, step);
    }
    sort(&skipped, by_elements);
    const Tally *most = skipped.count ? skipped.items[0] : NULL;
    if (most && quantized.tensors == 0)
        fail("%s: nothing to quantize (%s: %s); see --dry-run and --include", plan->input->path,
             most->largest->name, most->reason);

    const double percent = 100 / all.elements;
    say("%s with the %s rule, in the %s layout: %zu of %zu tensors, %.1f%% of the parameters",
        plan->scheme->format, scale_rule_name(plan->scale_rule), layout_name(plan->scheme->layout),
        quantized.tensors, all.tensors, quantized.elements * percent);
    FOR_EACH (const Tally, tally, skipped)
        say("  skipped %zu (%.1f%%): %s, such as %s", tally->tensors, tally->elements * percent,
            tally->reason, tally->largest->name);
    if (most && 2 * quantized.elements < all.elements)
        note("warning: most of the model, %.0f%%, stays unquantized; the main reason: %s",
             100 - quantized.elements * percent, most->reason);
    if (ragged.largest)
        note("warning: vLLM wants rows in multiples of 128, which %zu weights lack, such as %s",
             ragged.tensors, ragged.largest->name);
}

void run_convert(const Options *options) {
    const double started = seconds_now();
    const Plan *plan = make_plan(options);
    if (options->dry_run)
        list_steps(plan);
    const Destination destination = check_destination(plan);
    if (plan->scheme)
        describe_selection(plan);
    FOR_EACH (const char, name, destination.side.left_out)
        say("  not copied: %s", name);

    const double in = (double)checkpoint_size(plan->input), out = (double)planned_size(plan);
    const char *sizes = text("%s: %s -> %s (%.1f%%)", options->paths[1], in_bytes(in).text,
                             in_bytes(out).text, 100 * out / in);
    if (options->dry_run) {
        say("%s; nothing was written", sizes);
        return;
    }
    fflush(stdout);
    const double bytes = write_output(plan, &destination), seconds = seconds_now() - started;
    say("%s in %.2f s, %s/s on %s", sizes, seconds, in_bytes(bytes / seconds).text,
        mxcvt_isa_name(mxcvt_default_isa()));
}
