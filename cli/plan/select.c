#include "select.h"

#include <fnmatch.h>

#include "layouts/layouts.h"
#include "models/names.h"
#include "sets.h"
#include "support/message.h"

/* ---- The user's globs ---- */

/* By the name of its weight or its module, or those of the stack that it is or is from. */
static bool glob_matches(const char *glob, const Step *step) {
    const Weight *stack = step->stack ? step->stack->weight : step->entry.source;
    char *names[] = {text("%s", step->entry.name), module_of(step->entry.name),
                     text("%s", stack->name), module_of(stack->name), experts_module(stack)};
    bool matches = false;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        matches = matches || (names[i] && fnmatch(glob, names[i], 0) == 0);
        release(names[i]);
    }
    return matches;
}

static bool any_glob_matches(const List *globs, const Step *step) {
    FOR_EACH (const char, glob, *globs) {
        if (glob_matches(glob, step))
            return true;
    }
    return false;
}

static const char *user_reason(const Options *options, const Step *step) {
    if (any_glob_matches(&options->skip, step))
        return "--skip";
    return options->only.count > 0 && !any_glob_matches(&options->only, step) ? "not in --only"
                                                                              : NULL;
}

/* ---- Steps ---- */

static List make_steps(const Output *output, const List *weights, const Target *target) {
    const bool splits = target->layout->splits && target->layout->splits(output, target->scheme);
    List steps = {0};
    FOR_EACH (const Weight, weight, *weights) {
        const Stack *stack = splits ? describe_stack(output->model, weights, weight) : NULL;
        const List parts = stack && is_plain_stack(weights, stack) ? split_stack(stack) : (List){0};
        FOR_EACH (const Weight, part, parts) {
            Step *step = new_step(part);
            step->stack = stack;
            append(&steps, step);
        }
        if (parts.count == 0)
            append(&steps, new_step(weight));
        if (steps.count > MAX_TENSORS)
            fail("%s: the output would pass the limit of %d tensors", output->source->path,
                 MAX_TENSORS);
    }
    return steps;
}

static bool has_same_codes(const Weight *weight, const Scheme *scheme) {
    const Weight *stored = scheme->transposed ? transposed(weight) : weight;
    const mxcvt_tensor *was = &weight->encoded->whole;
    const mxcvt_format format = scheme_format(scheme);
    mxcvt_tensor whole;
    if (stored->view != AS_STORED ||
        init_padded(&whole, scheme, &format, &stored->shape) != MXCVT_OK)
        return false;
    return whole.rows == was->rows && whole.cols == was->cols &&
           format.element == was->format.element && format.packing == was->format.packing &&
           format.scale_layout == was->format.scale_layout;
}

/* The target's scheme that holds an already quantized weight as it is, or NULL. That another layout
 * had it quantized does not show that this one's engines can. */
static const Scheme *scheme_to_keep(const Output *output, const Target *target,
                                    const Weight *weight) {
    const Scheme *was = weight->encoded->scheme,
                 *scheme = was ? find_scheme(&target->schemes, was->format) : NULL;
    const bool is_safe = output->source_layout == target->layout || target->layout == &own_layout;
    return scheme && !target->layout->keeps_wide(output, weight, scheme, is_safe) &&
                   has_same_codes(weight, scheme)
               ? scheme
               : NULL;
}

/* A stack whose parts all stay wide is stored whole. */
static void finish(Output *output, const List *steps) {
    const Stack *last = NULL;
    FOR_EACH (Step, step, *steps) {
        const bool is_first = step->stack && step->stack != last;
        last = step->stack;
        if (is_first && step->entry.out.scheme)
            append(&output->stacks, step->stack);
        else if (is_first)
            step->entry = (Entry){last->weight->name, .source = last->weight};
        if (!step->stack || is_first || step->entry.out.scheme)
            append(&output->entries, step);
    }
    sort_by_name(&output->entries);
}

void select_weights(Output *output, const List *weights, const Target *target,
                    const Options *options) {
    const Layout *layout = target->layout;
    const List steps = make_steps(output, weights, target);
    FOR_EACH (Step, step, steps) {
        const char *spared = user_reason(options, step),
                   *reason = layout->keeps_wide(output, step->entry.source, target->scheme,
                                                any_glob_matches(&options->include, step));
        step->is_spared = spared != NULL;
        step->reason = reason ? reason : spared;
    }
    if (layout->fuses)
        spread_reasons(&steps, output->model);
    FOR_EACH (Step, step, steps) {
        step->method.scale_rule = target->scale_rule;
        if (step->is_spared)
            step->entry.out.scheme = scheme_to_keep(output, target, step->entry.source);
        else if (!step->reason)
            step->entry.out.scheme = target->scheme;
    }
    if (layout->fuses) {
        widen_unlike_sets(&steps, output->model);
        share_scales(&steps, output->model);
    }
    finish(output, &steps);
}

/* ---- Surprises ---- */

static void note_idle_globs(const List *steps, const char *flag, const List *globs) {
    FOR_EACH (const char, glob, *globs) {
        bool used = false;
        for (size_t i = 0; !used && i < steps->count; i++)
            used = glob_matches(glob, steps->items[i]);
        if (!used)
            note("%s '%s' matches no tensor; a glob must match a whole name, as '*.mlp.*' does",
                 flag, glob);
    }
}

typedef struct Cases {
    size_t count;
    const Step *first;
} Cases;

static void count_if(bool holds, Cases *cases, const Step *step) {
    if (holds && cases->count++ == 0)
        cases->first = step;
}

void note_surprises(const List *steps, const Options *options) {
    note_idle_globs(steps, "--skip", &options->skip);
    note_idle_globs(steps, "--only", &options->only);
    note_idle_globs(steps, "--include", &options->include);

    Cases joined = {0}, decoded = {0}, overruled = {0};
    FOR_EACH (const Step, step, *steps) {
        const Weight *weight = step->entry.source;
        count_if(step->is_spared && is_reason_of_set(step->reason), &joined, step);
        count_if(step->is_spared && weight->encoded->scheme && !step->entry.out.scheme, &decoded,
                 step);
        count_if(step->reason && !step->is_spared && weight->shape.rank >= 2 &&
                     any_glob_matches(&options->include, step),
                 &overruled, step);
    }
    if (joined.first)
        note("engines fuse a skipped weight with others, so the whole set is skipped: %zu more, "
             "such as %s",
             joined.count, joined.first->entry.name);
    if (decoded.first)
        note("warning: this layout cannot keep %zu of the skipped weights as they are, so those "
             "are decoded, such as %s",
             decoded.count, decoded.first->entry.name);
    if (overruled.first)
        note("%zu of the weights that --include names must stay wide, such as %s: %s",
             overruled.count, overruled.first->entry.name, overruled.first->reason);
}
