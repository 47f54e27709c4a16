#include "verdicts.h"

#include "engines.h"
#include "kernels.h"
#include "models/names.h"
#include "serving.h"

/* What a scheme's entries include. */
typedef struct Group {
    const Scheme *scheme;
    bool is_dynamic, has_experts, has_linears, has_head;
    const char *cut, *guessed; /* a module that --include took against the table */
} Group;

static Group *survey(const Output *output, const Scheme *scheme) {
    const Model *model = output->model;
    Group *group = NEW(Group, scheme, .is_dynamic = quantizes_activations(output, scheme));
    FOR_EACH (const Entry, entry, output->entries) {
        if (entry->out.scheme != scheme)
            continue;
        char *module = module_of(entry->name);
        group->has_experts |= expert_number(module) != NULL;
        group->has_linears |= expert_number(module) == NULL;
        if (is_language_head(module))
            group->has_head = true;
        else if (has_fragment(model->family.cut, module))
            group->cut = entry->name;
        else if (default_reason(model, module))
            group->guessed = entry->name;
        release(module);
    }
    return group;
}

/* ---- Obstacles ---- */

/* The first counts, but users must hear of one that gives no error. */
static void meet(Obstacle *known, Obstacle found) {
    if (found.reason && (!known->reason || (found.is_silent && !known->is_silent)))
        *known = found;
}

/* Whether the output has a matrix with one of these fragments in the scheme, which may be NULL. */
static bool has_module(const Output *output, const char *fragments, const Scheme *scheme) {
    bool found = false;
    for (size_t i = 0; !found && i < output->entries.count; i++) {
        const Entry *entry = output->entries.items[i];
        char *module = module_of(entry->name);
        found = entry->out.scheme == scheme && entry->source->shape.rank == 2 &&
                has_fragment(fragments, module);
        release(module);
    }
    return found;
}

static bool layers_differ(const Output *output, const Scheme *scheme) {
    Json *has_scheme = new_object(); /* by leaf, for the first module that has it */
    bool differ = false;
    FOR_EACH (const Entry, entry, output->entries) {
        char *module = module_of(entry->name);
        const char *leaf = leaf_of(module);
        if (entry->source->shape.rank == 2 && !has_key(has_scheme, leaf))
            put(has_scheme, leaf, new_boolean(entry->out.scheme == scheme));
        differ |= entry->source->shape.rank == 2 &&
                  !is_boolean(value_at(has_scheme, leaf), entry->out.scheme == scheme);
        release(module);
    }
    release_json(has_scheme);
    return differ;
}

static bool holds(const Fault *fault, const Output *output, const Group *group, bool mixed) {
    return (!fault->layouts || has_word(fault->layouts, output->layout->name)) &&
           (!fault->formats || has_word(fault->formats, group->scheme->format)) &&
           (!fault->if_weight_only || !group->is_dynamic) && (!fault->if_mixed || mixed) &&
           (!fault->if_layers_differ || layers_differ(output, group->scheme)) &&
           (!fault->quantized || has_module(output, fault->quantized, group->scheme)) &&
           (!fault->unquantized || has_module(output, fault->unquantized, NULL));
}

static const char *conversion_obstacle(const Output *output, const Scheme *scheme) {
    const Family *family = &output->model->family;
    const bool joins_experts = output->model->is_known && !(family->traits & EXPERTS_AS_LINEARS);
    const char *why = NULL;
    for (size_t i = 0; !why && i < output->entries.count; i++) {
        const Entry *entry = output->entries.items[i];
        char *module = module_of(entry->name);
        const bool is_wide_expert =
            !entry->out.scheme && entry->source->shape.rank == 2 && expert_number(module);
        if (has_fragment(family->divided, module))
            why = text("it divides %s while loading, which fails in most formats", entry->name);
        else if (is_packed(scheme) &&
                 (has_fragment(family->converted, module) || (joins_experts && is_wide_expert)))
            why = text("it cannot convert the wide %s in a model that has FP4", entry->name);
        release(module);
    }
    return why;
}

static Obstacle transformers_obstacle(const Output *output, const Group *group, bool mixed) {
    if (group->cut)
        return misloads("it cuts up a weight that --include names, and its scales with it");
    if (mixed && (group->has_experts || output->model->family.traits & DECODE_FIRST))
        return misloads("it would decode this model's several formats as one");
    return stops(conversion_obstacle(output, group->scheme));
}

