#include "shards.h"

#include "containers/safetensors.h"
#include "layouts/layouts.h"
#include "weights/tensors.h"

static void add_quantized(const Output *output, const Layout *layout, Shard *shard, Step *step) {
    Entry *entry = &step->entry;
    const Scheme *scheme = entry->out.scheme;
    const Dtype *scales = output->model->dtype;
    if (scheme->transposed)
        entry->source = transposed(entry->source);
    step->method.action = step->is_spared ? REPACK : ENCODE;
    if (step->method.action == REPACK) {
        const mxcvt_type kept = entry->source->encoded->whole.format.scale;
        scales = dtype_of(is_wide(kept) ? kept : MXCVT_F32);
    }
    entry->out = add_tensors(shard, entry->source, scheme, scales);
    if (layout->mark_weight)
        layout->mark_weight(output, entry, shard);
}

static void add_wide(Shard *shard, Step *step, mxcvt_type decoded_type) {
    const Weight *weight = step->entry.source;
    const bool decoded = weight->encoded->scheme;
    const Dtype *dtype = decoded && decoded_type ? dtype_of(decoded_type) : weight->dtype;
    step->method.action = decoded || weight->view != AS_STORED ? DECODE : COPY;
    step->entry.out.data = add_stored(shard, weight->name, dtype, weight->shape);
}

/* The source's, but for what described its quantization. */
static Json *kept_metadata(const Shard *source) {
    Json *metadata = new_object();
    FOR_EACH_MEMBER (each, source->metadata) {
        if (string_of(each.value) && !is_layout_metadata(each.key))
            put(metadata, each.key, retain_json(each.value));
    }
    return put(metadata, "format", new_string("pt"));
}

static int by_source(const void *a, const void *b) {
    const Entry *x = *(void *const *)a, *y = *(void *const *)b;
    const Stored *from_x = x->source->encoded->data, *from_y = y->source->encoded->data;
    if (from_x->shard != from_y->shard)
        return from_x->shard->number < from_y->shard->number ? -1 : 1;
    if (from_x->offset != from_y->offset)
        return from_x->offset < from_y->offset ? -1 : 1;
    if (x->source->start != y->source->start)
        return x->source->start < y->source->start ? -1 : 1;
    return strcmp(x->name, y->name);
}

static List deal_steps(const List *steps, const char *only_name) {
    List order = {0}, shards = {0};
    FOR_EACH (Step, step, *steps)
        append(&order, step);
    sort(&order, by_source);

    const Shard *source = NULL;
    OutputShard *out = NULL;
    FOR_EACH (Step, step, order) {
        const Shard *from = step->entry.source->encoded->data->shard;
        if (!out || (!only_name && from != source)) {
            source = from;
            out = NEW(OutputShard, .shard = {.name = only_name ? only_name : source->name,
                                             .number = shards.count,
                                             .metadata = kept_metadata(source)});
            append(&shards, out);
        }
        append(&out->steps, step);
    }
    return shards;
}

List make_shards(const Output *output, const Layout *layout, const char *only_name,
                 mxcvt_type dtype) {
    const List shards = deal_steps(&output->entries, only_name);
    FOR_EACH (OutputShard, out, shards) {
        FOR_EACH (Step, step, out->steps) {
            if (step->entry.out.scheme)
                add_quantized(output, layout, &out->shard, step);
            else
                add_wide(&out->shard, step, dtype);
        }
        if (layout->mark_shard)
            layout->mark_shard(output, &out->steps, &out->shard);
        out->header = lay_out_safetensors(&out->shard);
    }
    return shards;
}
