#include "plan.h"

#include "config.h"
#include "layouts/markers.h"
#include "models/experts.h"
#include "select.h"
#include "support/message.h"
#include "target.h"

/* ---- A step's tensors ---- */

static Shape matrix(size_t rows, size_t cols) { return (Shape){2, {rows, cols}}; }

static void describe(OutputShard *out, Json *descriptions, Step *step) {
    const Scheme *scheme = step->out.scheme;
    const Weight *weight = step->source;
    if (scheme->layout == LAYOUT_MXCVT) {
        put(descriptions, step->name,
            OBJECT(MEMBER("format", new_string(scheme->format)),
                   MEMBER("dtype", new_string(weight->dtype->name)),
                   MEMBER("shape", shape_json(&weight->shape))));
    } else if (scheme->layout == LAYOUT_COMFYUI) {
        /* ComfyUI knows the shape from the model; dequantize does not. */
        const bool padded =
            step->out.whole.rows != weight->rows || step->out.whole.cols != weight->cols;
        step->marker_text = text("{\"format\": \"%s\"%s}", scheme->label,
                                 padded ? text(", \"shape\": %s", shape_text(&weight->shape)) : "");
        step->marker = add_stored(&out->shard, comfy_marker_name(step->name), dtype_of(MXCVT_NONE),
                                  (Shape){1, {strlen(step->marker_text)}});
    }
}

static void add_quantized(const Plan *plan, Shard *shard, Step *step) {
    const Scheme *scheme = plan->scheme;
    const Weight *weight = step->source;
    const bool own = scheme->layout == LAYOUT_MXCVT,
               for_engines = scheme->layout == LAYOUT_COMPRESSED_TENSORS;
    mxcvt_format format = scheme_format(scheme);
    /* An engine rounds these scales to the model's type, so the elements must be made with that. */
    if (for_engines && is_wide(format.scale))
        format.scale =
            (config_dtype(plan->input) ? config_dtype(plan->input) : weight->dtype)->type;

    Encoded *out = &step->out;
    const mxcvt_tensor *whole = &out->whole;
    const size_t padding = MAX(scheme->padding, 1);
    check(mxcvt_tensor_init(&out->whole, &format, round_up(weight->rows, padding),
                            round_up(weight->cols, padding)),
          step->name);
    const Shape single = {.rank = for_engines ? 1 : 0, .dims = {1}};
    out->scheme = scheme;
    out->data = add_stored(
        shard, text("%s%s", step->name, scheme->data), dtype_of(own ? MXCVT_NONE : format.element),
        own ? (Shape){1, {whole->data_size}} : matrix(whole->rows, whole->row_bytes));
    /* E8M0 goes as bytes: a loader that copies F8_E8M0 into its uint8 would convert the values. */
    out->scales = add_stored(shard, text("%s%s", step->name, scheme->scales),
                             dtype_of(format.scale == MXCVT_E8M0 ? MXCVT_NONE : format.scale),
                             format.block_rows == MXCVT_WHOLE_AXIS
                                 ? single
                                 : matrix(whole->scale_rows, whole->scale_cols));
    if (scheme->tensor_scale)
        out->tensor_scale = add_stored(shard, text("%s%s", step->name, scheme->tensor_scale),
                                       dtype_of(MXCVT_F32), single);
}

static void add_tensors(const Plan *plan, Shard *shard, Step *step) {
    const Weight *weight = step->source;
    const bool decoded = weight->encoded->scheme;
    if (plan->scheme && !step->reason) {
        step->action = ENCODE;
        add_quantized(plan, shard, step);
    } else {
        step->action = decoded || weight->view != AS_STORED ? WIDEN : COPY;
        const Dtype *dtype =
            decoded && plan->options->dtype ? dtype_of(plan->options->dtype) : weight->dtype;
        step->out.data = add_stored(shard, step->name, dtype, weight->shape);
    }
}

/* ---- Shards ---- */

/* The source's, but for what described its quantization. */
static Json *kept_metadata(const Shard *source) {
    Json *metadata = new_object();
    FOR_EACH_MEMBER (each, source->metadata) {
        if (string_of(each.value) && !equal(each.key, OWN_METADATA_KEY) &&
            !equal(each.key, COMFY_METADATA_KEY))
            put(metadata, each.key, retain_json(each.value));
    }
    put(metadata, "format", new_string("pt"));
    return metadata;
}

