#include "summary.h"

static size_t elements(const Step *step) { return shape_elements(&step->entry.source->shape); }

static int by_elements(const void *a, const void *b) {
    const Tally *x = a, *y = b;
    return x->elements != y->elements ? (x->elements < y->elements ? 1 : -1)
                                      : strcmp(x->fate, y->fate);
}

static void count(Tally *tally, const Step *step) {
    tally->tensors++;
    tally->elements += (double)elements(step);
    if (!tally->largest || elements(step) > elements(tally->largest))
        tally->largest = step;
}

static Tally *tally_for(LIST(Tally) *tallies, const char *fate) {
    FOR_EACH (Tally, tally, *tallies) {
        if (equal(tally->fate, fate))
            return tally;
    }
    append(tallies, NEW(Tally, .fate = text("%s", fate)));
    return arrlast(*tallies);
}

static bool has_feedback(const Step *step) {
    FOR_EACH (const Input, input, step->inputs) {
        if (input && input->rank > 0)
            return true;
    }
    return false;
}

/* A new string, or NULL if the command leaves the weight alone. */
static char *conversion_of(const Step *step, Command command) {
    const Weight *weight = step->entry.source;
    const Encoded *out = &step->entry.out;
    if (arrlenu(step->inputs) > 0)
        return text("%s with %s", out->scheme->format,
                    has_feedback(step) ? "error feedback" : "each input's importance");
    if (step->reason == CACHE_SCALE && step->new_value > 0)
        return text("scales for an FP8 KV cache");
    if (step->keeps_values)
        return text("nvfp4 with mxfp4's values, as far as its scales allow");
    if (step->method.action == ENCODE)
        return text("%s with the %s rule", out->scheme->format,
                    scale_rule_name(step->method.scale_rule));
    if (step->method.action == MOVE)
        return step->is_spared && command != REPACK
                   ? NULL
                   : text("%s with its codes unchanged", out->scheme->format);
    if (step->dtype && is_fp8(step->dtype->type))
        return text("%s without scales", mxcvt_type_name(step->dtype->type));
    return step->dtype && command == DEQUANTIZE
               ? text("%s decoded to %s",
                      is_quantized(weight) ? weight->encoded->scheme->format
                      : is_coded(weight)   ? weight->dtype->name
                                           : mxcvt_type_name(weight->dtype->type),
                      mxcvt_type_name(step->dtype->type))
               : NULL;
}

Summary summarize(const Plan *plan) {
    Summary summary = {0};
    FOR_EACH (const Step, step, plan->steps) {
        char *conversion = conversion_of(step, plan->options->command);
        const Reason reason = reason_of(step);
        count(&summary.all, step);
        if (conversion || reason)
            count(conversion ? tally_for(&summary.converted, conversion)
                             : tally_for(&summary.skipped, reason_text(reason)),
                  step);
        if (!step->entry.out.scheme && !conversion)
            count(&summary.wide, step);
        release(conversion);
    }
    sort(summary.converted, by_elements);
    sort(summary.skipped, by_elements);
    return summary;
}
