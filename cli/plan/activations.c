/* How an engine is to quantize activations, and the scales of them that a checkpoint holds. */
#include "passes.h"

#include <math.h>

#include "fused_sets.h"
#include "support/message.h"
#include "weights/tensors.h"

/* A larger scale clips less, and turns more small values to zero, which does more harm. Only what
 * a down projection reads is known to need the room. docs/engines.md has the measurements. */
enum { USUAL_SCALE = 1, DOWN_SCALE = 4 };

static bool keeps_format(const Step *step) {
    const Scheme *was = step->entry.source->encoded->scheme;
    return was && same_format(was, step->entry.out.scheme);
}

/* As the entry's scheme stores it, or zero. */
static float source_scale(const Step *step) {
    const Encoded *source = step->entry.source->encoded;
    if (!keeps_format(step) || !source->input_scale || !source->input_scale->claimed)
        return 0;
    const float stored = lone_value(source->input_scale);
    if (!(stored > 0 && isfinite(stored) && isfinite(1 / stored)))
        return 0;
    return source->scheme->divisor == step->entry.out.scheme->divisor ? stored : 1 / stored;
}

void find_kept_scales(const Plan *plan) {
    const Output *output = &plan->output;
    bool has_any = false;
    FOR_EACH (Step, step, plan->steps)
        has_any |= (step->kept_scale = source_scale(step)) > 0;
    if (has_any && output->layout->fuses)
        share_kept_scales(plan->steps, output->model);
}

/* Under a scale of 1. */
static int largest_activation(const Scheme *scheme) { return scheme->tensor_scale ? 6 * 448 : 448; }

static float new_scale(const Family *family, const Step *step) {
    const Scheme *scheme = step->entry.out.scheme;
    const char *module = step->entry.source->module;
    float scale = has_text(family->down_projections, leaf_of(module)) ? DOWN_SCALE : USUAL_SCALE;
    if (step->input_amax > 0)
        scale = calibrated_scale(step->input_amax, largest_activation(scheme));
    return scheme->divisor ? 1 / scale : scale;
}

/* A group's steps, by where their scales of activations would come from. */
typedef struct Census {
    size_t all, kept, guessed;
    const char *example; /* of the last */
} Census;

static Census take_census(const Plan *plan, const FormatGroup *group, bool keeps) {
    Census census = {0};
    FOR_EACH (const Step, step, plan->steps) {
        if (step->entry.group != group)
            continue;
        census.all++;
        if (keeps && step->kept_scale > 0)
            census.kept++;
        else if (step->input_amax == 0 && census.guessed++ == 0)
            census.example = step->entry.name;
    }
    return census;
}

static void note_fixed_scales(const Scheme *scheme, const Census *census) {
    const int largest = largest_activation(scheme);
    const char *range = text("they clip above %d, or %d in down projections", largest * USUAL_SCALE,
                             largest * DOWN_SCALE);
    if (census->guessed == census->all)
        note("%s%s activations have fixed scales, since there is no calibration data: %s%s",
             scheme->tensor_scale ? "" : "warning: ", scheme->format, range,
             scheme->tensor_scale ? "" : "; fp8_channel and --layout fp8 need no such scales");
    else
        note("warning: the %s activations of %zu weights without statistics, such as %s, have "
             "fixed scales: %s",
             scheme->format, census->guessed, census->example, range);
}

_Noreturn static void refuse_to_guess(const Output *output, const Scheme *scheme,
                                      const Census *census) {
    if (census->kept > 0)
        fail("%s: only some weights have calibrated scales of %s activations, and %s has none; add "
             "--activations dynamic to give those a fixed one%s",
             output->source->path, scheme->format, census->example,
             scheme->needs_activations ? "" : ", or --activations none to drop them all");
    fail("%s in the %s layout needs a scale for the activations of %s; measure them with quantize "
         "--calibration STATS, from mxcvt calibrate, or add --activations dynamic to "
         "take fixed ones, which may clip",
         scheme->format, output->layout->name, census->example);
}

