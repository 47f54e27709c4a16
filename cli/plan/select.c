/* Which weights are encoded, which keep their codes, and why the others stay as they are. */
#include "passes.h"

#include "engines/unquantized.h"
#include "fused_sets.h"
#include "globs.h"
#include "layouts/layouts.h"
#include "support/message.h"
#include "weights/codes.h"

/* The layout's scheme for a weight's own format, or NULL. */
static const Scheme *own_scheme(Schemes schemes, const Weight *weight) {
    return is_quantized(weight) ? find_scheme(schemes, weight->encoded->scheme->format) : NULL;
}

/* ---- Stacks of experts ---- */

static bool splits(const Plan *plan, const Scheme *scheme, bool included) {
    return splitting_engines(&plan->rules, scheme) ||
           (included && guesses_stacks(plan->output.model));
}

/* Whether its parts may end in a format that the layout splits. */
static bool may_split(const Plan *plan, const Step *step, Choices choices) {
    const Layout *layout = plan->output.layout;
    const Weight *weight = step->entry.source;
    if (weight->shape.rank != 3)
        return false;
    const Scheme *kept = own_scheme(layout->schemes(), weight);
    /* The mxcvt layout holds any matrix, but a stack only under one tensor scale. */
    if (!layout->splits_stacks)
        return layout == &own_layout && !choices && kept && weight->view != AS_STORED;
    const bool included = any_glob_matches(plan->options->include, step);
    bool may = kept && splits(plan, kept, included);
    FOR_EACH (const Choice, choice, choices)
        may |= splits(plan, choice->scheme, included);
    return may;
}

static Steps make_steps(const Plan *plan, Weights weights, Choices choices) {
    Steps steps = NULL;
    FOR_EACH (const Weight, weight, weights) {
        Step *whole = new_step(weight);
        const Stack *stack = may_split(plan, whole, choices)
                                 ? describe_stack(plan->output.model, weights, weight)
                                 : NULL;
        Weights parts = stack && is_plain_stack(weights, stack) ? split_stack(stack) : NULL;
        FOR_EACH (const Weight, part, parts) {
            append(&steps, new_step(part));
            arrlast(steps)->stack = stack;
        }
        if (!parts)
            append(&steps, whole);
        if (arrlenu(steps) > MAX_TENSORS)
            fail("%s: the output would pass the limit of %d tensors", plan->input->files.path,
                 MAX_TENSORS);
    }
    return steps;
}

/* Once SGLang has met a stack, it takes all later experts for stacks. It may come to load experts
 * that --size has yet to raise. */
static bool needs_all_split(const Plan *plan, const Step *step) {
    const Family *family = &plan->output.model->family;
    if (!step->stack || !step->entry.out.scheme)
        return false;
    const Bits engines = has_size_limit(plan->options)
                             ? family->split_experts
                             : splitting_engines(&plan->rules, step->entry.out.scheme);
    return has_trait(family, EXPERTS_AS_LINEARS) ||
           (plan->output.layout->splits_stacks && engines & SGLANG);
}

/* A stack whose parts all stay wide is stored whole, unless loaders need all stacks alike. */
static void finish(Plan *plan, Steps steps) {
    bool splits_all = false;
    FOR_EACH (const Step, step, steps)
        splits_all = splits_all || needs_all_split(plan, step);
    const Stack *last = NULL;
    FOR_EACH (Step, step, steps) {
        const bool is_first = step->stack && step->stack != last;
        const bool is_apart = step->entry.out.scheme || splits_all;
        last = step->stack;
        if (is_first && is_apart)
            append(&plan->output.stacks, step->stack);
        else if (is_first)
            step->entry = (Entry){last->weight->name, .source = last->weight};
        if (!step->stack || is_first || is_apart)
            append(&plan->steps, step);
    }
    update_output(plan);
}

/* ---- Fates ---- */

/* At 4 bits, embeddings and the head can do as much harm as all the other weights together. So
 * --format gives them 8: in GGUF unless --include names them, and in MLX if it does. */
static void spare_embeddings(const Plan *plan, Steps steps) {
    const Layout *layout = plan->output.layout;
    const Model *model = plan->output.model;
    if (!layout->is_gguf && layout != &mlx_layout)
        return;
    Choice *eight_bits =
        new_choice(plan->options, find_scheme(layout->schemes(), layout->eight_bit_formats[0]));
    eight_bits->is_for_embeddings = true;
    FOR_EACH (Step, step, steps) {
        if (step->choice && !step->choice->glob && is_packed(step->choice->scheme) &&
            is_embedding_or_head(names_of(model), step->entry.source->module) &&
            any_glob_matches(plan->options->include, step) != layout->is_gguf)
            step->choice = eight_bits;
    }
}

