/* The sets of weights that can be raised to 8 bits, and the scheme in which engines load each. */
#include "passes.h"

#include <stdlib.h>

#include "fused_sets.h"
#include "support/message.h"

/* The ways to have 8 bits, with the better first. The second has the engine quantize activations,
 * which costs some quality, but is the only way for some shapes and for experts. */
static Choices eight_bit_choices(const Plan *plan) {
    const Layout *layout = plan->output.layout;
    const Activations mode = plan->output.activations;
    Choices choices = NULL;
    for (size_t i = 0; i < COUNT_OF(layout->eight_bit_formats) && !choices; i++) {
        const Scheme *scheme = find_scheme(layout->schemes(), layout->eight_bit_formats[i]);
        if (!scheme || (scheme->needs_activations && mode == ACTIVATIONS_NONE) ||
            (scheme->needs_input_scale && mode == ACTIVATIONS_AUTO && !has_maxima(plan)))
            continue;
        append(&choices, new_choice(plan->options, scheme));
        if (layout->splits_stacks && mode == ACTIVATIONS_AUTO && !scheme->needs_activations) {
            Scheme *dynamic = COPY_OF(scheme);
            dynamic->needs_activations = true;
            append(&choices, new_choice(plan->options, dynamic));
        }
    }
    return choices;
}

/* Only what --format rounds. Codes that are kept would gain nothing. */
static bool may_be_raised(Steps set) {
    FOR_EACH (const Step, step, set) {
        if (step->reason || step->choice->glob || !is_packed(step->choice->scheme) || moves(step) ||
            step->keeps_values)
            return false;
    }
    return true;
}

static bool suits(const Plan *plan, Steps set, const Scheme *scheme) {
    /* Experts must not bring quantized activations on other weights of their format. */
    const bool brings_activations = has_dynamic_activations(&plan->rules, scheme, true) &&
                                    !has_dynamic_activations(&plan->rules, scheme, false);
    FOR_EACH (const Step, step, set) {
        if ((brings_activations && expert_number(step->entry.source->module)) ||
            !could_take(plan, step, scheme))
            return false;
    }
    return true;
}

/* Those that would load the output if this set alone were in the scheme. */
static Bits engines_with(Plan *plan, Steps set, const Scheme *scheme) {
    const Scheme **before = NULL;
    FOR_EACH (Step, step, set) {
        append(&before, step->entry.out.scheme);
        step->entry.out.scheme = scheme;
    }
    update_output(plan);
    const Bits engines = loading_engines(&plan->rules);
    FOR_EACH (Step, step, set)
        step->entry.out.scheme = before[step_index];
    arrfree(before);
    return engines;
}

/* The sets that are alike but for their blocks. Engines are asked about one of them. */
typedef struct Kind {
    const Choice *choice; /* or NULL */
    Bits engines;         /* that go on loading the model */
} Kind;

static int count_engines(Bits engines) { return __builtin_popcountll(engines); }

static const Kind *try_kind(Plan *plan, Steps set, Choices choices, Bits engines) {
    Kind *best = NEW(Kind, .choice = NULL);
    FOR_EACH (const Choice, choice, choices) {
        if ((best->choice && best->engines == engines) || !suits(plan, set, choice->scheme))
            continue;
        const Bits kept = engines & engines_with(plan, set, choice->scheme);
        if (!best->choice || count_engines(kept) > count_engines(best->engines))
            *best = (Kind){choice, kept};
    }
    return best;
}

static char *kind_name(Steps set) {
    const Weight *first = set[0]->entry.source;
    return text("%s %zu %zu %zu", leaf_of(first->module), first->rows, first->cols, arrlenu(set));
}

Candidates find_candidates(Plan *plan) {
    const Bits engines = loading_engines(&plan->rules);
    Choices choices = eight_bit_choices(plan);
    Sets sets = NULL;
    LIST(const Kind) kinds = NULL; /* one for each of those sets */
    MAP(const Kind *) known = NULL;
    Bits most = 0;
    FOR_EACH (Step *, set,
              sets_with_one_format(plan->steps, plan->output.model, plan->output.layout->fuses)) {
        if (!may_be_raised(set))
            continue;
        char *name = kind_name(set);
        const Kind *kind = map_get(known, name);
        if (!kind) {
            kind = try_kind(plan, set, choices, engines);
            map_put(known, name, kind);
        }
        release(name);
        most = count_engines(kind->engines) > count_engines(most) ? kind->engines : most;
        append(&sets, set);
        append(&kinds, kind);
    }
    update_output(plan);

    Candidates candidates = NULL;
    const Step *held_back = NULL;
    FOR_EACH (Step *, set, sets) {
        const Kind *kind = kinds[set_index];
        const char *number = first_number(set[0]->entry.source->module);
        if (kind->choice && kind->engines == most && (most || !engines) &&
            suits(plan, set, kind->choice->scheme))
            append(&candidates, NEW(Candidate, set, kind->choice,
                                    .block = number ? strtoul(number, NULL, 10) : 0));
        else if (!held_back)
            held_back = set[0];
    }
    if (held_back)
        note("%zu of %zu groups of weights stay in %s, such as %s, since engines would not load "
             "them in 8 bits with this layout and these activations",
             arrlenu(sets) - arrlenu(candidates), arrlenu(sets), held_back->choice->scheme->format,
             held_back->entry.name);
    return candidates;
}
