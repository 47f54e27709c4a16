#include "fused_sets.h"

#include <limits.h>
#include <math.h>

#include "models/fused.h"
#include "weights/codes.h"

typedef struct Sorting {
    const Model *model;
    FusedGroups fused;
} Sorting;

/* A new string that only the members of a matrix's set have, or NULL. */
typedef char *SetName(const Sorting *sorting, const Step *step, const char *module);

static bool is_matrix(const Step *step) {
    const Weight *weight = step->entry.source;
    return weight->shape.rank == 2 ? ends_with(weight->name, ".weight")
                                   : stack_form(weight) != NULL;
}

static Sets find_sets(Steps steps, const Model *model, SetName *set_name) {
    Set leaves = NULL;
    FOR_EACH (const Step, step, steps) {
        if (is_matrix(step))
            add_key(&leaves, leaf_of(step->entry.source->module));
    }
    const Sorting sorting = {model, find_fused(&model->family, leaves)};
    MAP(Steps) sets = NULL;
    FOR_EACH (Step, step, steps) {
        char *name = is_matrix(step) ? set_name(&sorting, step, step->entry.source->module) : NULL;
        if (!name)
            continue;
        Steps set = map_get(sets, name);
        append(&set, step);
        map_put(sets, name, set);
        release(name);
    }
    Sets found = NULL;
    FOR_EACH_KEY (set, sets)
        append(&found, set->value);
    shfree(sets);
    return found;
}

static void for_each_set(Steps steps, const Model *model, SetName *set_name,
                         void (*visit)(Steps set)) {
    Sets sets = find_sets(steps, model, set_name);
    FOR_EACH (Step *, set, sets) {
        visit(set);
        arrfree(set);
    }
    arrfree(sets);
}

static char *joined_set(const Sorting *sorting, const Step *step, const char *module) {
    (void)step;
    const char *leaf = leaf_of(module);
    return text("%.*s%s", (int)(leaf - module), module, group_name(sorting->fused, leaf));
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
    const bool stands_apart = step->is_spared ? is_quantized(step->entry.source) || !step->choice
                                              : step->reason != NO_REASON;
    char *layer = shared_expert_part(module) && !stands_apart
                      ? moe_layer_of(sorting->model, step->entry.source)
                      : NULL;
    return layer ? layer : whole_set(sorting, step, module);
}

static char *layer_of_experts(const Sorting *sorting, const Step *step, const char *module) {
    return expert_number(module) ? whole_set(sorting, step, module) : text("%s", step->entry.name);
}

Sets sets_with_one_format(Steps steps, const Model *model, bool fuses) {
    Sets sets = find_sets(steps, model, fuses ? set_with_shared : layer_of_experts);
    FOR_EACH (Step, step, steps) {
        if (!is_matrix(step) && step->entry.out.scheme) {
            append(&sets, NULL);
            append(&arrlast(sets), step);
        }
    }
    return sets;
}

/* ---- Fates ---- */

static void spread_choice(Steps set) {
    const Choice *highest = NULL;
    FOR_EACH (const Step, step, set) {
        if (!highest || (step->choice && step->choice->rank > highest->rank))
            highest = step->choice;
    }
    FOR_EACH (Step, step, set)
        step->choice = highest;
}

void spread_choices(Steps steps, const Model *model) {
    for_each_set(steps, model, set_with_shared, spread_choice);
}

static void spread_reason(Steps set) {
    bool any_reason = false, any_spared = false, has_routed = false;
    FOR_EACH (const Step, step, set)
        has_routed |= !shared_expert_part(step->entry.name) && !step->reason;
    FOR_EACH (Step, step, set) {
        step->follows_experts &= has_routed;
        if (step->follows_experts)
            step->reason = NO_REASON, step->is_spared = false;
        any_reason |= step->reason != NO_REASON;
        any_spared |= step->is_spared;
    }
    FOR_EACH (Step, step, set) {
        step->is_spared = any_spared;
        if (any_reason && !step->reason)
            step->reason = FUSED_WITH_SKIPPED;
    }
}

void spread_reasons(Steps steps, const Model *model) {
    for_each_set(steps, model, set_with_shared, spread_reason);
    for_each_set(steps, model, whole_set, spread_reason);
}

