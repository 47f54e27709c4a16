#include "like.h"

#include "models/names.h"
#include "sets.h"
#include "support/message.h"
#include "target.h"

static void take_form(Step *step, const Weight *model, const char *path, const Options *options) {
    const Weight *weight = step->entry.source;
    const Encoded *encoded = model->encoded;
    const bool is_float = weight->dtype->type && weight->dtype->type != MXCVT_E8M0;
    if (!encoded->scheme) {
        const bool casts = is_float && (is_wide(model->dtype->type) || is_bare_fp8(model));
        step->dtype = casts ? model->dtype : NULL;
        step->reason = casts || weight->dtype == model->dtype
                           ? "not quantized in the reference"
                           : text("in %s there, which mxcvt does not write", model->dtype->name);
        return;
    }
    if (!same_shape(&weight->shape, &model->shape) || !is_float)
        fail("%s: %s is %s %s, but %s there; --like needs a model of the same shapes", path,
             weight->name, weight->dtype->name, shape_text(&weight->shape),
             shape_text(&model->shape));
    if (has_odd_tiles(encoded))
        fail("%s: %s is in tiles of %u x %u, which mxcvt reads but does not write", path,
             weight->name, encoded->scheme->tile_rows, encoded->scheme->tile_cols);
    step->like = encoded;
    step->entry.out.scheme = encoded->scheme;
    step->method =
        (Method){ENCODE, choose_rule(options, encoded->scheme->format, encoded->whole.format)};
}

/* A config that lists the wide modules would take any other matrix for quantized. */
static void take_stray(Step *step, const Output *output, const char *path) {
    char *module = module_of(step->entry.name);
    if (step->entry.source->shape.rank >= 2 &&
        !(is_language_head(module) && output->model->ties_head))
        fail("%s: has no %s; --like needs a model with the same tensors", path, step->entry.name);
    release(module);
    step->reason = "not in the reference";
}

/* Markers, and scales of activations and of the cache: the base's are the best guess there is. */
static void add_extras(Output *output, const Checkpoint *reference) {
    const List weights = output->entries;
    List extras = {0};
    FOR_EACH (Stored, tensor, reference->extras) {
        Step *step = new_step(stored_weight(tensor->name, tensor->dtype, tensor->shape,
                                            NEW(Encoded, .data = tensor)));
        const char *dot = strrchr(tensor->name, '.');
        const Step *owner =
            dot ? find_named(&weights, start_of(tensor->name, (size_t)(dot - tensor->name)),
                             ".weight")
                : NULL;
        step->home = (owner ? owner : (const Step *)weights.items[0])->home;
        step->reason = "a scale or a marker of the reference";
        if (!find_named(&weights, tensor->name, ""))
            append(&extras, step);
    }
    FOR_EACH (Step, step, extras)
        append(&output->entries, step);
    sort_by_name(&output->entries);
}

void imitate(Output *output, const List *weights, const Checkpoint *reference,
             const Options *options) {
    const char *path = reference->files.path;
    const List stacked =
                   output->layout->restack ? output->layout->restack(output, weights) : *weights,
               arranged =
                   split_stacks(output->model, &stacked, &reference->weights, &output->stacks);
    FOR_EACH (const Weight, weight, arranged) {
        Step *step = new_step(weight);
        const Weight *model = find_named(&reference->weights, weight->name, "");
        if (model)
            take_form(step, model, path, options);
        else
            take_stray(step, output, path);
        append(&output->entries, step);
    }
    FOR_EACH (const Weight, model, reference->weights) {
        if (!find_named(&arranged, model->name, "")) {
            note("warning: %s lacks tensors that %s has, such as %s", output->source->path, path,
                 model->name);
            break;
        }
    }
    if (output->layout->fuses)
        share_scales(&output->entries, output->model);
    add_extras(output, reference);
}
