#include "globs.h"

#include "models/names.h"
#include "sets.h"
#include "support/message.h"

static bool names_weight(const char *glob, const Weight *weight) {
    char *names[] = {text("%s", weight->name), module_of(weight->name), experts_module(weight)};
    bool matches = false;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        matches = matches || (names[i] && matches_glob(names[i], glob));
        release(names[i]);
    }
    return matches || (weight->view == SLICE && names_weight(glob, weight->base));
}

bool glob_matches(const char *glob, const Step *step) {
    FOR_EACH (const Weight, part, step->entry.source->parts) {
        if (names_weight(glob, part))
            return true;
    }
    return names_weight(glob, step->entry.source) ||
           (step->stack && names_weight(glob, step->stack->weight));
}

bool any_glob_matches(const List *globs, const Step *step) {
    FOR_EACH (const char, glob, *globs) {
        if (glob_matches(glob, step))
            return true;
    }
    return false;
}

/* ---- Surprises ---- */

static void note_idle(const char *flag, const char *glob) {
    note("%s '%s' matches no tensor; a glob must match a whole name, as '*.mlp.*' does", flag,
         glob);
}

static void note_idle_globs(const List *steps, const char *flag, const List *globs) {
    FOR_EACH (const char, glob, *globs) {
        bool used = false;
        for (size_t i = 0; !used && i < steps->count; i++)
            used = glob_matches(glob, steps->items[i]);
        if (!used)
            note_idle(flag, glob);
    }
}

typedef struct Cases {
    size_t count;
    const Step *first;
} Cases;

static void count_if(bool holds, Cases *cases, const Step *step) {
    if (holds && cases->count++ == 0)
        cases->first = step;
}

static void note_setting(const List *steps, const Setting *setting) {
    Cases named = {0}, served = {0}, wide = {0}, drawn = {0};
    FOR_EACH (const Step, step, *steps) {
        const bool matches = glob_matches(setting->glob, step);
        const bool is_chosen = step->choice && step->choice->glob == setting->glob;
        count_if(matches, &named, step);
        count_if(matches && !step->reason, &served, step);
        count_if(matches && step->reason && step->entry.source->shape.rank >= 2, &wide, step);
        count_if(!matches && is_chosen && !step->reason, &drawn, step);
    }
    if (named.count == 0)
        note_idle("--set", setting->glob);
    if (served.count == 0 && wide.first)
        note("--set '%s' names only weights that are not quantized, such as %s: %s; see --include",
             setting->glob, wide.first->entry.name, wide.first->reason);
    if (drawn.first)
        note("engines fuse what --set '%s' names with others, so the whole set is %s: %zu more, "
             "such as %s",
             setting->glob, setting->format, drawn.count, drawn.first->entry.name);
}

void note_surprises(const List *steps, const Options *options) {
    note_idle_globs(steps, "--skip", &options->skip);
    note_idle_globs(steps, "--only", &options->only);
    note_idle_globs(steps, "--include", &options->include);
    FOR_EACH (const Setting, setting, options->settings)
        note_setting(steps, setting);

    Cases joined = {0}, decoded = {0}, overruled = {0};
    FOR_EACH (const Step, step, *steps) {
        const Weight *weight = step->entry.source;
        count_if(step->is_spared && is_reason_of_set(step->reason), &joined, step);
        count_if(step->obstacle, &decoded, step);
        count_if(step->reason && !step->is_spared && weight->shape.rank >= 2 &&
                     any_glob_matches(&options->include, step),
                 &overruled, step);
    }
    if (joined.first)
        note("engines fuse a skipped weight with others, so the whole set is skipped: %zu more, "
             "such as %s",
             joined.count, joined.first->entry.name);
    if (decoded.first)
        note("warning: this layout cannot keep %zu of the skipped weights as they are, so those "
             "are decoded, such as %s: %s",
             decoded.count, decoded.first->entry.name, decoded.first->obstacle);
    if (overruled.first)
        note("%zu of the weights that --include names must stay wide, such as %s: %s",
             overruled.count, overruled.first->entry.name, overruled.first->reason);
}
