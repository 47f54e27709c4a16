/* --like: each weight becomes the tensors that another checkpoint has for it. That checkpoint's
 * config then holds for the output too, so no table of families has a say. */
#include "passes.h"

#include <math.h>

#include "formats.h"
#include "fused_sets.h"
#include "layouts/layouts.h"
#include "support/message.h"
#include "weights/codes.h"
#include "weights/tensors.h"

/* Of the first few, which a rule that does not aim at them would hardly give. */
static bool has_powers_of_two(const Stored *scales) {
    enum { SAMPLE = 64 };
    float stored[SAMPLE], values[SAMPLE];
    const size_t count = MIN(shape_elements(&scales->shape), SAMPLE);
    read_stored(scales, stored, count * scales->dtype->bits / 8, 0);
    cast(values, MXCVT_F32, stored, scales->dtype->type, count);
    bool are_all = true;
    for (size_t i = 0; i < count; i++)
        are_all &= frexpf(values[i], &(int){0}) == 0.5F;
    return are_all;
}

static mxcvt_scale_rule rule_like(const Encoded *model, const Options *options) {
    const bool has_two_kinds = has_format(model->scheme, "fp8_block") && !options->scale_rule &&
                               is_wide(model->whole.format.scale);
    return has_two_kinds && !has_powers_of_two(model->scales)
               ? MXCVT_SCALE_AMAX
               : choose_rule(options, model->scheme->format, model->whole.format);
}

static bool has_codes_like(const Weight *weight, const Encoded *model) {
    const mxcvt_format *own = &weight->encoded->whole.format, *wanted = &model->whole.format;
    return is_quantized(weight) && own->element == wanted->element &&
           (own->scale == wanted->scale || wanted->scale == MXCVT_F32) &&
           !repacking_obstacle(weight, model->scheme);
}

static void take_form(Step *step, const Weight *model, const char *path, const Options *options) {
    const Weight *weight = step->entry.source;
    const Encoded *encoded = model->encoded;
    const bool is_float = has_values(weight->dtype) && weight->dtype->type != MXCVT_E8M0;
    if (is_coded(model) && shape_elements(&model->shape) == 0)
        fail("%s: %s is quantized but empty, which mxcvt reads but does not write; use --format",
             path, weight->name);
    if (is_q8_0(model->dtype) && is_float && same_shape(&weight->shape, &model->shape)) {
        step->entry.out.scheme = find_scheme(gguf_layout.schemes(), Q8_0);
        step->method =
            (Method){is_q8_0(weight->dtype) ? MOVE : ENCODE, .scale_rule = MXCVT_SCALE_AMAX};
        return;
    }
    if (!encoded->scheme) {
        const bool casts = is_float && (is_wide(model->dtype->type) || is_bare_fp8(model));
        step->dtype = casts ? model->dtype : NULL;
        step->reason =
            casts || weight->dtype == model->dtype ? UNQUANTIZED_IN_REFERENCE : TYPE_OF_REFERENCE;
        return;
    }
    if (!same_shape(&weight->shape, &model->shape) || !is_float)
        fail("%s: %s is %s %s, but %s there; --like needs a model of the same shapes", path,
             weight->name, weight->dtype->name, shape_text(&weight->shape),
             shape_text(&model->shape));
    if (encoded->scheme->integer_bits)
        fail("%s: %s is in %s, which mxcvt reads but does not write; use --format", path,
             weight->name, encoded->scheme->format);
    if (has_odd_tiles(encoded))
        fail("%s: %s is in tiles of %u x %u, which mxcvt reads but does not write", path,
             weight->name, encoded->scheme->tile_rows, encoded->scheme->tile_cols);
    if (encoded->scheme->shares_scale)
        fail("%s: %s shares its table's scale, which mxcvt reads but does not write; use --format "
             "and --layout",
             path, weight->name);
    step->like = encoded;
    step->entry.out.scheme = encoded->scheme;
    step->method = (Method){has_codes_like(weight, encoded) ? MOVE : ENCODE,
                            .scale_rule = rule_like(encoded, options)};
}

/* A config that lists the wide modules would take any other matrix for quantized. */
static void take_stray(Step *step, const Output *output, const char *path) {
    const char *module = step->entry.source->module;
    if (step->entry.source->shape.rank >= 2 &&
        !(is_language_head(&output->model->family, module) && output->model->ties_head))
        fail("%s: has no %s; --like needs a model with the same tensors", path, step->entry.name);
    step->reason = NOT_IN_REFERENCE;
}

/* The step for one of the reference's scales, with the value that the input has for it. */
static Step *own_scale(const Checkpoint *input, const Step *owner, Stored *tensor) {
    Stored *source = input->markers.has_odd_cache ? NULL : find_cache_scale(input, tensor->name);
    const bool is_kept =
        owner && owner->like && owner->like->input_scale == tensor && owner->kept_scale > 0;
    if ((!source && !is_kept) || shape_elements(&tensor->shape) != 1 ||
        !is_wide(tensor->dtype->type))
        return NULL;
    Step *step =
        copying_step(source ? source : tensor, tensor->name, tensor->shape, CALIBRATED_SCALE);
    step->dtype = tensor->dtype;
    step->new_value = source ? lone_value(source) : owner->kept_scale;
    return step;
}

/* Markers, and scales of activations and of the cache: where the input has none of its own, the
 * base's are the best guess there is. */
static void add_extras(Plan *plan) {
    Steps weights = plan->steps, extras = NULL;
    FOR_EACH (Stored, tensor, plan->reference->extras) {
        const char *dot = strrchr(tensor->name, '.');
        const Step *owner =
            dot ? find_named(weights, start_of(tensor->name, (size_t)(dot - tensor->name)),
                             ".weight")
                : NULL;
        Step *step = own_scale(plan->input, owner, tensor);
        if (!step)
            step = copying_step(tensor, tensor->name, tensor->shape, FROM_REFERENCE);
        step->home = (owner ? owner : weights[0])->home;
        if (!find_named(weights, tensor->name, ""))
            append(&extras, step);
    }
    FOR_EACH (Step, step, extras)
        append(&plan->steps, step);
}

void imitate(Plan *plan, Weights weights) {
    const Checkpoint *reference = plan->reference;
    const Options *options = plan->options;
    const char *path = reference->files.path;
    Output *output = &plan->output;
    begin_output(plan, reference->layout, ACTIVATIONS_AUTO);
    if (output->layout == &mlx_layout)
        weights = stack_for_mlx(output->model, weights, &output->stacks);
    Weights arranged = split_stacks(output->model, weights, reference->weights, &output->stacks);
    FOR_EACH (const Weight, weight, arranged) {
        Step *step = new_step(weight);
        const Weight *model = find_named(reference->weights, weight->name, "");
        if (model)
            take_form(step, model, path, options);
        else
            take_stray(step, output, path);
        append(&plan->steps, step);
    }
    FOR_EACH (const Weight, model, reference->weights) {
        if (!find_named(arranged, model->name, "")) {
            note("warning: %s lacks tensors that %s has, such as %s", output->source->path, path,
                 model->name);
            break;
        }
    }
    if (output->layout->fuses)
        settle_sets(plan->steps, output->model);
    find_kept_scales(plan);
    add_extras(plan);
    update_output(plan);
}
