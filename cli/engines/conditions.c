#include "conditions.h"

#include "kernels.h"

static const char *truth(bool holds) { return holds ? "" : NULL; }

static bool is_matrix(const Entry *entry) { return entry->source->shape.rank == 2; }

/* A matrix that matches, in the group or, for NULL, unquantized. */
static const char *find_matrix(const Output *output, Patterns patterns, const FormatGroup *group) {
    FOR_EACH (const Entry, entry, output->entries) {
        if (entry->group == group && is_matrix(entry) && matches(patterns, entry->source->module))
            return entry->name;
    }
    return NULL;
}

/* Whether matrices that match are in the group, and in another too. */
static bool is_mixed(const Output *output, Patterns patterns, const FormatGroup *group) {
    FOR_EACH (const FormatGroup, other, output->groups) {
        if (other != group && find_matrix(output, patterns, other))
            return find_matrix(output, patterns, group);
    }
    return false;
}

/* A condition that one entry is enough for. */
static bool shows(Condition condition, const Model *model, const Entry *entry, bool is_member) {
    const Family *family = &model->family;
    const Weight *weight = entry->source;
    const char *module = weight->module;
    switch (condition) {
    case IF_LINEARS: return is_member && !expert_number(module);
    case IF_HEAD: return is_member && is_language_head(family, module);
    case IF_CONV1D: return is_member && matches(family->conv1d, module);
    case IF_CUT_WEIGHT: return is_member && matches(family->transformers_cuts, module);
    case IF_GUESSED_WEIGHT:
        return is_member && has_family(model) && default_reason(model, module) &&
               !is_language_head(family, module) && !matches(family->transformers_cuts, module);
    case IF_DIVIDED_WEIGHT: return matches(family->transformers_divides, module);
    case IF_CONVERTED_WEIGHT: /* transformers also stacks experts, unless it builds Linears */
        return matches(family->transformers_converts, module) ||
               (!entry->group && is_matrix(entry) && expert_number(module) && has_family(model) &&
                !has_trait(family, EXPERTS_AS_LINEARS));
    case IF_SHORT_TILES: return is_member && weight->rows > TILE && weight->rows % TILE != 0;
    case IF_SMALL_T5: /* the sizes below XXL that ComfyUI has */
        return equal(module, "encoder.block.0.layer.0.SelfAttention.k") &&
               (weight->rows == 384 || weight->rows == 768 || weight->rows == 2048);
    case IF_UNQUANTIZED_STACK:
        return !entry->group && weight->shape.rank == 3 && stack_form(weight);
    default: return false;
    }
}

/* The first module of a set whose members are not all in one format. */
static const char *find_unlike(Condition condition, const Output *output) {
    static const char latent[] = "q_a_proj q_b_proj kv_a_proj_with_mqa kv_b_proj";
    MAP(const Entry *) firsts = NULL;
    FOR_EACH (const Entry, entry, output->entries) {
        const char *leaf = leaf_of(entry->source->module), *set = is_matrix(entry) ? leaf : NULL;
        char *layer = condition == IF_SHARED_EXPERTS_DIFFER && entry->source->shape.rank >= 2
                          ? moe_layer_of(output->model, entry->source)
                          : NULL;
        if (condition == IF_SHARED_EXPERTS_DIFFER)
            set = layer;
        if (condition == IF_LATENT_ATTENTION_DIFFERS && !has_word(latent, leaf))
            set = NULL;
        const Entry *first = set ? map_get(firsts, set) : entry;
        if (!first)
            map_put(firsts, set, first = entry);
        release(layer);
        /* There only a layer that is left out matters, and not one in another format. */
        if (condition == IF_LATENT_ATTENTION_DIFFERS ? !first->group != !entry->group
                                                     : first->group != entry->group)
            return first->group ? entry->name : first->name;
    }
    return NULL;
}

static const char *find_unusual_file(const Files *files) {
    FOR_EACH (const Shard, shard, files->shards) {
        if (!starts_with(usual_name(shard->name), "model") && !shard->is_unlisted)
            return shard->name;
    }
    return NULL;
}

static const char *test(Condition condition, Bits engine, const Output *output,
                        const FormatGroup *group) {
    const Model *model = output->model;
    const Family *family = &model->family;
    if (condition <= IF_LAST_TRAIT)
        return truth(has_trait(family, (Trait)condition));
    switch (condition) {
    case IF_EXPERTS: return truth(group->has_experts);
    case IF_WEIGHT_ONLY: return truth(!group->quantizes_activations);
    case IF_MIXED_FORMATS: return truth(arrlenu(output->groups) > 1);
    case IF_SOME_NVFP4: return truth(find_group(output, "nvfp4"));
    case IF_BF16: return truth(model->dtype == dtype_of(MXCVT_BF16));
    case IF_KV_CACHE: return truth(output->cache);
    case IF_ASKED_FOR_ACTIVATIONS: return truth(asks_for_activations(output->activations));
    case IF_UNWANTED_SPLIT:
        return truth(output->stacks && !(family->split_experts & engine) && !guesses_stacks(model));
    case IF_UNWANTED_HEAD:
        return truth(has_family(model) && !(family->quantized_head & engine) &&
                     test(IF_HEAD, engine, output, group));
    case IF_UNQUANTIZED_CHUNKS: return find_matrix(output, family->chunked_by_head, NULL);
    case IF_LAYERS_DIFFER:
    case IF_LATENT_ATTENTION_DIFFERS:
    case IF_SHARED_EXPERTS_DIFFER: return find_unlike(condition, output);
    case IF_NO_KERNEL: return without_kernel(engine, output, group);
    case IF_FEWER_PARALLEL_SIZES: return parallel_sizes(engine, output);
    case IF_UNUSUAL_FILE_NAME: return output->entries ? find_unusual_file(output->source) : NULL;
    default: break;
    }
    FOR_EACH (const Entry, entry, output->entries) {
        if (shows(condition, model, entry, entry->group == group))
            return entry->name;
    }
    return NULL;
}

const char *limit_holds(const Limit *limit, Bits engine, const Output *output,
                        const FormatGroup *group) {
    if (!(limit->engines & engine) ||
        (limit->formats && !has_text(limit->formats, group->scheme->format)) ||
        (limit->quantized && !find_matrix(output, limit->quantized, group)) ||
        (limit->unquantized && !find_matrix(output, limit->unquantized, NULL)) ||
        (limit->mixed && !is_mixed(output, limit->mixed, group)))
        return NULL;
    const char *which = "";
    for (Condition each = 0; which && (limit->conditions | limit->exceptions) >> each; each++) {
        if (limit->conditions >> each & 1)
            which = test(each, engine, output, group);
        if (limit->exceptions >> each & 1 && test(each, engine, output, group))
            which = NULL;
    }
    return which;
}
