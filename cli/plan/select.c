#include "select.h"

#include "globs.h"
#include "layouts/engines.h"
#include "layouts/layouts.h"
#include "models/names.h"
#include "sets.h"
#include "support/message.h"
#include "weights/codes.h"

/* ---- Steps ---- */

/* The target's scheme for a weight's own format, or NULL. */
static const Scheme *same_format(const Target *target, const Weight *weight) {
    return is_quantized(weight) ? find_scheme(&target->schemes, weight->encoded->scheme->format)
                                : NULL;
}

/* Whether its parts may end in a format that the layout splits. */
static bool may_split(const Output *output, const Target *target, const Weight *weight) {
    const Layout *layout = target->layout;
    const Scheme *kept = same_format(target, weight);
    if (weight->shape.rank != 3)
        return false;
    /* The mxcvt layout holds any matrix, but a stack only under one tensor scale. */
    if (!layout->splits)
        return layout == &own_layout && target->choices.count == 0 && kept &&
               weight->view != AS_STORED;
    bool splits = kept && layout->splits(output, kept);
    FOR_EACH (const Choice, choice, target->choices)
        splits |= layout->splits(output, choice->scheme);
    return splits;
}

static List make_steps(const Output *output, const List *weights, const Target *target) {
    List steps = {0};
    FOR_EACH (const Weight, weight, *weights) {
        const Stack *stack = may_split(output, target, weight)
                                 ? describe_stack(output->model, weights, weight)
                                 : NULL;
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

/* A stack whose parts all stay wide is stored whole, unless loaders need all stacks alike. */
static void finish(Output *output, const List *steps) {
    bool splits_all = false;
    FOR_EACH (const Step, step, *steps)
        splits_all = splits_all || (step->stack && step->entry.out.scheme &&
                                    splits_all_alike(output, step->entry.out.scheme));
    const Stack *last = NULL;
    FOR_EACH (Step, step, *steps) {
        const bool is_first = step->stack && step->stack != last;
        const bool is_apart = step->entry.out.scheme || splits_all;
        last = step->stack;
        if (is_first && is_apart)
            append(&output->stacks, step->stack);
        else if (is_first)
            step->entry = (Entry){last->weight->name, .source = last->weight};
        if (!step->stack || is_first || is_apart)
            append(&output->entries, step);
    }
    sort_by_name(&output->entries);
}

/* ---- Fates ---- */

static const Choice *last_choice(const Target *target, const Step *step) {
    const Choice *last = NULL;
    FOR_EACH (const Choice, choice, target->choices)
        last = !choice->glob || glob_matches(choice->glob, step) ? choice : last;
    return last;
}

static const char *user_reason(const Options *options, const Step *step) {
    if (any_glob_matches(&options->skip, step))
        return "--skip";
    if (!step->choice)
        return options->command == REPACK ? "not quantized" : "not in --set";
    return options->only.count > 0 && !any_glob_matches(&options->only, step) ? "not in --only"
                                                                              : NULL;
}

static const char *layout_reason(const Output *output, const Step *step, const Scheme *scheme,
                                 bool included) {
    const Layout *layout = output->layout;
    const bool is_whole = step->stack && layout->splits && !layout->splits(output, scheme);
    return layout->keeps_wide(output, is_whole ? step->stack->weight : step->entry.source, scheme,
                              included);
}

static const Scheme *variant_of(const Output *output, const Step *step, const Scheme *scheme) {
    const Layout *layout = output->layout;
    return layout->variant ? layout->variant(output, step->entry.source, scheme) : scheme;
}

/* That another layout had it quantized does not show that this one's engines can. */
static void keep_codes(const Output *output, const Target *target, Step *step, bool included) {
    const Weight *weight = step->entry.source;
    const Scheme *scheme = same_format(target, weight);
    if (!scheme) {
        step->obstacle = text("this layout has no %s", weight->encoded->scheme->format);
        return;
    }
    included |= output->source_layout == target->layout || target->layout == &own_layout;
    scheme = variant_of(output, step, scheme);
    step->obstacle = layout_reason(output, step, scheme, included);
    if (!step->obstacle)
        step->obstacle = repacking_obstacle(weight, scheme);
    step->entry.out.scheme = step->obstacle ? NULL : scheme;
    step->method.action = MOVE;
}

static void give_format(const Output *output, Step *step) {
    const Weight *weight = step->entry.source;
    const Scheme *scheme = step->entry.out.scheme = variant_of(output, step, step->choice->scheme);
    const bool has_it = is_quantized(weight) && !repacking_obstacle(weight, scheme);
    step->method = (Method){has_it ? MOVE : ENCODE, .scale_rule = step->choice->scale_rule};
}

void select_weights(Output *output, const List *weights, const Target *target,
                    const Options *options) {
    const bool fuses = target->layout->fuses;
    const List arranged =
                   target->layout->restack ? target->layout->restack(output, weights) : *weights,
               steps = make_steps(output, &arranged, target);
    FOR_EACH (Step, step, steps)
        step->choice = last_choice(target, step);
    if (fuses && options->settings.count > 0)
        spread_choices(&steps, output->model);
    FOR_EACH (Step, step, steps) {
        const char *spared = user_reason(options, step),
                   *reason = step->choice ? layout_reason(output, step, step->choice->scheme,
                                                          any_glob_matches(&options->include, step))
                                          : NULL;
        step->is_spared = spared != NULL;
        step->reason = reason ? reason : spared;
        step->needs_including = reason && !layout_reason(output, step, step->choice->scheme, true);
        step->follows_experts = spared && !reason && step->choice &&
                                shared_expert_part(step->entry.name) &&
                                !any_glob_matches(&options->skip, step);
    }
    if (fuses)
        spread_reasons(&steps, output->model);
    FOR_EACH (Step, step, steps) {
        if (step->is_spared && is_quantized(step->entry.source))
            keep_codes(output, target, step, any_glob_matches(&options->include, step));
        else if (!step->reason)
            give_format(output, step);
    }
    if (fuses) {
        settle_unlike_sets(&steps, output->model);
        share_scales(&steps, output->model);
    }
    finish(output, &steps);
}
