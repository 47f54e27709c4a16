/* The tensors that each step becomes, and the headers of the files that hold them. */
#include "passes.h"

#include "containers/safetensors.h"
#include "containers/splits.h"
#include "layouts/layouts.h"
#include "sharding.h"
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

/* With an estimate for each tensor's entry in the header. */
static uint64_t bytes_from(Tensors tensors, size_t first) {
    enum { BESIDES_THE_NAME = 100 };
    uint64_t bytes = 0;
    for (size_t i = first; i < arrlenu(tensors); i++)
        bytes += tensors[i]->size + strlen(tensors[i]->name) + BESIDES_THE_NAME;
    return bytes;
}

static void lay_out(Plan *plan, PlannedShards shards) {
    const Output *output = &plan->output;
    const Layout *layout = output->layout;
    plan->shards = shards;
    size_t tensors = 0;
    FOR_EACH (PlannedShard, out, shards) {
        FOR_EACH (Step, step, out->steps) {
            const size_t first = arrlenu(out->shard.tensors);
            if (step->entry.out.scheme)
                add_quantized(output, &out->shard, step);
            else
                add_wide(&out->shard, step);
            step->file_bytes = bytes_from(out->shard.tensors, first);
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
        if (out->shard.gguf && (arrlenu(output->source->shards) > 1 || arrlenu(shards) > 1))
            mark_split(&out->shard, arrlenu(shards), tensors);
        out->header = (out->shard.gguf ? lay_out_gguf : lay_out_safetensors)(&out->shard);
    }
}

/* Returns whether any shard is too large that could have had fewer steps. */
static bool raise_overheads(const Plan *plan, uint64_t overheads[2]) {
    bool has_raised = false;
    FOR_EACH (const PlannedShard, out, plan->shards) {
        const uint64_t size = shard_size(&out->shard);
        if (size <= plan->options->max_shard_size || arrlenu(out->steps) == 1 ||
            out->steps[0]->home->shard->is_unlisted)
            continue;
        uint64_t *overhead = &overheads[out_index > 0];
        *overhead = MAX(*overhead, size - bytes_from(out->shard.tensors, 0));
        has_raised = true;
    }
    return has_raised;
}

/* Only a finished header tells its size, and that of a shard depends on which steps it gets. */
void make_shards(Plan *plan) {
    lay_out(plan, shard_like_input(plan));
    if (!plan->options->max_shard_size)
        return;
    uint64_t overheads[2] = {0};
    do {
        discard_shards(plan);
        lay_out(plan, shard_by_size(plan, overheads));
    } while (raise_overheads(plan, overheads));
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