static int by_source(const void *a, const void *b) {
    const Step *x = *(void *const *)a, *y = *(void *const *)b;
    const Stored *from_x = x->source->encoded->data, *from_y = y->source->encoded->data;
    if (from_x->shard != from_y->shard)
        return from_x->shard->number < from_y->shard->number ? -1 : 1;
    if (from_x->offset != from_y->offset)
        return from_x->offset < from_y->offset ? -1 : 1;
    if (x->source->start != y->source->start)
        return x->source->start < y->source->start ? -1 : 1;
    return strcmp(x->name, y->name);
}

static void fill_shard(const Plan *plan, OutputShard *out) {
    Json *descriptions = new_object();
    FOR_EACH (Step, step, out->steps) {
        add_tensors(plan, &out->shard, step);
        if (step->action == ENCODE)
            describe(out, descriptions, step);
    }
    if (length_of(descriptions) > 0) {
        Json *own = OBJECT(MEMBER("version", new_count(MXCVT_LAYOUT_VERSION)),
                           MEMBER("tensors", retain_json(descriptions)));
        char *json = compact_json(own);
        put(out->shard.metadata, OWN_METADATA_KEY, new_string(json));
        release(json);
        release_json(own);
    }
    release_json(descriptions);
    out->header = lay_out_shard(&out->shard);
}

/* Each weight goes to the shard with its source's name, unless they all go to one. */
static void make_shards(Plan *plan) {
    const bool merged =
        plan->input->index_name &&
        (!plan->to_folder || (plan->scheme && plan->scheme->layout == LAYOUT_COMFYUI));
    plan->index_name = merged ? NULL : plan->input->index_name;
    List order = {0};
    FOR_EACH (Step, step, plan->steps)
        append(&order, step);
    sort(&order, by_source);

    const Shard *source = NULL;
    OutputShard *out = NULL;
    FOR_EACH (Step, step, order) {
        if (!out || (!merged && step->source->encoded->data->shard != source)) {
            source = step->source->encoded->data->shard;
            const char *name = !plan->to_folder ? last_name_of(plan->options->paths[1])
                               : merged         ? DEFAULT_SHARD_NAME
                                                : source->name;
            out = NEW(OutputShard, .shard = {.name = name, .metadata = kept_metadata(source)});
            append(&plan->shards, out);
        }
        append(&out->steps, step);
    }
    FOR_EACH (OutputShard, shard, plan->shards)
        fill_shard(plan, shard);
}

/* All the output's tensors, by name. */
static List checked_tensors(const Plan *plan) {
    List tensors = {0};
    FOR_EACH (const OutputShard, out, plan->shards) {
        FOR_EACH (const Stored, tensor, out->shard.tensors)
            append(&tensors, tensor);
    }
    const char *twice = sort_by_name(&tensors);
    if (twice)
        fail("%s: the output would hold %s twice; --skip the weight that it belongs to",
             plan->input->path, twice);
    if (tensors.count > MAX_TENSORS)
        fail("%s: the output would pass the limit of %d tensors", plan->input->path, MAX_TENSORS);
    return tensors;
}

Plan *make_plan(const Options *options) {
    const char *out = options->paths[1];
    const Checkpoint *input = open_checkpoint(options->paths[0]);
    Plan *plan = NEW(Plan, .options = options, .input = input,
                     .to_folder = input->is_folder && !ends_with(out, ".safetensors"));
    if (!plan->to_folder && (is_folder(out) || ends_with(out, "/")))
        fail_usage("%s: OUT must name a file here, such as %s", out,
                   join_path(out, DEFAULT_SHARD_NAME));
    if (input->weights.count == 0)
        fail("%s: holds no tensors", input->path);

    if (options->command == QUANTIZE)
        choose_target(plan);
    else if (input->layout == LAYOUT_NONE)
        fail("%s: not quantized, so there is nothing to do", input->path);
    const bool for_engines = plan->scheme && plan->scheme->layout == LAYOUT_COMPRESSED_TENSORS;
    const List weights = for_engines ? input->weights : stacked_weights(input);
    if (plan->scheme) {
        select_weights(plan, &weights);
    } else {
        FOR_EACH (const Weight, weight, weights)
            add_step(plan, weight, NULL);
    }

    make_shards(plan);
    const List tensors = checked_tensors(plan);
    if (plan->index_name)
        plan->index_text = make_index(plan, &tensors);
    if (plan->to_folder && input->config)
        plan->config_text = make_config(plan);
    return plan;
}

uint64_t planned_size(const Plan *plan) {
    uint64_t size = 0;
    FOR_EACH (const OutputShard, out, plan->shards)
        size += out->shard.data_start + out->shard.data_size;
    return size;
}
