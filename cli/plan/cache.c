/* The calibrated scales of a quantized KV cache. */
#include "passes.h"

#include "support/message.h"

enum { KEYS, VALUES, NAMINGS = 4 };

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

static void add_scale(Plan *plan, Stored *tensor, const char *name, Shape shape) {
    append(&plan->steps, copying_step(tensor, name, shape, CACHE_SCALE));
}

static bool is_of_attention(const char *name) {
    return attention_of(name, KEYS) || attention_of(name, VALUES) || ends_with(name, ".q_scale") ||
           ends_with(name, ".prob_scale");
}

void keep_cache_scales(Plan *plan) {
    Output *output = &plan->output;
    const Checkpoint *input = plan->input;
    const Layout *layout = output->layout;
    const char *const endings[] = {[KEYS] = layout->key_scale, [VALUES] = layout->value_scale};
    const bool is_same = layout == input->layout;
    const size_t weights = arrlenu(plan->steps);
    const Scheme *scheme = commonest_scheme(output);
    if (!scheme || !layout->key_scale)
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
                add_scale(plan, tensor, text("%s%s", attention, endings[kind]),
                          (Shape){scheme->boxes_scalars, {1}});
        }
    }
    /* Quark declares its cache layer by layer. */
    output->cache = input->markers.cache;
    if (!output->cache && arrlenu(plan->steps) > weights)
        output->cache = new_string("FP8");
}
