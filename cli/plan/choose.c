#include "choose.h"

#include "globs.h"
#include "select.h"
#include "support/message.h"

static bool encodes_any(const Output *output) {
    FOR_EACH (const Step, step, output->entries) {
        if (!step->reason)
            return true;
    }
    return false;
}

/* Why engines would not load the whole model quantized, or NULL. */
static const char *shortcoming(const Output *output) {
    FOR_EACH (const Step, step, output->entries) {
        if (step->reason && !step->is_spared && starts_with(step->reason, "experts"))
            return text("the model has %s", step->reason);
    }
    const List loaders = encodes_any(output) ? output->layout->loaders(output) : (List){0};
    FOR_EACH (const Loader, loader, loaders) {
        if (!loader->obstacle.reason)
            return NULL;
    }
    return text("no engine would load this model in %s", output->layout->name);
}

/* Returns whether the target will do. */
static bool try_target(Output *output, const Target *target, const List *weights,
                       const Options *options) {
    const Layout *layout = target->layout;
    const char *refusal = layout->refusal ? layout->refusal(output) : NULL;
    if (refusal && !target->is_tentative)
        fail("%s: %s", output->source->path, refusal);
    if (!refusal)
        select_weights(output, weights, target, options);
    if (!target->is_tentative)
        return encodes_any(output);

    const char *why_not = shortcoming(output);
    if (why_not)
        note("using the mxcvt layout, which only mxcvt reads; %s", why_not);
    else
        note("using the %s layout, which has %s; version 1.0 chose --layout mxcvt", layout->name,
             options->format);
    return !why_not;
}

static void check_formats(const Output *output, const Options *options) {
    const Layout *layout = output->layout;
    const List used = schemes_used(output);
    if (used.count > 1 && layout->has_one_format)
        fail("%s: the %s layout has one format for a whole model; use --layout compressed-tensors",
             output->source->path, layout->name);
    FOR_EACH (const Scheme, scheme, used) {
        if (scheme->needs_activations && options->activations == ACTIVATIONS_NONE)
            fail_usage(
                "the %s layout has no %s with --activations none; use --layout compressed-tensors",
                layout->name, scheme->format);
    }
}

static void check_all_moved(const Output *output) {
    FOR_EACH (const Step, step, output->entries) {
        if (step->obstacle)
            fail("%s: %s cannot keep its codes in the %s layout (%s); use quantize, which may "
                 "round it again",
                 output->source->path, step->entry.name, output->layout->name, step->obstacle);
    }
}

Output choose_output(const Checkpoint *input, const List *weights, const Options *options,
                     bool has_config) {
    const List targets = find_targets(options, &input->files, &input->model, has_config);
    Output output;
    for (size_t i = 0;; i++) {
        const Target *target = targets.items[i];
        output = output_from(input, target->layout, target->activations);
        if (try_target(&output, target, weights, options) || i + 1 == targets.count)
            break;
    }
    if (options->command == REPACK)
        check_all_moved(&output);
    check_formats(&output, options);
    check_requests(&output.entries, options, output.model);
    note_surprises(&output.entries, options);
    return output;
}
