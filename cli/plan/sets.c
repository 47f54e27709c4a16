#include "sets.h"

#include "models/kin.h"
#include "models/names.h"

static const char fused[] = "fused with a weight that is skipped";

typedef struct Sorting {
    const Model *model;
    Json *kin;
} Sorting;

/* A new string that only the members of a matrix's set have, or NULL. */
typedef char *SetName(const Sorting *sorting, const Step *step, const char *module);

typedef struct SetMember {
    char *set;
    Step *step;
} SetMember;

static bool is_matrix(const Step *step) {
    const Weight *weight = step->entry.source;
    return weight->shape.rank == 2 ? ends_with(weight->name, ".weight")
                                   : stack_form(weight) != NULL;
}

static void for_each_set(const List *steps, const Model *model, SetName *set_name,
                         void (*visit)(const List *set)) {
    const Sorting sorting = {model, new_object()};
    List members = {0}, modules = {0};
    FOR_EACH (const Step, step, *steps) {
        append(&modules, is_matrix(step) ? module_of(step->entry.name) : NULL);
        if (modules.items[step_index])
            put(sorting.kin, leaf_of(modules.items[step_index]), NULL);
    }
    find_kin(&model->family, sorting.kin);
    FOR_EACH (Step, step, *steps) {
        char *set =
            modules.items[step_index] ? set_name(&sorting, step, modules.items[step_index]) : NULL;
        if (set)
            append(&members, NEW(SetMember, set, step));
    }
    sort_by_name(&members);
    for (size_t first = 0, end = 0; first < members.count; first = end) {
        char *name = text("%s", ((SetMember *)members.items[first])->set);
        List set = {0};
        for (SetMember *member;
             end < members.count && equal((member = members.items[end])->set, name); end++) {
            append(&set, member->step);
            release(member->set);
        }
        visit(&set);
        release(set.items);
        release(name);
    }
    release_list(&members);
    release_list(&modules);
    release_json(sorting.kin);
}

static char *joined_set(const Sorting *sorting, const Step *step, const char *module) {
    (void)step;
    const char *leaf = leaf_of(module);
    return text("%.*s%s", (int)(leaf - module), module, kin_name(sorting->kin, leaf));
}

static char *whole_set(const Sorting *sorting, const Step *step, const char *module) {
    const char *number = expert_number(module);
    if (number)
        return start_of(module, (size_t)(number - module) - 1);
    return step->entry.source->shape.rank == 2 ? joined_set(sorting, step, module)
                                               : experts_module(step->entry.source);
}

/* ---- Fates ---- */

static void spread_reason(const List *set) {
    bool any_reason = false, any_spared = false;
    FOR_EACH (const Step, step, *set) {
        any_reason |= step->reason != NULL;
        any_spared |= step->is_spared;
    }
    FOR_EACH (Step, step, *set) {
        step->is_spared = any_spared;
        if (any_reason && !step->reason)
            step->reason = fused;
    }
}

void spread_reasons(const List *steps, const Model *model) {
    for_each_set(steps, model, whole_set, spread_reason);
}

bool is_reason_of_set(const char *reason) { return reason == fused; }

static void widen_if(bool unlike, const List *set) {
    for (size_t i = 0; unlike && i < set->count; i++)
        ((Step *)set->items[i])->entry.out.scheme = NULL;
}

static void widen_unlike_scales(const List *set) {
    const Step *first = set->items[0];
    bool unlike = false;
    FOR_EACH (const Step, step, *set)
        unlike |= step->entry.source->encoded->whole.tensor_scale !=
                  first->entry.source->encoded->whole.tensor_scale;
    widen_if(unlike && first->is_spared, set);
}

static void widen_unlike_schemes(const List *set) {
    const Step *first = set->items[0];
    bool unlike = false;
    FOR_EACH (const Step, step, *set)
        unlike |= step->entry.out.scheme != first->entry.out.scheme;
    widen_if(unlike, set);
}

void widen_unlike_sets(const List *steps, const Model *model) {
    bool keeps_any = false;
    FOR_EACH (const Step, step, *steps)
        keeps_any |= step->is_spared && step->entry.out.scheme;
    if (keeps_any) {
        for_each_set(steps, model, joined_set, widen_unlike_scales);
        for_each_set(steps, model, whole_set, widen_unlike_schemes);
    }
}

/* ---- Scales ---- */

/* An engine gives a joined matrix one scale, without rescaling the parts. Sharing costs almost
 * nothing, so all share that might be joined: what reads inputs of one width in one part of a
 * block, such as its attention, but for the projection of that part's output. */
static char *sharing_set(const Sorting *sorting, const Step *step, const char *module) {
    const char *number = last_number(module), *leaf = leaf_of(module);
    if (step->reason || has_word(sorting->model->family.outputs, leaf))
        return NULL;
    if (!number)
        return joined_set(sorting, step, module);
    const char *part = strchr(number, '.') + 1, *end = part == leaf ? part : strchr(part, '.');
    return text("%.*s %zu", (int)(end - module), module, step->entry.source->cols);
}

static void link_ring(const List *set) {
    FOR_EACH (Step, step, *set)
        step->next_fused = set->items[(step_index + 1) % set->count];
}

void share_scales(const List *steps, const Model *model) {
    for_each_set(steps, model, sharing_set, link_ring);
}