static Reason user_reason(const Options *options, const Step *step) {
    if (any_glob_matches(options->skip, step))
        return SKIPPED;
    if (!step->choice)
        return options->command == REPACK ? NOT_QUANTIZED : NOT_IN_SET;
    return options->only && !any_glob_matches(options->only, step) ? NOT_IN_ONLY : NO_REASON;
}

static Reason engine_reason(const Plan *plan, const Step *step, const Scheme *scheme,
                            bool included) {
    const Output *output = &plan->output;
    const Weight *weight = step->entry.source;
    if (step->stack && output->layout->splits_stacks && !splits(plan, scheme, included))
        weight = step->stack->weight;
    else if (weight->shape.rank == 2 && is_conv1d(output->layout, output->model, weight->module))
        weight = transposed(weight);
    return why_unquantized(&plan->rules, weight, scheme, included);
}

static const Scheme *variant_of(const Output *output, const Weight *weight, const Scheme *scheme) {
    if (weight->shape.rank == 2 && is_conv1d(output->layout, output->model, weight->module))
        return conv1d_scheme(scheme);
    return output->layout->is_gguf ? gguf_variant(output, weight, scheme) : scheme;
}

static void find_reason(const Plan *plan, Step *step) {
    const Options *options = plan->options;
    const Reason spared = user_reason(options, step),
                 reason = step->choice ? engine_reason(plan, step, step->choice->scheme,
                                                       any_glob_matches(options->include, step))
                                       : NO_REASON;
    step->is_spared = spared != NO_REASON;
    step->reason = reason ? reason : spared;
    step->needs_including = reason && !engine_reason(plan, step, step->choice->scheme, true);
    step->follows_experts = spared && spared != SKIPPED && !reason && step->choice &&
                            shared_expert_part(step->entry.name);
}

/* That another layout had it quantized does not show that this one's engines can. */
static void keep_codes(const Plan *plan, Step *step, const Scheme *scheme) {
    const Output *output = &plan->output;
    const Weight *weight = step->entry.source;
    if (!scheme) {
        step->obstacle = FORMAT_NOT_IN_LAYOUT;
        return;
    }
    const bool included = any_glob_matches(plan->options->include, step) ||
                          output->source_layout == output->layout || output->layout == &own_layout;
    scheme = variant_of(output, weight, scheme);
    step->obstacle = engine_reason(plan, step, scheme, included);
    if (!step->obstacle)
        step->obstacle = repacking_obstacle(weight, scheme);
    step->entry.out.scheme = step->obstacle ? NULL : scheme;
    step->method.action = MOVE;
}

static void give_format(const Plan *plan, Step *step) {
    const Weight *weight = step->entry.source;
    const Scheme *scheme = variant_of(&plan->output, weight, step->choice->scheme);
    const bool has_it = is_quantized(weight) ? !repacking_obstacle(weight, scheme)
                                             : is_q8_0(weight->dtype) && has_format(scheme, Q8_0);
    step->entry.out.scheme = scheme;
    step->method = (Method){has_it ? MOVE : ENCODE, .scale_rule = step->choice->scale_rule};
}

void select_weights(Plan *plan, Weights weights, Choices choices) {
    const Layout *layout = plan->output.layout;
    const Model *model = plan->output.model;
    if (layout == &mlx_layout)
        weights = stack_for_mlx(model, weights, &plan->output.stacks);
    Steps steps = make_steps(plan, weights, choices);
    FOR_EACH (Step, step, steps) {
        FOR_EACH (const Choice, choice, choices)
            step->choice =
                !choice->glob || glob_matches(choice->glob, step) ? choice : step->choice;
    }
    spare_embeddings(plan, steps);
    if (layout->fuses && choices && arrlast(choices)->glob)
        spread_choices(steps, model);
    FOR_EACH (Step, step, steps)
        find_reason(plan, step);
    if (layout->fuses)
        spread_reasons(steps, model);
    Schemes schemes = layout->schemes();
    FOR_EACH (Step, step, steps) {
        if (step->is_spared && is_quantized(step->entry.source))
            keep_codes(plan, step, own_scheme(schemes, step->entry.source));
        else if (!step->reason)
            give_format(plan, step);
    }
    if (layout->fuses)
        settle_sets(steps, model);
    finish(plan, steps);
}

bool could_take(const Plan *plan, const Step *step, const Scheme *scheme) {
    return !engine_reason(plan, step, scheme, any_glob_matches(plan->options->include, step));
}

void apply_choices(Plan *plan) {
    FOR_EACH (Step, step, plan->steps) {
        step->next_fused = step;
        if (!step->reason)
            give_format(plan, step);
    }
    if (plan->output.layout->fuses)
        settle_sets(plan->steps, plan->output.model);
    update_output(plan);
}