static Obstacle obstacle(Engines engine, const Output *output, const Group *group, bool mixed) {
    const Model *model = output->model;
    const Family *family = &model->family;
    Obstacle found = output->layout->obstacle(engine, family, group->scheme, false);
    if (found.reason)
        return found;
    if (output->stacks.count > 0 && !(family->splits & engine))
        found = misloads("it needs this model's experts stacked, and leaves these unloaded");
    if (group->has_experts)
        meet(&found, output->layout->obstacle(engine, family, group->scheme, true));
    if (group->has_head && model->is_known && !(family->heads & engine))
        meet(&found, misloads("it builds this model's head wide"));
    if (group->has_head && engine == SGLANG &&
        (has_format(group->scheme, "fp8_block") || is_packed(group->scheme)))
        meet(&found, stops(text("it has no %s head", group->scheme->format)));
    FOR_EACH (const Fault, fault, model->faults) {
        if (fault->engine == engine && holds(fault, output, group, mixed))
            meet(&found, (Obstacle){fault->reason, fault->is_silent, fault->is_inherited});
    }
    if (engine == TRANSFORMERS)
        meet(&found, transformers_obstacle(output, group, mixed));
    return found;
}

/* ---- Commands ---- */

/* Whether some layer's shared experts are not in the format of its routed ones, as in many
 * published checkpoints. */
static bool parts_shared_experts(const Output *output) {
    Json *formats = new_object(); /* of the first expert in each layer */
    bool parts = false;
    FOR_EACH (const Entry, entry, output->entries) {
        char *module = module_of(entry->name);
        char *layer = entry->source->shape.rank >= 2
                          ? moe_layer_of(output->model, entry->source, module)
                          : NULL;
        const char *format = entry->out.scheme ? entry->out.scheme->format : "";
        if (layer && !has_key(formats, layer))
            put(formats, layer, new_string(format));
        parts |= layer && !equal(string_at(formats, layer), format);
        release(layer);
        release(module);
    }
    release_json(formats);
    return parts;
}

/* It would round the activations of MX formats, whatever the config says. */
static void keep_weight_only_in_vllm(Loader *loader, const Group *group) {
    const bool is_mxfp4 = has_format(group->scheme, "mxfp4");
    if (group->is_dynamic || !(is_mxfp4 || has_format(group->scheme, "mxfp8")))
        return;
    if (group->has_linears)
        add_once(&loader->flags, "--quantization-config.linear.activation null");
    if (group->has_experts)
        add_once(&loader->remarks,
                 "on Blackwell it rounds the experts' activations too, at a cost in quality");
}

static void judge(Loader *loader, Engines engine, const Output *output, const Group *group,
                  bool mixed) {
    const Scheme *scheme = group->scheme;
    if (!group->is_dynamic && needs_activations(engine, scheme, group->has_experts)) {
        loader->needs_activations = true;
        loader->obstacle = stops(text("it has no %s%s without dynamic activations", scheme->format,
                                      group->has_experts ? " experts" : ""));
    } else if (!loader->needs_activations) {
        meet(&loader->obstacle, obstacle(engine, output, group, mixed));
    }
    if (scheme_format(scheme).scale == MXCVT_E8M0)
        ask_for_bf16(loader, output->model);
    if (engine == VLLM)
        keep_weight_only_in_vllm(loader, group);
    if (engine != TRANSFORMERS && group->guessed && output->model->is_known)
        append(&loader->remarks,
               text("unless it builds %s wide, which is not known", group->guessed));
}

static void judge_gpu_engine(Loader *loader, Engines engine, const Output *output) {
    const Family *family = &output->model->family;
    meet(&loader->obstacle, stops(kernel_obstacle(engine, output)));
    const char *sizes = engine == SGLANG && has_module(output, family->chunked, NULL)
                            ? "--tensor-parallel-size must be the config's num_key_value_heads"
                            : tensor_parallel_remark(engine, output);
    if (sizes)
        append(&loader->remarks, sizes);
    if (engine == SGLANG && family->traits & FUSES_SHARED_EXPERTS && parts_shared_experts(output))
        append(&loader->flags, "--disable-shared-experts-fusion");
}

List engines_loaders(const Output *output) {
    const List schemes = schemes_used(output);
    List groups = {0}, loaders = {0};
    FOR_EACH (const Scheme, scheme, schemes)
        append(&groups, survey(output, scheme));
    for (Engines engine = VLLM; engine <= TRANSFORMERS; engine *= 2) {
        if (!(engines_of(output->model) & engine))
            continue;
        Loader *loader = engine_loader(engine);
        if (!output->model->is_known)
            append(&loader->remarks, "if it has this model, whose family is not known");
        FOR_EACH (const Group, group, groups)
            judge(loader, engine, output, group, groups.count > 1);
        if (engine != TRANSFORMERS)
            judge_gpu_engine(loader, engine, output);
        append(&loaders, loader);
    }
    return loaders;
}

Loader *find_loader(const List *loaders, Engines engine) {
    FOR_EACH (Loader, loader, *loaders) {
        if (equal(loader->name, engine_loader(engine)->name))
            return loader;
    }
    return NULL;
}

void obstruct(const List *loaders, Engines engine, Obstacle obstacle) {
    Loader *loader = find_loader(loaders, engine);
    if (loader && !loader->needs_activations)
        meet(&loader->obstacle, obstacle);
}
