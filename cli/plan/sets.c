#include "sets.h"

#include <limits.h>
#include <math.h>

#include "models/kin.h"
#include "models/names.h"
#include "weights/codes.h"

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

/* Shared experts that an engine needs wide do not hold the routed ones back: its command then says
 * not to fuse them. Nor do those that are quantized already, and keep their codes. */
static char *set_with_shared(const Sorting *sorting, const Step *step, const char *module) {
    const bool stands_apart =
        step->is_spared ? is_quantized(step->entry.source) || !step->choice : step->reason != NULL;
    char *layer = shared_expert_part(module) && !stands_apart
                      ? moe_layer_of(sorting->model, step->entry.source, module)
                      : NULL;
    return layer ? layer : whole_set(sorting, step, module);
}

/* ---- Fates ---- */

static void spread_choice(const List *set) {
    const Choice *highest = NULL;
    FOR_EACH (const Step, step, *set) {
        if (!highest || (step->choice && step->choice->rank > highest->rank))
            highest = step->choice;
    }
    FOR_EACH (Step, step, *set)
        step->choice = highest;
}

void spread_choices(const List *steps, const Model *model) {
    for_each_set(steps, model, set_with_shared, spread_choice);
}

static void spread_reason(const List *set) {
    bool any_reason = false, any_spared = false, has_routed = false;
    FOR_EACH (const Step, step, *set)
        has_routed |= !shared_expert_part(step->entry.name) && !step->reason;
    FOR_EACH (Step, step, *set) {
        step->follows_experts &= has_routed;
        if (step->follows_experts)
            step->reason = NULL, step->is_spared = false;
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
    for_each_set(steps, model, set_with_shared, spread_reason);
    for_each_set(steps, model, whole_set, spread_reason);
}

bool is_reason_of_set(const char *reason) { return reason == fused; }

static void give_up_codes(const List *set, const char *obstacle) {
    FOR_EACH (Step, step, *set) {
        if (moves(step) && step->is_spared) {
            step->entry.out.scheme = NULL;
            step->obstacle = obstacle;
        } else if (moves(step)) {
            step->method.action = ENCODE;
        }
    }
}

static float tensor_scale_of(const Step *step) {
    const Scheme *scheme = step->entry.out.scheme;
    return scheme->tensor_scale ? tensor_scale_at(step->entry.source, 0, scheme->divisor) : 1;
}

static void settle_scales(const List *set) {
    const Step *first = set->items[0];
    bool unlike = false;
    FOR_EACH (const Step, step, *set) {
        if (step->entry.out.scheme && has_lone_scale(step->entry.out.scheme))
            unlike |= moves(step) != moves(first) ||
                      (moves(step) && tensor_scale_of(step) != tensor_scale_of(first));
    }
    if (unlike)
        give_up_codes(set, "engines fuse it with a weight that has another tensor scale");
}

static void settle_schemes(const List *set) {
    const Step *first = set->items[0];
    bool unlike = false;
    FOR_EACH (const Step, step, *set)
        unlike |= step->entry.out.scheme != first->entry.out.scheme;
    if (unlike)
        give_up_codes(set, "engines fuse it with a weight that is not in its format");
}

static bool needs_shifting(const Step *step) {
    return moves(step) && step->entry.out.scheme->tensor_scale &&
           tensor_scale_at(step->entry.source, 0, false) == 1;
}

static void shift_set(const List *set) {
    Shifts common = {0, INT_MAX};
    FOR_EACH (const Step, step, *set) {
        if (!needs_shifting(step))
            return;
        const Shifts own = normalizing_shifts(step->entry.source);
        common = (Shifts){MAX(common.least, own.least), MIN(common.most, own.most)};
    }
    if (common.least > common.most) {
        give_up_codes(set, "its block scales span more than the Marlin kernel reads");
        return;
    }
    FOR_EACH (Step, step, *set)
        step->method.tensor_scale = common.least > 0 ? ldexpf(1, -common.least) : 0;
}

/* Marlin reads a subnormal block scale as zero, and nvfp4 without a tensor scale has many. Once it
 * has one, that can take a power of two from them. */
static void shift_subnormal_scales(const List *steps, const Model *model) {
    bool needs_any = false;
    FOR_EACH (const Step, step, *steps)
        needs_any = needs_any || needs_shifting(step);
    if (needs_any)
        for_each_set(steps, model, joined_set, shift_set);
}

void settle_unlike_sets(const List *steps, const Model *model) {
    bool moves_any = false;
    FOR_EACH (const Step, step, *steps)
        moves_any |= moves(step);
    if (moves_any) {
        for_each_set(steps, model, joined_set, settle_scales);
        shift_subnormal_scales(steps, model);
        for_each_set(steps, model, whole_set, settle_schemes);
    }
}

/* ---- Scales ---- */

/* An engine gives a joined matrix one scale, without rescaling the parts. Sharing costs almost
 * nothing, so all share that might be joined: what reads inputs of one width in one part of a
 * block, such as its attention, but for the projection of that part's output. */
static char *sharing_set(const Sorting *sorting, const Step *step, const char *module) {
    const char *number = last_number(module), *leaf = leaf_of(module);
    if (step->method.action != ENCODE || has_word(sorting->model->family.outputs, leaf))
        return NULL;
    if (!number)
        return joined_set(sorting, step, module);
    const char *part = strchr(number, '.') + 1, *end = part == leaf ? part : strchr(part, '.');
    return text("%.*s %zu %s", (int)(end - module), module, step->entry.source->cols,
                step->entry.out.scheme->format);
}

static void link_ring(const List *set) {
    FOR_EACH (Step, step, *set)
        step->next_fused = set->items[(step_index + 1) % set->count];
}

void share_scales(const List *steps, const Model *model) {
    for_each_set(steps, model, sharing_set, link_ring);
}

static char *activations_set(const Sorting *sorting, const Step *step, const char *module) {
    const char *number = expert_number(module);
    return number ? text("%.*s %d", (int)(number - module), module,
                         has_word(down_projections, leaf_of(module)))
                  : joined_set(sorting, step, module);
}

static void spread_input_amax(const List *set) {
    float amax = 0;
    FOR_EACH (const Step, step, *set)
        amax = MAX(amax, step->input_amax);
    FOR_EACH (Step, step, *set)
        step->input_amax = amax;
}

void share_input_maxima(const List *steps, const Model *model) {
    for_each_set(steps, model, activations_set, spread_input_amax);
}

static void spread_kept_scale(const List *set) {
    float widest = 0; /* under which the largest activations fit */
    FOR_EACH (const Step, step, *set) {
        const float kept = step->kept_scale;
        if (kept > 0 && (widest == 0 || (kept > widest) != step->entry.out.scheme->divisor))
            widest = kept;
    }
    FOR_EACH (Step, step, *set)
        step->kept_scale =
            step->kept_scale > 0 || !step->entry.out.scheme ? step->kept_scale : widest;
}

void share_kept_scales(const List *steps, const Model *model) {
    for_each_set(steps, model, activations_set, spread_kept_scale);
}
