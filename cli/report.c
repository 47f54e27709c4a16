#include "report.h"

#include "support/message.h"

static size_t elements(const Step *step) { return shape_elements(&step->entry.source->shape); }

void list_steps(const Plan *plan) {
    say("%-12s %9s  %s", "fate", "size", "tensor");
    FOR_EACH (const Step, step, plan->output.entries) {
        const Encoded *out = &step->entry.out;
        const char *fate = step->method.action == ENCODE   ? out->scheme->format
                           : step->method.action == DECODE ? mxcvt_type_name(out->data->dtype->type)
                                                           : "copied";
        say("%-12s %9s  %s %s%s%s", fate, in_bytes((double)encoded_size(out)).text,
            step->entry.name, shape_text(&step->entry.source->shape), step->reason ? ": " : "",
            step->reason ? step->reason : "");
    }
}

/* ---- The selection ---- */

/* The steps that share a reason, or that are quantized. */
typedef struct Tally {
    const char *reason;
    const Step *largest;
    size_t tensors;
    double elements;
} Tally;

static int by_elements(const void *a, const void *b) {
    const Tally *x = *(void *const *)a, *y = *(void *const *)b;
    return x->elements != y->elements ? (x->elements < y->elements ? 1 : -1)
                                      : strcmp(x->reason, y->reason);
}

static void count(Tally *tally, const Step *step) {
    tally->tensors++;
    tally->elements += (double)elements(step);
    if (!tally->largest || elements(step) > elements(tally->largest))
        tally->largest = step;
}

static Tally *tally_for(List *tallies, const char *reason) {
    FOR_EACH (Tally, tally, *tallies) {
        if (equal(tally->reason, reason))
            return tally;
    }
    append(tallies, NEW(Tally, .reason = reason));
    return tallies->items[tallies->count - 1];
}

void describe_selection(const Plan *plan) {
    const Target *target = plan->target;
    Tally all = {0}, encoded = {0}, wide = {0};
    List skipped = {0};
    FOR_EACH (const Step, step, plan->output.entries) {
        const char *reason =
            step->method.action == REPACK ? "kept quantized as it is" : step->reason;
        count(&all, step);
        count(reason ? tally_for(&skipped, reason) : &encoded, step);
        if (!step->entry.out.scheme)
            count(&wide, step);
    }
    sort(&skipped, by_elements);
    const Tally *most = skipped.count ? skipped.items[0] : NULL;
    if (most && encoded.tensors == 0)
        fail("%s: nothing to quantize (%s: %s); see --dry-run, --include and --layout mxcvt",
             plan->input->files.path, most->largest->entry.name, most->reason);

    const double percent = 100 / all.elements;
    say("%s with the %s rule, in the %s layout: %zu of %zu tensors, %.1f%% of the parameters",
        target->scheme->format, scale_rule_name(target->scale_rule), target->layout->name,
        encoded.tensors, all.tensors, encoded.elements * percent);
    FOR_EACH (const Tally, tally, skipped)
        say("  skipped %zu (%.1f%%): %s, such as %s", tally->tensors, tally->elements * percent,
            tally->reason, tally->largest->entry.name);
    if (most && 2 * wide.elements > all.elements)
        note("warning: most of the model, %.0f%%, stays unquantized; the main reason: %s",
             wide.elements * percent, most->reason);
    if (target->layout->declare && !plan->input->model.has_blocks)
        note("warning: the model has no repeated blocks, so each matrix is taken for a Linear's");
}

/* ---- Loaders ---- */

void check_loaders(const Plan *plan, const List *loaders) {
    bool any_loads = false, is_asked_for = false;
    List obstacles = {0};
    FOR_EACH (const Loader, loader, *loaders) {
        any_loads |= !loader->obstacle;
        is_asked_for |= loader->needs_activations && plan->options->activations == ACTIVATIONS_NONE;
        if (loader->needs_activations)
            note("warning: %s will not load this: %s", loader->name, loader->obstacle);
        if (loader->obstacle)
            append(&obstacles, text("%s: %s", loader->name, loader->obstacle));
    }
    if (!any_loads && !is_asked_for)
        fail("%s: no engine would load it (%s); choose another --format, or --layout mxcvt",
             plan->input->files.path, join_texts(&obstacles, "; "));
}

static const char *for_a_shell(const char *path) {
    const char *plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,/";
    if (*path == '-')
        path = text("./%s", path);
    if (!path[strspn(path, plain)])
        return path;
    const List pieces = split_text(path, "'");
    return text("'%s'", join_texts(&pieces, "'\\''"));
}

void describe_loaders(const Plan *plan, const List *loaders) {
    const char *path = plan->options->paths[1];
    if (plan->to_folder && plan->target && plan->target->layout->is_one_file)
        path = join_path(path, ((const OutputShard *)plan->shards.items[0])->shard.name);
    FOR_EACH (const Loader, loader, *loaders) {
        if (!loader->obstacle)
            say("loads in %s: %s%s%s%s", loader->name, loader->before,
                loader->is_python ? compact_json(new_string(path)) : for_a_shell(path),
                loader->after, loader->remark ? text("  # %s", loader->remark) : "");
    }
    FOR_EACH (const Loader, loader, *loaders) {
        if (loader->obstacle)
            say("not in %s: %s", loader->name, loader->obstacle);
    }
}
