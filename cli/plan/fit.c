/* --size and --bits: spends the bytes that --format leaves on raising weights to 8 bits. */
#include "passes.h"

#include <math.h>

#include "support/message.h"
#include "weights/tensors.h"

/* In bytes, of what the option limits: the files, or the quantized weights. */
typedef struct Usage {
    double used, allowed;
    double headers;       /* the part of `used` that is no tensor's */
    double tensor_scales; /* the part that a format's nominal bits leave out */
    double elements;      /* that are quantized */
} Usage;

/* Exact, since the shards are laid out just as they would be written. */
static Usage find_usage(Plan *plan) {
    const Options *options = plan->options;
    silence_notes(true);
    settle_activations(plan);
    silence_notes(false);
    update_output(plan);
    make_shards(plan);

    Usage usage = {0};
    double quantized = 0, all = 0;
    FOR_EACH (Step, step, plan->steps) {
        const Encoded *out = &step->entry.out;
        all += (double)encoded_size(out);
        step->entry.input_scale = 0;
        if (!out->scheme)
            continue;
        quantized += (double)encoded_size(out);
        usage.elements += (double)shape_elements(&step->entry.source->shape);
        usage.tensor_scales += (double)(count_tensor_scales(out) * sizeof(float));
    }
    usage.used = options->size ? (double)planned_size(plan) : quantized;
    usage.allowed = options->size ? (double)options->size : options->bits * usage.elements / 8;
    usage.headers = options->size ? usage.used - all : 0;
    discard_shards(plan);
    return usage;
}

static void check_reachable(const Plan *plan, Usage least) {
    const Options *options = plan->options;
    const char *path = plan->input->files.path, *format = options->settings[0]->format;
    if (options->size && least.used > least.allowed)
        fail("%s: does not fit in %s; with %s and these options, the least is --size %.0f (%s)",
             path, in_bytes(least.allowed).text, format, least.used, in_bytes(least.used).text);
    /* So that nvfp4 counts as 4.5 bits. */
    const double nominal = least.used - least.tensor_scales;
    if (!options->size && nominal > least.allowed)
        fail("%s: does not fit in %g bits a weight; with %s and these options, the least is --bits "
             "%g",
             path, options->bits, format, ceil(800 * nominal / least.elements) / 100);
}

static uint64_t added_bytes(const Plan *plan, const Candidate *candidate) {
    const Dtype *dtype = plan->output.model->dtype;
    uint64_t before = 0, after = 0;
    FOR_EACH (const Step, step, candidate->steps) {
        const Weight *weight = as_stored_in(step->entry.out.scheme, step->entry.source);
        before += size_in_scheme(weight, step->entry.out.scheme, dtype);
        after += size_in_scheme(weight, candidate->eight_bits->scheme, dtype);
    }
    return after > before ? after - before : 1;
}

static int most_for_a_byte_first(const void *a, const void *b) {
    const Candidate *x = a, *y = b;
    const double p = x->gain / (double)x->bytes, q = y->gain / (double)y->bytes;
    return p != q ? (p > q ? -1 : 1) : (x->block > y->block) - (x->block < y->block);
}

/* Raises each candidate in turn that the budget still covers. Returns the bytes that it spent. */
static double spend(Plan *plan, const Choice *usual, double budget) {
    double spent = 0;
    FOR_EACH (const Candidate, candidate, plan->candidates) {
        const bool fits = spent + (double)candidate->bytes <= budget;
        spent += fits ? (double)candidate->bytes : 0;
        FOR_EACH (Step, step, candidate->steps)
            step->choice = fits ? candidate->eight_bits : usual;
    }
    apply_choices(plan);
    return spent;
}

static void note_lost_engines(const Plan *plan, Bits before) {
    const Bits lost = before & ~loading_engines(&plan->rules);
    for (size_t i = 0; i < ENGINE_COUNT; i++) {
        if (lost >> i & 1)
            note("warning: %s does not load this model with some weights in 8 bits; for it, leave "
                 "out %s",
                 plan->rules.data->engines[i].name, plan->options->size ? "--size" : "--bits");
    }
}

void fit_size(Plan *plan) {
    const Usage least = find_usage(plan);
    check_reachable(plan, least);
    const Bits engines = loading_engines(&plan->rules);
    Candidates candidates = plan->candidates = find_candidates(plan);
    if (!candidates)
        return;
    estimate_gains(plan, candidates);
    FOR_EACH (Candidate, candidate, candidates)
        candidate->bytes = added_bytes(plan, candidate);
    sort(candidates, most_for_a_byte_first);

    /* The headers depend on the choice. So the first try ignores them, and each later one gives up
     * what the one before had too much. */
    const Choice *usual = candidates[0]->steps[0]->choice;
    for (double budget = least.allowed - least.used + least.headers;;) {
        const double spent = spend(plan, usual, budget),
                     excess = find_usage(plan).used - least.allowed;
        if (excess <= 0 || spent == 0)
            break;
        budget = spent - excess;
    }
    FOR_EACH (const Candidate, candidate, candidates) {
        FOR_EACH (Step, step, is_raised(candidate) ? candidate->steps : NULL)
            arrfree(step->inputs); /* which round only FP4 and FP6 */
    }
    note_lost_engines(plan, engines);
}
