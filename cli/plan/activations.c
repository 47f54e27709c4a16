#include "activations.h"

#include <math.h>

#include "models/names.h"
#include "support/message.h"
#include "weights/tensors.h"

/* A larger scale clips less, and turns more small values to zero, which does more harm. Only what
 * a down projection reads is known to need the room. docs/engines.md has the measurements. */
enum { USUAL_SCALE = 1, DOWN_SCALE = 4 };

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

static float fixed_scale(const Entry *entry) {
    char *module = module_of(entry->name);
    const float scale = has_word(down_projections, leaf_of(module)) ? DOWN_SCALE : USUAL_SCALE;
    release(module);
    return entry->out.scheme->divisor ? 1 / scale : scale;
}

static void note_range(const Scheme *scheme) {
    const int largest = scheme->tensor_scale ? 6 * 448 : 448;
    note("%s%s activations have fixed scales, since there is no calibration data: they clip above "
         "%d, or %d in down projections%s",
         scheme->tensor_scale ? "" : "warning: ", scheme->format, largest * USUAL_SCALE,
         largest * DOWN_SCALE,
         scheme->tensor_scale ? "" : "; fp8_channel and --layout fp8 need no such scales");
}

static void give_to_scheme(const Output *output, const Scheme *scheme) {
    const bool is_dynamic = output->activations == ACTIVATIONS_DYNAMIC;
    /* nvfp4's activations have a scale above those that a fusing engine finds for their blocks. */
    const bool is_needed =
        scheme->needs_input_scale || (scheme->tensor_scale && is_dynamic && output->layout->fuses);
    bool carries = is_needed || output->activations == ACTIVATIONS_AUTO;
    FOR_EACH (const Step, step, output->entries)
        carries = carries && (step->entry.out.scheme != scheme || carried_scale(step) != 0);
    FOR_EACH (Step, step, output->entries) {
        if (step->entry.out.scheme == scheme && (carries || is_needed))
            step->entry.input_scale = carries ? carried_scale(step) : fixed_scale(&step->entry);
    }
    if (is_needed && !carries)
        note_range(scheme);
}

void give_input_scales(const Output *output) {
    const List used = schemes_used(output);
    FOR_EACH (const Scheme, scheme, used) {
        if (scheme->input_scale)
            give_to_scheme(output, scheme);
    }
}
