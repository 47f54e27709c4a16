#include "select.h"

#include <ctype.h>
#include <fnmatch.h>

#include "models/experts.h"
#include "support/message.h"

static const char embedding[] = "an embedding", head[] = "an output head",
                  tower[] = "a vision or audio tower";

/* What is skipped by default: where `text` occurs in "^." + the module's name in lower case + "$".
 * --include can overrule one for an engine only if the module is sure to be a Linear. */
static const struct NameRule {
    const char *text, *reason;
    bool linear;
} name_rules[] = {
    {".embed_out$", head, true},
    {"embed", embedding, false},
    {"_emb$", embedding, false},
    {".emb$", embedding, false},
    {".wte$", embedding, false},
    {".wpe$", embedding, false},
    {".shared$", embedding, false},
    {".relative_attention_bias$", embedding, false},
    {".lm_head", head, true},
    {".score$", head, true},
    {".classifier", head, true},
    {"^.output$", head, true},
    {"^.head$", head, true},
    {"^.proj_out$", head, true},
    {".predictions.decoder$", head, true},
    {".vocab_projector$", head, true},
    {"^.output_projection$", head, true},
    {"norm$", "a norm", false},
    {"bias$", "a bias", false},
    {".a_log$", "a decay rate", false},
    {".gate$", "a router", false},
    {".gate.wg$", "a router", false},
    {".router", "a router", false},
    {".shared_expert_gate$", "a router", true},
    {".vision", tower, true},
    {".visual.", tower, true},
    {".audio", tower, true},
    {".multi_modal_projector.", tower, true},
    {".mm_projector", tower, true},
};

/* Engines join these siblings into one matrix, which has one format and one tensor-level scale. */
static const char *const fused_sets[][3] = {
    {"q_proj", "k_proj", "v_proj"},     {"gate_proj", "up_proj"},   {"w1", "w3"},
    {"q_a_proj", "kv_a_proj_with_mqa"}, {"wq_a", "wkv_a_with_mqa"}, {"in_proj_qkv", "in_proj_z"},
    {"in_proj_b", "in_proj_a"},
};

static bool glob_matches(const char *glob, const char *name) {
    char *module = without_suffix(name, ".weight");
    const bool matches = fnmatch(glob, name, 0) == 0 || fnmatch(glob, module, 0) == 0;
    release(module);
    return matches;
}

static bool any_glob_matches(const List *globs, const char *name) {
    FOR_EACH (const char, glob, *globs) {
        if (glob_matches(glob, name))
            return true;
    }
    return false;
}

