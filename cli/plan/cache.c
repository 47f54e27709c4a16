/* The calibrated scales of a quantized KV cache. */
#include "passes.h"

#include "support/message.h"
#include "weights/tensors.h"

enum { NAMINGS = 4, LARGEST_E4M3 = 448 };

/* What follows the name of the attention module. The last is one scale for both. */
static const char *const namings[2][NAMINGS] = {
    [KEYS] = {".k_proj.k_scale", ".k_proj.output_scale", ".k_scale", ".kv_scale"},
    [VALUES] = {".v_proj.v_scale", ".v_proj.output_scale", ".v_scale", ".kv_scale"},
};

/* A new string: the attention module, if this is the name of such a scale. Otherwise NULL. */
static char *attention_of(const char *name, size_t kind) {
    for (size_t i = 0; i < NAMINGS; i++) {
        if (ends_with(name, namings[kind][i]))
            return without_suffix(name, namings[kind][i]);
    }
    return NULL;
}

static Stored *scale_of(const Checkpoint *checkpoint, const char *attention, size_t kind) {
    for (size_t i = 0; attention && i < NAMINGS; i++) {
        Stored *tensor = find_named(checkpoint->files.tensors, attention, namings[kind][i]);
        if (tensor && tensor->claimed)
            return tensor;
    }
    return NULL;
}

Stored *find_cache_scale(const Checkpoint *checkpoint, const char *name) {
    Stored *key = scale_of(checkpoint, attention_of(name, KEYS), KEYS);
    return key ? key : scale_of(checkpoint, attention_of(name, VALUES), VALUES);
}

static Step *add_scale(Plan *plan, Stored *tensor, const char *name, Shape shape) {
    append(&plan->steps, copying_step(tensor, name, shape, CACHE_SCALE));
    return arrlast(plan->steps);
}

/* Under the name and in the shape that the output's layout has for it. */
static Step *add_usual_scale(Plan *plan, Stored *tensor, const char *attention, size_t kind) {
    const Layout *layout = plan->output.layout;
    return add_scale(
        plan, tensor,
        text("%s%s", attention, kind == KEYS ? layout->key_scale : layout->value_scale),
        (Shape){commonest_scheme(&plan->output)->boxes_scalars, {1}});
}

static bool is_of_attention(const char *name) {
    return attention_of(name, KEYS) || attention_of(name, VALUES) || ends_with(name, ".q_scale") ||
           ends_with(name, ".prob_scale");
}

void keep_cache_scales(Plan *plan) {
    Output *output = &plan->output;
    const Checkpoint *input = plan->input;
    const Layout *layout = output->layout;
    const bool is_same = layout == input->layout;
    const size_t weights = arrlenu(plan->steps);
    if (!output->groups || !layout->key_scale)
        return;
    if (input->markers.has_odd_cache && !is_same)
        fail("%s: the %s layout cannot describe its KV cache, which is not FP8 by tensor; keep the "
             "%s layout, or dequantize it first",
             input->files.path, layout->name, input->layout->name);

    FOR_EACH (Stored, tensor, input->extras) {
        if (is_same && is_of_attention(tensor->name))
            add_scale(plan, tensor, tensor->name, tensor->shape);
        for (size_t kind = KEYS; !is_same && kind <= VALUES; kind++) {
            const char *attention = attention_of(tensor->name, kind);
            if (scale_of(input, attention, kind) == tensor)
                add_usual_scale(plan, tensor, attention, kind);
        }
    }
    /* Quark declares its cache layer by layer. */
    output->cache = input->markers.cache;
    if (!output->cache && arrlenu(plan->steps) > weights)
        output->cache = new_string("FP8");
}

/* ---- From statistics ---- */

/* A step for each attention module: one that makes its queries or its keys. */
static Steps find_attention(const Plan *plan) {
    const Family *family = &plan->input->model.family;
    Steps found = NULL;
    Set modules = NULL;
    FOR_EACH (Step, step, plan->steps) {
        const Weight *weight = step->entry.source;
        const char *leaf = leaf_of(weight->module);
        if (equal(leaf, "kv_b_proj"))
            fail("%s: calibration cannot measure the cache of its latent attention; leave "
                 "out --kv-cache",
                 plan->input->files.path);
        if (weight->shape.rank != 2 || (!has_text(family->query_key_projections, leaf) &&
                                        !has_text(family->qkv_projections, leaf)))
            continue;
        const char *attention = without_parts(weight->module, 1);
        if (!in_set(modules, attention))
            append(&found, step);
        add_key(&modules, attention);
    }
    return found;
}

void calibrate_cache_scales(Plan *plan) {
    Output *output = &plan->output;
    const Statistics *statistics = plan->statistics;
    const size_t weights = arrlenu(plan->steps);
    if (!output->layout->key_scale)
        fail_usage("the %s layout has no scales for a KV cache; leave out --kv-cache, or use "
                   "compressed-tensors or modelopt",
                   output->layout->name);
    if (!output->groups) /* which review_plan() explains */
        return;
    if (!statistics->could_have_cache_ranges)
        fail("%s: lacks the ranges of keys and values that --kv-cache needs; collect them with "
             "this version's mxcvt calibrate",
             statistics->shard->file.path);
    /* Linear attention has no such cache, and calibration does not run a vision tower. */
    FOR_EACH (const Step, owner, find_attention(plan)) {
        const Weight *weight = owner->entry.source;
        const Input *input = statistics->find(statistics, weight, 0);
        for (size_t kind = KEYS; input && input->cache_amax[KEYS] && kind <= VALUES; kind++) {
            Stored *amax = input->cache_amax[kind];
            Step *step = add_usual_scale(plan, amax, without_parts(weight->module, 1), kind);
            step->dtype = dtype_of(MXCVT_F32);
            step->new_value = calibrated_scale(lone_value(amax), LARGEST_E4M3);
            step->home = owner->home;
        }
    }
    const size_t found = (arrlenu(plan->steps) - weights) / 2;
    if (found == 0 || found < statistics->cache_ranges)
        fail("%s: has no KV cache that mxcvt can give scales to; leave out --kv-cache",
             plan->input->files.path);
    output->cache = new_string("FP8");
}
