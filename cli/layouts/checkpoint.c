#include "checkpoint.h"

#include "layouts.h"
#include "models/experts.h"
#include "support/message.h"
#include "unclaimed.h"
#include "weights/tensors.h"

static Markers find_layout(Checkpoint *checkpoint) {
    for (const Layout *const *layout = layouts;; layout++) {
        Markers markers = {.schemes = (*layout)->schemes ? (*layout)->schemes() : (List){0}};
        checkpoint->layout = *layout;
        if ((*layout)->probe(&checkpoint->files, &markers))
            return markers;
    }
}

static void claim_described(Checkpoint *checkpoint, const Markers *markers) {
    const Files *files = &checkpoint->files;
    FOR_EACH_MEMBER (described, markers->weights) {
        const char *name = text("%s", described.key),
                   *format = string_at(described.value, "format");
        const Scheme *scheme = find_scheme(&markers->schemes, format);
        if (!scheme)
            fail("%s: %s is in the format %s, which this version cannot read", files->path, name,
                 format ? format : "(none)");
        const Json *dims = value_at(described.value, "shape");
        const Dtype *dtype = dtype_named(string_at(described.value, "dtype"));
        const Weight *weight = claim_tensors(
            &files->tensors, name, scheme, dims ? parse_shape(dims, files->path, name) : (Shape){0},
            dtype && is_wide(dtype->type) ? dtype : checkpoint->dtype);
        if (!weight)
            fail("%s: the tensors of %s are missing or do not fit %s; the checkpoint is damaged",
                 files->path, name, format);
        append(&checkpoint->weights, weight);
    }
    release_json(markers->weights);
}

static void claim_by_scales(Checkpoint *checkpoint, const Markers *markers) {
    const List *tensors = &checkpoint->files.tensors;
    FOR_EACH (const Stored, tensor, *tensors) {
        FOR_EACH (const Scheme, scheme, markers->schemes) {
            if (tensor->claimed || !ends_with(tensor->name, scheme->scales))
                continue;
            char *name = text("%.*s%s", (int)(strlen(tensor->name) - strlen(scheme->scales)),
                              tensor->name, scheme->by_module ? ".weight" : "");
            const Weight *weight =
                claim_tensors(tensors, name, scheme, (Shape){0}, checkpoint->dtype);
            release(name);
            if (weight)
                append(&checkpoint->weights, weight);
        }
    }
}

/* For want of a config: the wide type that most of what is not a scale has. */
static const Dtype *commonest_dtype(const Files *files) {
    size_t elements[MXCVT_BF16 + 1] = {0};
    mxcvt_type most = MXCVT_BF16;
    FOR_EACH (const Stored, tensor, files->tensors) {
        const mxcvt_type type = tensor->dtype->type;
        if (is_wide(type) && !strstr(tensor->name, "scale") &&
            (elements[type] += shape_elements(&tensor->shape)) > elements[most])
            most = type;
    }
    return dtype_of(most);
}

Checkpoint *open_checkpoint(const char *path) {
    Checkpoint *checkpoint = NEW(Checkpoint, .files = open_files(path));
    const Files *files = &checkpoint->files;
    checkpoint->model = describe_model(files);
    const Markers markers = find_layout(checkpoint);
    checkpoint->dtype = checkpoint->model.dtype ? checkpoint->model.dtype : commonest_dtype(files);
    (markers.weights ? claim_described : claim_by_scales)(checkpoint, &markers);

    sort_by_name(&checkpoint->weights);
    checkpoint->extras = markers.extras;
    if (!markers.is_complete)
        settle_unclaimed(files, checkpoint->layout, &markers, &checkpoint->weights,
                         &checkpoint->extras);
    FOR_EACH (Stored, tensor, files->tensors) {
        if (!tensor->claimed)
            append(&checkpoint->weights, stored_weight(tensor->name, tensor->dtype, tensor->shape,
                                                       NEW(Encoded, .data = tensor)));
    }
    const char *twice = sort_by_name(&checkpoint->weights);
    if (twice)
        fail("%s: holds %s both plain and quantized; the checkpoint is damaged", path, twice);
    return checkpoint;
}

List unstacked_weights(const Checkpoint *checkpoint) {
    const Layout *layout = checkpoint->layout;
    return layout->unstack ? layout->unstack(&checkpoint->model, &checkpoint->weights)
                           : checkpoint->weights;
}

List model_weights(const Checkpoint *checkpoint) {
    const List weights = unstacked_weights(checkpoint);
    return checkpoint->layout->schemes ? join_stacks(&checkpoint->model, &checkpoint->files,
                                                     &weights, checkpoint->layout->splits)
                                       : weights;
}
