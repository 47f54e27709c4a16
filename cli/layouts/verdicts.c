#include "verdicts.h"

#include "engines.h"
#include "models/names.h"
#include "serving.h"

/* What a scheme's entries include. */
typedef struct Group {
    const Scheme *scheme;
    bool is_dynamic, has_experts, has_head;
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

static const char *obstacle(Engines engine, const Output *output, const Group *group, bool mixed) {
    const Family *family = &output->model->family;
    const char *lack = output->layout->obstacle(engine, family, group->scheme, false);
    if (lack)
        return lack;
    if (output->stacks.count > 0 && !(family->splits & engine))
        return "it needs this model's experts stacked, and leaves these unloaded";
    if (group->has_experts && output->layout->obstacle(engine, family, group->scheme, true))
        return output->layout->obstacle(engine, family, group->scheme, true);
    if (group->has_head && output->model->is_known && !(family->heads & engine))
        return "it builds this model's head wide";
    if (group->has_head && engine == SGLANG && has_format(group->scheme, "fp8_block"))
        return "it has no fp8_block head";
    if (engine == TRANSFORMERS && group->cut)
        return text("it cuts up %s, and its scales with it", group->cut);
    if (engine == TRANSFORMERS && mixed && (group->has_experts || family->traits & DECODE_FIRST))
        return "it would decode this model's several formats as one";
    return engine == TRANSFORMERS ? conversion_obstacle(output, group->scheme) : NULL;
}

static void judge(Loader *loader, Engines engine, const Output *output, const Group *group,
                  bool mixed) {
    const Scheme *scheme = group->scheme;
    const bool is_mx = scheme_format(scheme).scale == MXCVT_E8M0;
    if (!group->is_dynamic && needs_activations(engine, scheme, group->has_experts)) {
        loader->needs_activations = true;
        loader->obstacle = text("it has no %s%s without dynamic activations", scheme->format,
                                group->has_experts ? " experts" : "");
    } else if (!loader->obstacle) {
        loader->obstacle = obstacle(engine, output, group, mixed);
    }
    if (engine == VLLM && is_mx && !group->is_dynamic && !has_format(scheme, "mxfp6"))
        loader->remark = "it may round activations to this format too, at a cost in quality";
    if (engine != TRANSFORMERS && group->guessed)
        loader->remark = text("unless it builds %s wide, which is not known", group->guessed);
    if (engine == TRANSFORMERS && is_mx)
        loader->after = ", dtype=\"bfloat16\")";
    if (!output->model->is_known)
        loader->remark = "if it has this model, whose family is not known";
}

List engines_loaders(const Output *output) {
    const List schemes = schemes_used(output);
    List groups = {0}, loaders = {0};
    FOR_EACH (const Scheme, scheme, schemes)
        append(&groups, survey(output, scheme));
    for (Engines engine = VLLM; engine <= TRANSFORMERS; engine *= 2) {
        if (output->model->is_known && !(output->model->family.engines & engine))
            continue;
        Loader *loader = engine_loader(engine);
        FOR_EACH (const Group, group, groups)
            judge(loader, engine, output, group, groups.count > 1);
        append(&loaders, loader);
    }
    return loaders;
}

void obstruct(const List *loaders, Engines engine, const char *obstacle) {
    FOR_EACH (Loader, loader, *loaders) {
        if (!loader->obstacle && equal(loader->name, engine_loader(engine)->name))
            loader->obstacle = obstacle;
    }
}
