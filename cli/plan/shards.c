#include "shards.h"

#include "containers/safetensors.h"
#include "containers/splits.h"
#include "layouts/layouts.h"
#include "support/message.h"
#include "weights/tensors.h"

static void add_quantized(const Output *output, Shard *shard, Step *step) {
    Entry *entry = &step->entry;
    const Scheme *scheme = entry->out.scheme;
    const Dtype *scales = output->model->dtype;
    if (scheme->transposed)
        entry->source = transposed(entry->source);
    if (step->like) {
        entry->out = add_tensors_like(shard, step->like);
        return;
    }
    if (step->method.action == MOVE) {
        const mxcvt_type kept = entry->source->encoded->whole.format.scale;
        scales = dtype_of(is_wide(kept) && entry->source->view != STACK ? kept : MXCVT_F32);
    }
    entry->out = add_tensors(shard, entry->source, scheme, scales);
    if (entry->input_scale != 0)
        add_stored(shard, input_scale_name(scheme, entry->name), dtype_of(MXCVT_F32),
                   (Shape){scheme->boxes_scalars, {1}})
            ->content = &entry->input_scale;
    if (output->layout->mark_weight)
        output->layout->mark_weight(output, entry, shard);
}

static void add_wide(Shard *shard, Step *step) {
    const Weight *weight = step->entry.source;
    const Dtype *dtype = step->dtype ? step->dtype : weight->dtype;
    const bool is_same =
        !is_quantized(weight) && weight->view == AS_STORED && dtype == weight->dtype;
    step->method = (Method){.action = is_same ? COPY : DECODE};
    step->entry.out.data = add_stored(shard, weight->name, dtype, weight->shape);
    if (step->new_value != 0) { /* which is written last */
        void *content = allocate(sizeof(float));
        check(mxcvt_convert(content, dtype->type, &step->new_value, MXCVT_F32, 1,
                            &(mxcvt_options){.overflow = MXCVT_OVERFLOW_SATURATE}),
              weight->name);
        step->entry.out.data->content = content;
    }
}

/* The source's, but for what described its quantization. */
static Json *kept_metadata(const Output *output, const Shard *source) {
    Json *metadata = new_object();
    if (source->gguf)
        return metadata;
    FOR_EACH_MEMBER (each, source->metadata) {
        if (string_of(each.value) && !is_layout_metadata(each.key) &&
            !output->source_layout->owns_metadata)
            put(metadata, each.key, retain_json(each.value));
    }
    return put(metadata, "format", new_string(output->model->is_mlx_own ? "mlx" : "pt"));
}

/* For a layout that mxcvt does not describe there itself. */
static void imitate_metadata(Shard *shard, const Layout *layout, const Files *reference) {
    FOR_EACH (const Shard, other, reference->shards) {
        FOR_EACH_MEMBER (each, other->metadata) {
            if (string_of(each.value) &&
                (layout->owns_metadata || equal(each.key, layout->metadata_key)))
                put(shard->metadata, each.key, retain_json(each.value));
        }
    }
}

static int by_home(const void *a, const void *b) {
    const Step *x = *(void *const *)a, *y = *(void *const *)b;
    const size_t x_start = x->entry.source->start, y_start = y->entry.source->start;
    if (x->home->shard != y->home->shard)
        return x->home->shard->number < y->home->shard->number ? -1 : 1;
    if (x->home->offset != y->home->offset)
        return x->home->offset < y->home->offset ? -1 : 1;
    if (x_start != y_start)
        return x_start < y_start ? -1 : 1;
    return strcmp(x->entry.name, y->entry.name);
}

static List deal_steps(const Output *output, const List *names) {
    List order = {0}, shards = {0};
    FOR_EACH (Step, step, output->entries)
        append(&order, step);
    sort(&order, by_home);
    size_t dealt = 0;
    FOR_EACH (const char, name, *names) {
        const Shard *source = output->source->shards.items[name_index];
        OutputShard *out = NEW(
            OutputShard,
            .shard = {name, shards.count, .is_unlisted = source->is_unlisted && names->count > 1,
                      .metadata = kept_metadata(output, source), .gguf = source->gguf});
        for (; dealt < order.count &&
               (names->count == 1 || ((Step *)order.items[dealt])->home->shard == source);
             dealt++)
            append(&out->steps, order.items[dealt]);
        /* GGUF's splits count one another, and the first may hold only metadata. */
        if (out->steps.count > 0 || source->gguf)
            append(&shards, out);
    }
    return shards;
}

List make_shards(const Output *output, const List *names, const Files *reference) {
    const Layout *layout = output->layout;
    const List shards = deal_steps(output, names);
    size_t tensors = 0;
    FOR_EACH (OutputShard, out, shards) {
        FOR_EACH (Step, step, out->steps) {
            if (step->entry.out.scheme)
                add_quantized(output, &out->shard, step);
            else
                add_wide(&out->shard, step);
        }
        tensors += out->shard.tensors.count;
    }
    FOR_EACH (OutputShard, out, shards) {
        if (layout->mark_shard)
            layout->mark_shard(output, &out->steps, &out->shard);
        else if (reference)
            imitate_metadata(&out->shard, layout, reference);
        if (out->shard.gguf && output->source->shards.count > 1)
            mark_split(&out->shard, shards.count, tensors);
        out->header = (out->shard.gguf ? lay_out_gguf : lay_out_safetensors)(&out->shard);
    }
    return shards;
}
