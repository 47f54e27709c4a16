#include "activations.h"

#include <math.h>

#include "layouts/engines.h"
#include "models/names.h"
#include "sets.h"
#include "support/message.h"
#include "weights/tensors.h"

/* A larger scale clips less, and turns more small values to zero, which does more harm. Only what
 * a down projection reads is known to need the room. docs/engines.md has the measurements. */
enum { USUAL_SCALE = 1, DOWN_SCALE = 4 };

/* Over the largest value that calibration saw, since other text reaches further. */
enum { HEADROOM = 2 };

/* As the entry's scheme stores it, or zero. */
static float carried_scale(const Step *step) {
    const Encoded *source = step->entry.source->encoded;
    if (step->method.action != MOVE || !source->input_scale || !source->input_scale->claimed)
        return 0;
    const float stored = lone_value(source->input_scale);
    if (!(stored > 0 && isfinite(stored) && isfinite(1 / stored)))
        return 0;
    return source->scheme->divisor == step->entry.out.scheme->divisor ? stored : 1 / stored;
}

/* Under a scale of 1. */
static int largest_activation(const Scheme *scheme) { return scheme->tensor_scale ? 6 * 448 : 448; }

static float new_scale(const Step *step) {
    const Scheme *scheme = step->entry.out.scheme;
    char *module = module_of(step->entry.name);
    float scale = has_word(down_projections, leaf_of(module)) ? DOWN_SCALE : USUAL_SCALE;
    release(module);
    if (step->input_amax > 0)
        scale = fmaxf(step->input_amax / (float)largest_activation(scheme) * HEADROOM, 0x1p-100F);
    return scheme->divisor ? 1 / scale : scale;
}

static void note_fixed_scales(const Output *output, const Scheme *scheme) {
    size_t all = 0, fixed = 0;
    const char *example = NULL;
    FOR_EACH (const Step, step, output->entries) {
        all += step->entry.out.scheme == scheme;
        if (step->entry.out.scheme == scheme && step->input_amax == 0 && fixed++ == 0)
            example = step->entry.name;
    }
    const int largest = largest_activation(scheme);
    const char *range = text("they clip above %d, or %d in down projections", largest * USUAL_SCALE,
                             largest * DOWN_SCALE);
    if (fixed == all)
        note("%s%s activations have fixed scales, since there is no calibration data: %s%s",
             scheme->tensor_scale ? "" : "warning: ", scheme->format, range,
             scheme->tensor_scale ? "" : "; fp8_channel and --layout fp8 need no such scales");
    else if (fixed > 0)
        note("warning: the %s activations of %zu weights without statistics, such as %s, have "
             "fixed scales: %s",
             scheme->format, fixed, example, range);
}

/* Engines take static activations for experts only if a weight's scale spans it too. */
static bool can_be_static(const Output *output, const Scheme *scheme) {
    return scheme->input_scale && (has_lone_scale(scheme) || !has_experts(output, scheme));
}

static void give_to_scheme(const Output *output, const Scheme *scheme) {
    const bool is_static = output->activations == ACTIVATIONS_STATIC,
               is_dynamic = output->activations == ACTIVATIONS_DYNAMIC;
    /* nvfp4's activations have a scale above those that a fusing engine finds for their blocks. */
    const bool is_needed = is_static || scheme->needs_input_scale ||
                           (scheme->tensor_scale && is_dynamic && output->layout->fuses);
    bool carries = !is_static && has_lone_scale(scheme) &&
                   (is_needed || output->activations == ACTIVATIONS_AUTO);
    FOR_EACH (const Step, step, output->entries)
        carries = carries && (step->entry.out.scheme != scheme || carried_scale(step) != 0);
    FOR_EACH (Step, step, output->entries) {
        if (step->entry.out.scheme == scheme && (carries || is_needed))
            step->entry.input_scale = carries ? carried_scale(step) : new_scale(step);
    }
    if (is_needed && !carries)
        note_fixed_scales(output, scheme);
}

void give_input_scales(const Output *output, bool has_maxima) {
    const List used = schemes_used(output);
    List dynamic = {0};
    if (has_maxima && output->layout->fuses)
        share_input_maxima(&output->entries, output->model);
    FOR_EACH (const Scheme, scheme, used) {
        if (can_be_static(output, scheme))
            give_to_scheme(output, scheme);
        else
            append(&dynamic, scheme->format);
    }
    if (output->activations != ACTIVATIONS_STATIC || dynamic.count == 0)
        return;
    if (dynamic.count == used.count)
        fail_usage("engines take no static activations for this model's %s in the %s layout; use "
                   "--activations dynamic, or nvfp4 or fp8_tensor",
                   join_texts(&dynamic, " or "), output->layout->name);
    note("the activations of %s are dynamic, since engines take no static ones there",
         join_texts(&dynamic, " and "));
}