static void give_up_codes(Steps set, Reason obstacle) {
    FOR_EACH (Step, step, set) {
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

static void settle_scales(Steps set) {
    const Step *first = set[0];
    bool unlike = false;
    FOR_EACH (const Step, step, set) {
        if (step->entry.out.scheme && has_lone_scale(step->entry.out.scheme))
            unlike |= moves(step) != moves(first) ||
                      (moves(step) && tensor_scale_of(step) != tensor_scale_of(first));
    }
    if (unlike)
        give_up_codes(set, FUSED_WITH_OTHER_SCALE);
}

static void settle_schemes(Steps set) {
    const Step *first = set[0];
    bool unlike = false;
    FOR_EACH (const Step, step, set)
        unlike |= !same_format(step->entry.out.scheme, first->entry.out.scheme);
    if (unlike)
        give_up_codes(set, FUSED_WITH_OTHER_FORMAT);
}

/* Marlin reads a subnormal block scale as zero, and nvfp4 without a tensor scale has many. Once it
 * has one, that can take a power of two from them. */
static void shift_set(Steps set) {
    Shifts common = {0, INT_MAX};
    FOR_EACH (const Step, step, set) {
        if (!moves(step) || !step->entry.out.scheme->tensor_scale ||
            tensor_scale_at(step->entry.source, 0, false) != 1)
            return;
        const Shifts own =
            normalizing_shifts(as_stored_in(step->entry.out.scheme, step->entry.source));
        common = (Shifts){MAX(common.least, own.least), MIN(common.most, own.most)};
    }
    if (common.least > common.most)
        give_up_codes(set, SCALES_PAST_MARLIN);
    FOR_EACH (Step, step, set)
        step->method.tensor_scale = moves(step) && common.least > 0 ? ldexpf(1, -common.least) : 0;
}

static void settle_unlike_sets(Steps steps, const Model *model) {
    bool moves_any = false;
    FOR_EACH (const Step, step, steps)
        moves_any |= moves(step);
    if (moves_any) {
        for_each_set(steps, model, joined_set, settle_scales);
        for_each_set(steps, model, joined_set, shift_set);
        for_each_set(steps, model, whole_set, settle_schemes);
    }
}

/* ---- Scales ---- */

/* An engine gives a joined matrix one scale, without rescaling the parts. Sharing costs almost
 * nothing, so all share that might be joined: what reads inputs of one width in one part of a
 * block, such as its attention, but for the projection of that part's output. */
static char *sharing_set(const Sorting *sorting, const Step *step, const char *module) {
    const char *number = last_number(module), *leaf = leaf_of(module);
    if (step->method.action != ENCODE || has_text(sorting->model->family.output_projections, leaf))
        return NULL;
    if (!number)
        return joined_set(sorting, step, module);
    const char *part = strchr(number, '.') + 1, *end = part == leaf ? part : strchr(part, '.');
    return text("%.*s %zu %s", (int)(end - module), module,
                as_stored_in(step->entry.out.scheme, step->entry.source)->cols,
                step->entry.out.scheme->format);
}

static void link_ring(Steps set) {
    FOR_EACH (Step, step, set)
        step->next_fused = set[(step_index + 1) % arrlenu(set)];
}

void settle_sets(Steps steps, const Model *model) {
    settle_unlike_sets(steps, model);
    for_each_set(steps, model, sharing_set, link_ring);
}

static char *activations_set(const Sorting *sorting, const Step *step, const char *module) {
    const char *number = expert_number(module);
    return number ? text("%.*s %d", (int)(number - module), module,
                         has_text(sorting->model->family.down_projections, leaf_of(module)))
                  : joined_set(sorting, step, module);
}

static void spread_input_amax(Steps set) {
    float amax = 0;
    FOR_EACH (const Step, step, set)
        amax = MAX(amax, step->input_amax);
    FOR_EACH (Step, step, set)
        step->input_amax = amax;
}

void share_input_maxima(Steps steps, const Model *model) {
    for_each_set(steps, model, activations_set, spread_input_amax);
}

static void spread_kept_scale(Steps set) {
    float widest = 0; /* under which the largest activations fit */
    FOR_EACH (const Step, step, set) {
        const float kept = step->kept_scale;
        if (kept > 0 && (widest == 0 || (kept > widest) != step->entry.out.scheme->divisor))
            widest = kept;
    }
    FOR_EACH (Step, step, set)
        step->kept_scale =
            step->kept_scale > 0 || !step->entry.out.scheme ? step->kept_scale : widest;
}

void share_kept_scales(Steps steps, const Model *model) {
    for_each_set(steps, model, activations_set, spread_kept_scale);
}
