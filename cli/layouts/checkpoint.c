#include "checkpoint.h"

#include "layouts.h"
#include "models/unlisted.h"
#include "support/message.h"
#include "unclaimed.h"
#include "weights/tensors.h"

static Markers find_layout(Checkpoint *checkpoint) {
    for (const Layout *const *layout = layouts;; layout++) {
        Markers markers = {&checkpoint->model,
                           .schemes = (*layout)->schemes ? (*layout)->schemes() : NULL};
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
        const Scheme *scheme = find_scheme(markers->schemes, format);
        if (!scheme)
            fail("%s: %s is in the format %s, which this version cannot read", files->path, name,
                 format ? format : "(none)");
        const Json *dims = value_at(described.value, "shape");
        const Dtype *dtype = dtype_named(string_at(described.value, "dtype"));
        const Weight *weight = claim_tensors(
            files->tensors, name, scheme, dims ? parse_shape(dims, files->path, name) : (Shape){0},
            dtype && is_wide(dtype->type) ? dtype : checkpoint->dtype);
        if (!weight)
            fail("%s: the tensors of %s are missing or do not fit %s; the checkpoint is damaged",
                 files->path, name, format);
        append(&checkpoint->weights, weight);
    }
    release_json(markers->weights);
}

static bool claim_weight(Checkpoint *checkpoint, const char *name, const Scheme *scheme) {
    if (checkpoint->model.family.conv1d &&
        is_conv1d(checkpoint->layout, &checkpoint->model, module_of(name)))
        scheme = conv1d_scheme(scheme);
    const Weight *weight =
        claim_tensors(checkpoint->files.tensors, name, scheme, (Shape){0}, checkpoint->dtype);
    if (weight)
        append(&checkpoint->weights, weight);
    return weight;
}

static bool claim_in_chunks(Checkpoint *checkpoint, const char *name, const Scheme *scheme) {
    const Model *model = &checkpoint->model;
    if (!model->family.chunked_by_head || !scheme->tile_rows ||
        !matches(model->family.chunked_by_head, module_of(name)))
        return false;
    Scheme *chunked = COPY_OF(scheme);
    chunked->chunks = model_count(model, "num_key_value_heads");
    return claim_weight(checkpoint, name, chunked);
}

static void claim_by_scales(Checkpoint *checkpoint, Schemes schemes, bool by_module) {
    FOR_EACH (const Stored, tensor, checkpoint->files.tensors) {
        FOR_EACH (const Scheme, scheme, schemes) {
            if (tensor->claimed || scheme->by_module != by_module ||
                !ends_with(tensor->name, scheme->scales))
                continue;
            char *name = text("%.*s%s", (int)(strlen(tensor->name) - strlen(scheme->scales)),
                              tensor->name, by_module ? ".weight" : "");
            if (!claim_in_chunks(checkpoint, name, scheme))
                claim_weight(checkpoint, name, scheme);
            release(name);
        }
    }
}

/* Qwen cuts a huge table of embeddings into TABLE.shard_N.weight, under one TABLE.weight_scale. */
static void claim_table_shards(Checkpoint *checkpoint) {
    static const Scheme shard = {"fp8_tensor", .data = "", ".weight_scale", .shares_scale = true};
    FOR_EACH (const Stored, tensor, checkpoint->files.tensors) {
        if (!tensor->claimed && matches_glob(tensor->name, "*.shard_[0-9]*.weight"))
            claim_weight(checkpoint, tensor->name, &shard);
    }
}

static void claim_quantized(Checkpoint *checkpoint, const Markers *markers) {
    if (markers->weights) {
        claim_described(checkpoint, markers);
        return;
    }
    /* Those named after the weight go first, since M.scale may be the model's own parameter. */
    claim_by_scales(checkpoint, markers->schemes, false);
    claim_by_scales(checkpoint, markers->schemes, true);
    if (markers->scales_all_codes)
        claim_table_shards(checkpoint);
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

Checkpoint *open_checkpoint(const char *path, const Catalog *catalog) {
    Checkpoint *checkpoint = NEW(Checkpoint, .files = open_files(path));
    const Files *files = &checkpoint->files;
    add_unlisted_shards(&checkpoint->files);
    checkpoint->model = describe_model(files, catalog);
    const Markers markers = checkpoint->markers = find_layout(checkpoint);
    checkpoint->dtype = checkpoint->model.dtype ? checkpoint->model.dtype : commonest_dtype(files);
    claim_quantized(checkpoint, &markers);

    sort_by_name(checkpoint->weights);
    checkpoint->extras = markers.extras;
    if (!markers.is_complete)
        settle_unclaimed(files, checkpoint->layout, &markers, checkpoint->weights,
                         &checkpoint->extras);
    FOR_EACH (Stored, tensor, files->tensors) {
        if (!tensor->claimed)
            append(&checkpoint->weights, stored_weight(tensor->name, tensor->dtype, tensor->shape,
                                                       NEW(Encoded, .data = tensor)));
    }
    const char *twice = sort_by_name(checkpoint->weights);
    if (twice)
        fail("%s: holds %s both plain and quantized; the checkpoint is damaged", path, twice);
    return checkpoint;
}

Weights unstacked_weights(const Checkpoint *checkpoint) {
    return checkpoint->layout == &mlx_layout
               ? unstack_from_mlx(&checkpoint->model, checkpoint->weights)
               : checkpoint->weights;
}

Weights model_weights(const Checkpoint *checkpoint) {
    Weights weights = unstacked_weights(checkpoint);
    return checkpoint->layout->schemes ? join_stacks(&checkpoint->model, &checkpoint->files,
                                                     weights, checkpoint->layout->splits_stacks)
                                       : weights;
}
