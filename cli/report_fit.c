/* Tells which weights --size or --bits raised. */
#include "report.h"

#include "support/message.h"

/* Such as ".self_attn.{k_proj,q_proj,v_proj}", from `start` in the first module's name on. */
static char *members_of(const Candidate *candidate, const char *start) {
    const char *module = candidate->steps[0]->entry.source->module, *expert = expert_number(module),
               *leaf = leaf_of(module);
    if (expert && expert > start)
        return text("%.*s*", (int)(expert - start), start);
    Texts leaves = NULL;
    FOR_EACH (const Step, step, candidate->steps)
        add_once(&leaves, leaf_of(step->entry.source->module));
    return arrlenu(leaves) == 1
               ? text("%s", start)
               : text("%.*s{%s}", (int)(leaf - start), start, join_texts(leaves, ","));
}

/* Such as "model.layers.N.mlp.down_proj to fp8_channel". */
static char *description_of(const Candidate *candidate) {
    const Entry *entry = &candidate->steps[0]->entry;
    const char *module = entry->source->module, *number = first_number(module);
    return text("%.*s%s%s to %s%s", number ? (int)(number - module) : 0, module, number ? "N" : "",
                members_of(candidate, number ? strchr(number, '.') : module),
                entry->out.scheme->format,
                entry->out.scheme->needs_activations ? " with quantized activations" : "");
}

static int by_block(const void *a, const void *b) {
    const Candidate *x = a, *y = b;
    return (x->block > y->block) - (x->block < y->block);
}

/* Such as "0-2, 11", of a sorted list. */
static char *blocks_of(Candidates candidates) {
    Texts runs = NULL;
    for (size_t first = 0, last = 0; first < arrlenu(candidates); first = ++last) {
        while (last + 1 < arrlenu(candidates) &&
               candidates[last + 1]->block <= candidates[last]->block + 1)
            last++;
        const size_t low = candidates[first]->block, high = candidates[last]->block;
        append(&runs, low == high ? text("%zu", low) : text("%zu-%zu", low, high));
    }
    return join_texts(runs, ", ");
}

void describe_fit(const Plan *plan) {
    const Options *options = plan->options;
    const char *limit = options->size ? text("%s", in_bytes((double)options->size).text)
                                      : text("%g bits", options->bits);
    if (!plan->candidates) {
        say("it fits in %s with %.2f bits a weight, and no weight can get 8 bits", limit,
            planned_bits(plan));
        return;
    }
    Candidates raised = NULL;
    FOR_EACH (Candidate, candidate, plan->candidates) {
        if (is_raised(candidate))
            append(&raised, candidate);
    }
    say("to fit in %s, %zu of %zu groups of weights get 8 bits, chosen by their %s; the mean is "
        "%.2f bits",
        limit, arrlenu(raised), arrlenu(plan->candidates),
        plan->statistics ? "measured error" : "place in the model", planned_bits(plan));

    sort(raised, by_block);
    MAP(Candidates) alike = NULL;
    FOR_EACH (Candidate, candidate, raised) {
        const char *description = description_of(candidate);
        Candidates list = map_get(alike, description);
        append(&list, candidate);
        map_put(alike, description, list);
    }
    FOR_EACH_KEY (each, alike) {
        const bool has_blocks = first_number(each->value[0]->steps[0]->entry.source->module);
        say("  %s%s%s", each->key, has_blocks ? ", for N = " : "",
            has_blocks ? blocks_of(each->value) : "");
    }
}