/* Engines take static activations for experts only if a weight's scale spans it too. */
static bool can_be_static(const FormatGroup *group) {
    return group->scheme->input_scale && (has_lone_scale(group->scheme) || !group->has_experts);
}

/* nvfp4's activations have a scale above those that a fusing engine finds for their blocks. */
static bool needs_input_scales(const Output *output, const Scheme *scheme) {
    return output->activations == ACTIVATIONS_STATIC || scheme->needs_input_scale ||
           (scheme->tensor_scale && output->activations == ACTIVATIONS_DYNAMIC &&
            output->layout->fuses);
}

/* Where each weight has a marker of its own, those without a scale can do without. */
static bool takes_known_scales(const Output *output, const Scheme *scheme) {
    return output->activations != ACTIVATIONS_NONE && scheme->assumes_input_scale;
}

bool measures_input_scales(const Output *output) {
    bool measures = output->activations == ACTIVATIONS_STATIC;
    FOR_EACH (const FormatGroup, group, output->groups)
        measures |=
            needs_input_scales(output, group->scheme) || takes_known_scales(output, group->scheme);
    return measures;
}

static void give_to_group(const Plan *plan, const FormatGroup *group) {
    const Output *output = &plan->output;
    const Scheme *scheme = group->scheme;
    const bool is_auto = output->activations == ACTIVATIONS_AUTO,
               is_needed = needs_input_scales(output, scheme),
               takes_known = takes_known_scales(output, scheme),
               keeps = output->activations != ACTIVATIONS_STATIC &&
                       (is_needed || is_auto || takes_known);
    const Census census = take_census(plan, group, keeps);
    const bool needs_all = is_needed || (census.kept > 0 && output->layout->fuses);
    if (needs_all && is_auto && census.guessed > 0)
        refuse_to_guess(output, scheme, &census);
    FOR_EACH (Step, step, plan->steps) {
        if (step->entry.group != group)
            continue;
        if (keeps && step->kept_scale > 0)
            step->entry.input_scale = step->kept_scale;
        else if (needs_all || (takes_known && step->input_amax > 0))
            step->entry.input_scale = new_scale(&output->model->family, step);
    }
    if (needs_all && census.guessed > 0)
        note_fixed_scales(scheme, &census);
    else if (takes_known && !is_auto && census.guessed > 0)
        note("warning: %s activations without statistics have a scale of 1, and clip above %d",
             scheme->format, largest_activation(scheme));
}

/* nvfp4's cannot be without a stored scale, so they go with that. */
static void keep_dynamic_formats(Plan *plan) {
    FOR_EACH (const Step, step, plan->steps) {
        const char *format = keeps_format(step) ? step->entry.out.scheme->format : NULL;
        if (format && !equal(format, "nvfp4") &&
            has_text(plan->input->markers.dynamic_formats, format))
            add_once(&plan->output.dynamic_formats, format);
    }
}

void settle_activations(Plan *plan) {
    const Output *output = &plan->output;
    Texts dynamic = NULL;
    keep_dynamic_formats(plan);
    find_kept_scales(plan);
    if (has_maxima(plan) && output->layout->fuses)
        share_input_maxima(plan->steps, output->model);
    FOR_EACH (const FormatGroup, group, output->groups) {
        if (can_be_static(group))
            give_to_group(plan, group);
        else
            append(&dynamic, group->scheme->format);
    }
    if (output->activations != ACTIVATIONS_STATIC || arrlenu(dynamic) == 0)
        return;
    if (arrlenu(dynamic) == arrlenu(output->groups))
        fail_usage("engines take no static activations for this model's %s in the %s layout; use "
                   "--activations dynamic, or nvfp4 or fp8_tensor",
                   join_texts(dynamic, " or "), output->layout->name);
    note("the activations of %s are dynamic, since engines take no static ones there",
         join_texts(dynamic, " and "));
}
