#include "sharding.h"

#include "containers/splits.h"
#include "layouts/layouts.h"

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

/* A new list. In this order, the input is read from its start to its end. */
static Steps in_input_order(const Plan *plan) {
    Steps order = NULL;
    FOR_EACH (Step, step, plan->steps)
        append(&order, step);
    sort(order, by_home);
    return order;
}

static PlannedShard *add_shard(PlannedShards *shards, const Plan *plan, const Shard *source) {
    append(shards, NEW(PlannedShard, .shard = {usual_name(source->name), arrlenu(*shards),
                                               .is_unlisted = source->is_unlisted,
                                               .metadata = kept_metadata(&plan->output, source),
                                               .gguf = source->gguf}));
    return arrlast(*shards);
}

PlannedShards shard_like_input(Plan *plan) {
    const Files *files = &plan->input->files;
    const char *out = last_name_of(plan->options->paths[1]);
    const bool is_one_file = plan->to_folder ? files->index_name && plan->output.layout->is_one_file
                                             : !named_splits(out);
    PlannedShards shards = NULL;
    Steps order = in_input_order(plan);
    plan->path = plan->options->paths[1];
    plan->index_name =
        plan->to_folder && files->index_name && !is_one_file ? usual_name(files->index_name) : NULL;
    if (is_one_file) {
        PlannedShard *all = add_shard(&shards, plan, files->shards[0]);
        all->shard.name = plan->to_folder ? DEFAULT_SHARD_NAME : out;
        all->steps = order;
        return shards;
    }

    size_t next = 0;
    FOR_EACH (const Shard, source, files->shards) {
        Steps steps = NULL;
        for (; next < arrlenu(order) && order[next]->home->shard == source; next++)
            append(&steps, order[next]);
        /* GGUF's splits count one another, and the first may hold only metadata. */
        if (steps || source->gguf)
            add_shard(&shards, plan, source)->steps = steps;
        if (source->gguf)
            arrlast(shards)->shard.name = split_path(out, source_index);
    }
    arrfree(order);
    return shards;
}

static void name_splits(Plan *plan, PlannedShards shards) {
    const char *out = plan->options->paths[1];
    plan->path = arrlenu(shards) == 1 ? out : first_split_path(out, arrlenu(shards));
    FOR_EACH (PlannedShard, each, shards) {
        each->shard.name =
            last_name_of(each_index ? split_path(plan->path, each_index) : plan->path);
        each->shard.gguf = each_index ? &no_gguf_metadata : plan->input->files.shards[0]->gguf;
    }
}

/* As transformers names them. A shard that the index omits keeps the name that loaders look for. */
static void name_shards(Plan *plan, PlannedShards shards) {
    const Files *files = &plan->input->files;
    const char *entry = usual_name(files->index_name ? files->index_name : files->shards[0]->name),
               *whole = without_suffix(entry, INDEX_SUFFIX),
               *stem = without_suffix(whole, ".safetensors");
    size_t listed = 0;
    FOR_EACH (const PlannedShard, each, shards)
        listed += !each->shard.is_unlisted;
    for (size_t i = 0; i < listed; i++)
        shards[i]->shard.name =
            listed == 1 ? whole : text("%s-%05zu-of-%05zu.safetensors", stem, i + 1, listed);
    const bool has_index = listed > 1 || (files->index_name && arrlenu(shards) > 1);
    plan->index_name = has_index ? text("%s" INDEX_SUFFIX, whole) : NULL;
    /* Without an index, engines loaded every file. So a new index must list them all. */
    for (size_t i = listed; i < arrlenu(shards); i++)
        shards[i]->shard.is_unlisted = files->index_name;
}

PlannedShards shard_by_size(Plan *plan, const uint64_t overheads[2]) {
    PlannedShards shards = NULL;
    Steps order = in_input_order(plan);
    uint64_t size = 0;
    FOR_EACH (Step, step, order) {
        const Shard *source = step->home->shard;
        const bool is_full = source->is_unlisted && step_index > 0
                                 ? source != order[step_index - 1]->home->shard
                                 : size + step->file_bytes > plan->options->max_shard_size;
        if (!shards || is_full) {
            size = overheads[shards != NULL];
            add_shard(&shards, plan, source);
        }
        append(&arrlast(shards)->steps, step);
        size += step->file_bytes;
    }
    arrfree(order);
    (plan->input->files.is_gguf ? name_splits : name_shards)(plan, shards);
    return shards;
}
