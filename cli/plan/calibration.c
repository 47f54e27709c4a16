/* Which statistics each step gets. */
#include "passes.h"

#include "support/message.h"

typedef struct Census {
    size_t matrices, known;    /* of all that are quantized */
    size_t to_round, left_out; /* of those that calibration could round */
    const char *example;       /* of the last */
} Census;

static bool can_be_calibrated(const Step *step) {
    return step->method.action == ENCODE && is_packed(step->entry.out.scheme);
}

/* A stack's matrices are rounded apart, which cuBLAS's tiles of scales may not allow. */
static bool suits_bands(const Weight *weight, const Scheme *scheme) {
    return weight->cols <= MAX_CALIBRATED_COLS &&
           (weight->shape.rank == 2 || (!scheme->scale_layout && scheme->padding <= 1));
}

static void find_inputs(Step *step, const Statistics *statistics, Census *census) {
    const Scheme *scheme = step->entry.out.scheme;
    const Weight *weight = as_stored_in(scheme, step->entry.source);
    const size_t matrices = count_matrices(weight);
    const bool rounds = can_be_calibrated(step) && suits_bands(weight, scheme);
    size_t known = 0;
    LIST(const Input) inputs = NULL;
    for (size_t i = 0; i < matrices; i++) {
        const Input *input = statistics->find(statistics, weight, i);
        append(&inputs, input);
        known += input != NULL;
        step->input_amax = MAX(step->input_amax, input ? input->amax : 0);
    }
    if (rounds && known > 0 && !step->keeps_values)
        step->inputs = inputs;
    else
        arrfree(inputs);

    census->matrices += matrices;
    census->known += known;
    if (!can_be_calibrated(step))
        return;
    census->to_round += matrices;
    census->left_out += matrices - (rounds ? known : 0);
    if (!census->example && census->left_out > 0)
        census->example = step->entry.name;
}

static void check_rule(const Step *step, mxcvt_scale_rule rule) {
    if (arrlenu(step->inputs) > 0 && rule != MXCVT_SCALE_SEARCH && rule == step->method.scale_rule)
        fail_usage("--calibration searches for %s's scales, so it takes no --scale-rule %s",
                   step->entry.out.scheme->format, scale_rule_name(rule));
}

void give_statistics(const Plan *plan) {
    const Statistics *statistics = plan->statistics;
    const Output *output = &plan->output;
    const Options *options = plan->options;
    const char *path = statistics->shard->file.path;
    Census census = {0};
    if (output->activations == ACTIVATIONS_STATIC && !statistics->has_maxima)
        fail("%s: an importance matrix lacks the maxima that --activations static needs; collect "
             "them with mxcvt calibrate",
             path);
    FOR_EACH (Step, step, plan->steps) {
        if (!step->entry.out.scheme)
            continue;
        find_inputs(step, statistics, &census);
        check_rule(step, options->scale_rule);
    }
    if (statistics->mismatch)
        refuse_statistics(statistics, statistics->mismatch);
    if (census.matrices > 0 && census.known == 0)
        refuse_statistics(statistics, "they fit none of the weights to be quantized");
    if (census.left_out > 0)
        note("warning: %zu of %zu matrices have no usable statistics in %s, and are rounded "
             "without, such as %s",
             census.left_out, census.to_round, path, census.example);
    if (census.matrices > 0 && census.to_round == 0 && !options->fp8_cache &&
        !(statistics->has_maxima && !options->like && measures_input_scales(output)))
        fail("--calibration has no effect here: it is for rounding to FP4 and FP6, and for "
             "--activations static and --kv-cache; leave it out");
}