static const struct NameRule *find_name_rule(const char *name) {
    char *module = without_suffix(name, ".weight"), *marked = text("^.%s$", module);
    for (char *c = marked; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    const struct NameRule *rule = NULL;
    for (size_t i = 0; !rule && i < COUNT_OF(name_rules); i++)
        rule = strstr(marked, name_rules[i].text) ? &name_rules[i] : NULL;
    release(module);
    release(marked);
    return rule;
}

static const char *user_reason(const Options *options, const char *name, const char *other_name) {
    if (any_glob_matches(&options->skip, name) ||
        (other_name && any_glob_matches(&options->skip, other_name)))
        return "--skip";
    const bool wanted = any_glob_matches(&options->only, name) ||
                        (other_name && any_glob_matches(&options->only, other_name));
    return options->only.count > 0 && !wanted ? "not in --only" : NULL;
}

static const char *shape_reason(const Scheme *scheme, const Weight *weight, bool included) {
    const mxcvt_format format = scheme_format(scheme);
    const size_t rank = weight->shape.rank;
    const bool own = scheme->layout == LAYOUT_MXCVT;
    if (!is_wide(weight->dtype->type))
        return "not f32, f16 or bf16";
    if (rank < 2 || (rank > 2 && !(own && (included || strstr(weight->name, "experts")))))
        return "not a matrix";
    if (weight->rows * weight->cols == 0)
        return "empty";
    if (!own && !ends_with(weight->name, ".weight"))
        return "not a Linear's weight";
    if (format.block_rows == 1 && format.block_cols == MXCVT_WHOLE_AXIS)
        return weight->cols > MAX_PIECE ? "rows of over 2^20 elements" : NULL;
    if (scheme->layout == LAYOUT_COMPRESSED_TENSORS && format.block_rows == 1 &&
        weight->cols % format.block_cols != 0)
        return "the block size does not divide its rows";
    return NULL;
}

/* NULL if it is to be quantized. `stack_name` is that of the stack it was cut from, or NULL. */
static const char *find_reason(const Plan *plan, const Weight *weight, const char *stack_name) {
    const bool included = any_glob_matches(&plan->options->include, weight->name);
    const char *reason = shape_reason(plan->scheme, weight, included);
    if (!reason)
        reason = user_reason(plan->options, weight->name, stack_name);
    const struct NameRule *rule = reason ? NULL : find_name_rule(weight->name);
    if (!rule)
        return reason;
    const bool tied =
        rule->reason == head && is_boolean(model_setting(plan->input, "tie_word_embeddings"), true);
    if (included && (plan->scheme->layout != LAYOUT_COMPRESSED_TENSORS || (rule->linear && !tied)))
        return NULL;
    return tied ? "a tied output head" : rule->reason;
}

Step *add_step(Plan *plan, const Weight *weight, const char *reason) {
    Step *step = NEW(Step, .name = weight->name, .source = weight, .reason = reason);

    step->next_fused = step;
    append(&plan->steps, step);
    return step;
}

/* A module's stacks are split all or none, since a loader takes one form or the other. They lie
 * together in the sorted list. Returns how many there are. */
static size_t select_experts(Plan *plan, void *const *weights, size_t most) {
    const char *module = experts_module(weights[0]), *reason = NULL;
    const Weight *unknown = NULL;
    List parts = {0};
    size_t count = 0;
    for (; count < most && equal(experts_module(weights[count]), module); count++) {
        const Weight *stack = weights[count];
        const size_t first = parts.count;
        if (!split_stack(plan->input, stack, &parts)) {
            unknown = stack;
            reason = reason ? reason : user_reason(plan->options, stack->name, module);
        }
        for (size_t i = first; !reason && stack->shape.rank == 3 && i < parts.count; i++)
            reason = find_reason(plan, parts.items[i], stack->name);
    }
    if (any_glob_matches(&plan->options->skip, module))
        reason = "--skip";
    if (unknown && !reason)
        fail("%s: %s: cannot tell how a %s model arranges experts of shape %s; use --layout mxcvt, "
             "or --skip '*experts*'",
             plan->input->path, unknown->name,
             model_type(plan->input) ? model_type(plan->input) : "nameless",
             shape_text(&unknown->shape));

    for (size_t i = 0; reason && i < count; i++)
        add_step(plan, weights[i], reason);
    for (size_t i = 0; !reason && i < parts.count; i++) {
        const Weight *part = parts.items[i];
        add_step(plan, part, part->shape.rank == 2 ? NULL : "not a matrix");
    }
    return count;
}

static void fuse(const Plan *plan, const char *parent, const char *const set[3]) {
    Step *members[3];
    bool skipped = false;
    size_t count = 0;
    for (size_t i = 0; i < 3 && set[i]; i++) {
        char *name = text("%s.weight", set[i]);
        Step *member = find_named(&plan->steps, parent, name);
        release(name);
        if (member)
            members[count++] = member;
        skipped |= member && member->reason;
    }
    for (size_t i = 0; i < count; i++) {
        if (!skipped)
            members[i]->next_fused = members[(i + 1) % count];
        else if (!members[i]->reason)
            members[i]->reason = "fused with a weight that is skipped";
    }
}

static void fuse_siblings(Plan *plan) {
    FOR_EACH (const Step, step, plan->steps) {
        if (step->reason || step->next_fused != step)
            continue;
        char *parent = without_suffix(step->name, ".weight"), *dot = strrchr(parent, '.');
        char *last = dot ? dot + 1 : parent;
        for (size_t i = 0; i < 3 * COUNT_OF(fused_sets); i++) {
            if (equal(last, fused_sets[i / 3][i % 3])) {
                *last = '\0';
                fuse(plan, parent, fused_sets[i / 3]);
            }
        }
        release(parent);
    }
}

static void note_idle_globs(const Plan *plan, const List *weights, const char *flag,
                            const List *globs) {
    FOR_EACH (const char, glob, *globs) {
        bool used = false;
        for (size_t i = 0; !used && i < plan->steps.count + weights->count; i++) {
            const Weight *weight = i < weights->count
                                       ? weights->items[i]
                                       : ((Step *)plan->steps.items[i - weights->count])->source;
            used = glob_matches(glob, weight->name) || equal(glob, experts_module(weight));
        }
        if (!used)
            note("%s '%s' matches no tensor; a glob must match a whole name, as '*.mlp.*' does",
                 flag, glob);
    }
}

void select_weights(Plan *plan, const List *weights) {
    const bool for_engines = plan->scheme->layout == LAYOUT_COMPRESSED_TENSORS;
    for (size_t i = 0; i < weights->count;) {
        const Weight *weight = weights->items[i];
        if (for_engines && experts_module(weight)) {
            i += select_experts(plan, weights->items + i, weights->count - i);
        } else {
            add_step(plan, weight, find_reason(plan, weight, NULL));
            i++;
        }
    }
    sort_by_name(&plan->steps);
    if (for_engines)
        fuse_siblings(plan);
    note_idle_globs(plan, weights, "--skip", &plan->options->skip);
    note_idle_globs(plan, weights, "--only", &plan->options->only);
    note_idle_globs(plan, weights, "--include", &plan->options->include);
}
