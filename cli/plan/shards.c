/* Which file each step goes to, and the tensors that it becomes there. */
#include "passes.h"

#include "containers/safetensors.h"
#include "containers/splits.h"
#include "layouts/layouts.h"
#include "support/message.h"
#include "weights/tensors.h"

static void add_quantized(const Output *output, Shard *shard, Step *step) {
    Entry *entry = &step->entry;
    const Scheme *scheme = entry->out.scheme;
    const Dtype *scales = output->model->dtype;
    entry->source = as_stored_in(scheme, entry->source);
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
    const Step *x = a, *y = b;
    const size_t x_start = x->entry.source->start, y_start = y->entry.source->start;
    if (x->home->shard != y->home->shard)
        return x->home->shard->number < y->home->shard->number ? -1 : 1;
    if (x->home->offset != y->home->offset)
        return x->home->offset < y->home->offset ? -1 : 1;
    if (x_start != y_start)
        return x_start < y_start ? -1 : 1;
    return strcmp(x->entry.name, y->entry.name);
}

static LIST(PlannedShard) deal_steps(const Plan *plan, Texts names) {
    const Output *output = &plan->output;
    LIST(PlannedShard) shards = NULL;
    Steps order = NULL;
    FOR_EACH (Step, step, plan->steps)
        append(&order, step);
    sort(order, by_home);
    size_t dealt = 0;
    FOR_EACH (const char, name, names) {
        const Shard *source = output->source->shards[name_index];
        PlannedShard *out =
            NEW(PlannedShard,
                .shard = {name, arrlenu(shards),
                          .is_unlisted = source->is_unlisted && arrlenu(names) > 1,
                          .metadata = kept_metadata(output, source), .gguf = source->gguf});
        for (;
             dealt < arrlenu(order) && (arrlenu(names) == 1 || order[dealt]->home->shard == source);
             dealt++)
            append(&out->steps, order[dealt]);
        /* GGUF's splits count one another, and the first may hold only metadata. */
        if (arrlenu(out->steps) > 0 || source->gguf)
            append(&shards, out);
    }
    arrfree(order);
    return shards;
}

void make_shards(Plan *plan, Texts names) {
    const Output *output = &plan->output;
    const Layout *layout = output->layout;
    LIST(PlannedShard) shards = plan->shards = deal_steps(plan, names);
    size_t tensors = 0;
    FOR_EACH (PlannedShard, out, shards) {
        FOR_EACH (Step, step, out->steps) {
            if (step->entry.out.scheme)
                add_quantized(output, &out->shard, step);
            else
                add_wide(&out->shard, step);
        }
        tensors += arrlenu(out->shard.tensors);
    }
    FOR_EACH (PlannedShard, out, shards) {
        Entries entries = NULL;
        FOR_EACH (const Step, step, out->steps)
            append(&entries, &step->entry);
        if (layout->mark_shard)
            layout->mark_shard(output, entries, &out->shard);
        else if (plan->reference)
            imitate_metadata(&out->shard, layout, &plan->reference->files);
        arrfree(entries);
        if (out_index == 0 && output->model->record && output->groups && !layout->is_gguf)
            put_metadata_object(&out->shard, FAMILY_METADATA_KEY,
                                retain_json(output->model->record));
        if (out->shard.gguf && arrlenu(output->source->shards) > 1)
            mark_split(&out->shard, arrlenu(shards), tensors);
        out->header = (out->shard.gguf ? lay_out_gguf : lay_out_safetensors)(&out->shard);
    }
}

void discard_shards(Plan *plan) {
    FOR_EACH (Step, step, plan->steps) {
        Entry *entry = &step->entry;
        if (entry->out.scheme) {
            release_names(&entry->out);
            entry->source = as_stored_in(entry->out.scheme, entry->source); /* and so back again */
        }
        entry->out = (Encoded){.scheme = entry->out.scheme};
    }
    FOR_EACH (PlannedShard, out, plan->shards) {
        release_list(out->shard.tensors);
        release_json(out->shard.metadata);
        release(out->header);
        arrfree(out->steps);
    }
    release_list(plan->shards);
    plan->shards = NULL;
}
