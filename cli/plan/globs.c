#include "globs.h"

#include "support/message.h"

static bool names_weight(const char *glob, const Weight *weight) {
    return matches_glob(weight->name, glob) || matches_glob(weight->module, glob) ||
           (stack_form(weight) && matches_glob(experts_module(weight), glob)) ||
           (weight->view == SLICE && names_weight(glob, weight->base));
}

bool glob_matches(const char *glob, const Step *step) {
    FOR_EACH (const Weight, part, step->entry.source->parts) {
        if (names_weight(glob, part))
            return true;
    }
    return names_weight(glob, step->entry.source) ||
           (step->stack && names_weight(glob, step->stack->weight));
}

bool any_glob_matches(Texts globs, const Step *step) {
    FOR_EACH (const char, glob, globs) {
        if (glob_matches(glob, step))
            return true;
    }
    return false;
}

/* ---- Requests without effect ---- */

void check_extracted(Steps steps, Texts globs) {
    FOR_EACH (const char, glob, globs) {
        bool is_used = false;
        FOR_EACH (const Step, step, steps)
            is_used = is_used || glob_matches(glob, step);
        if (!is_used)
            fail("--extract '%s' matches no tensor; mxcvt dequantize --dry-run lists them", glob);
    }
}

static bool is_matrix_or_stack(const Step *step) { return step->entry.source->shape.rank >= 2; }

/* One of the weights that it names must be quantized. */
static void check_served(Steps steps, const char *flag, const char *glob, const Model *model) {
    const Step *example = NULL;
    FOR_EACH (const Step, step, steps) {
        if (!glob_matches(glob, step))
            continue;
        if (step->entry.out.scheme)
            return;
        if (!example || is_matrix_or_stack(step) > is_matrix_or_stack(example))
            example = step;
    }
    if (example)
        fail("%s '%s' has no effect, since all that it names stays unquantized (%s: %s); %s", flag,
             glob, example->entry.name, reason_text(example->reason),
             example->needs_including ? "add --include with that glob" : "leave that out");
    if (model->ties_head && (matches_glob("lm_head", glob) || matches_glob("lm_head.weight", glob)))
        fail("%s '%s' has no effect: this model's head is tied to its embeddings, and has no "
             "weight of its own; leave that out",
             flag, glob);
    fail("%s '%s' matches no tensor; a glob must match a whole name, as '*.mlp.*' does, and "
         "--dry-run lists the names",
         flag, glob);
}

void check_requests(Steps steps, const Options *options, const Model *model) {
    FOR_EACH (const Setting, setting, options->settings) {
        if (setting->glob)
            check_served(steps, "--set", setting->glob, model);
    }
    FOR_EACH (const char, glob, options->only)
        check_served(steps, "--only", glob, model);
    FOR_EACH (const char, glob, options->include)
        check_served(steps, "--include", glob, model);
}

/* ---- Surprises ---- */

typedef struct Cases {
    size_t count;
    const Step *first;
} Cases;

static void count_if(bool holds, Cases *cases, const Step *step) {
    if (holds && cases->count++ == 0)
        cases->first = step;
}

static void note_setting(Steps steps, const Setting *setting) {
    Cases drawn = {0};
    FOR_EACH (const Step, step, steps) {
        const bool is_chosen = setting->glob && step->choice && step->choice->glob == setting->glob;
        count_if(is_chosen && !step->reason && !glob_matches(setting->glob, step), &drawn, step);
    }
    if (drawn.first)
        note("engines fuse the weights that --set '%s' names with others, so the whole set is %s: "
             "%zu more, "
             "such as %s",
             setting->glob, setting->format, drawn.count, drawn.first->entry.name);
}

/* What it asks for holds, so one list of skips can serve many models. */
static void note_idle_skip(Steps steps, const char *glob) {
    Cases named = {0};
    FOR_EACH (const Step, step, steps)
        count_if(named.count == 0 && glob_matches(glob, step), &named, step);
    if (named.count == 0)
        note("--skip '%s' matches no tensor; a glob must match a whole name, as '*.mlp.*' does",
             glob);
}

void note_surprises(Steps steps, const Options *options) {
    FOR_EACH (const char, glob, options->skip)
        note_idle_skip(steps, glob);
    FOR_EACH (const Setting, setting, options->settings)
        note_setting(steps, setting);

    Cases joined = {0}, following = {0}, decoded = {0}, overruled = {0};
    FOR_EACH (const Step, step, steps) {
        count_if(step->follows_experts && !step->reason, &following, step);
        count_if(step->is_spared && step->reason == FUSED_WITH_SKIPPED, &joined, step);
        count_if(step->obstacle, &decoded, step);
        count_if(step->reason && !step->is_spared && is_matrix_or_stack(step) &&
                     any_glob_matches(options->include, step),
                 &overruled, step);
    }
    if (joined.first)
        note("engines fuse a skipped weight with others, so the whole set is skipped: %zu more, "
             "such as %s",
             joined.count, joined.first->entry.name);
    if (following.first)
        note(
            "engines fuse shared experts with the routed ones, so --only takes them too: %zu more, "
            "such as %s",
            following.count, following.first->entry.name);
    if (decoded.first)
        note("warning: this layout cannot keep %zu of the skipped weights as they are, so those "
             "are decoded, such as %s: %s",
             decoded.count, decoded.first->entry.name, reason_text(decoded.first->obstacle));
    if (overruled.first)
        note("%zu of the weights that --include names must stay unquantized, such as %s: %s",
             overruled.count, overruled.first->entry.name, reason_text(overruled.first->reason));
}
