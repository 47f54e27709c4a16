#include "report.h"

#include "plan/summary.h"
#include "support/message.h"

void list_steps(const Plan *plan) {
    say("%-12s %9s  %s", "fate", "size", "tensor");
    FOR_EACH (const Step, step, plan->output.entries) {
        const Encoded *out = &step->entry.out;
        const char *fate = step->method.action == ENCODE   ? out->scheme->format
                           : step->method.action == DECODE ? mxcvt_type_name(out->data->dtype->type)
                           : step->method.action == MOVE   ? "repacked"
                                                           : "copied";
        const char *reason = plan->options->command == REPACK ? NULL : step->reason;
        say("%-12s %9s  %s %s%s%s", fate, in_bytes((double)encoded_size(out)).text,
            step->entry.name, shape_text(&step->entry.source->shape), reason ? ": " : "",
            reason ? reason : "");
    }
}

/* ---- The selection ---- */

/* What moving codes does not keep, because the layout has no place for it or the user asks so. */
static void note_losses(const Plan *plan) {
    bool inverts = false, moves_any = false;
    Json *carried = new_object();
    FOR_EACH (const Step, step, plan->output.entries) {
        const Encoded *was = step->entry.source->encoded;
        if (was->data->claimed && !was->scheme)
            put(carried, was->data->name, NULL);
        if (was->input_scale &&
            (step->entry.input_scale != 0 || (step->like && step->like->input_scale)))
            put(carried, was->input_scale->name, NULL);
        moves_any |= moves(step);
        inverts |= moves(step) && was->scheme && was->tensor_scale &&
                   was->scheme->divisor != step->entry.out.scheme->divisor;
    }
    if (inverts)
        note("one layout stores the tensor scale and the other its reciprocal, so that scale may "
             "differ in its last bit");
    FOR_EACH (const Stored, tensor, plan->input->extras) {
        if (moves_any && strstr(tensor->name, "scale") && is_wide(tensor->dtype->type) &&
            !has_key(carried, tensor->name)) {
            note("warning: some scales of activations or of the KV cache are not carried over, "
                 "such as %s",
                 tensor->name);
            break;
        }
    }
}

static void describe_decoding(const Plan *plan) {
    FOR_EACH (const Step, step, plan->output.entries) {
        const Dtype *dtype = step->entry.source->dtype;
        if (dtype->block) {
            note("tensors in llama.cpp's other types are copied, such as %s in %s",
                 step->entry.name, dtype->name);
            break;
        }
    }
}

void describe_selection(const Plan *plan) {
    if (plan->options->command == DEQUANTIZE) {
        describe_decoding(plan);
        return;
    }
    const Layout *layout = plan->output.layout;
    const Summary summary = summarize(plan);
    const Tally *most = summary.skipped.count ? summary.skipped.items[0] : NULL;
    if (most && summary.converted.count == 0)
        fail("%s: nothing to quantize (%s: %s); see --dry-run%s", plan->input->files.path,
             most->largest->entry.name, most->fate,
             layout->is_gguf ? " and --include" : ", --include and --layout mxcvt");

    FOR_EACH (const Tally, tally, summary.converted)
        say("%s, in the %s layout: %zu of %zu tensors, %.1f%% of the parameters", tally->fate,
            layout->name, tally->tensors, summary.all.tensors, percent_of(&summary, tally));
    FOR_EACH (const Tally, tally, summary.skipped)
        say("  skipped %zu (%.1f%%): %s, such as %s", tally->tensors, percent_of(&summary, tally),
            tally->fate, tally->largest->entry.name);
    if (most && percent_of(&summary, &summary.wide) > 50 && plan->options->command == QUANTIZE)
        note("warning: most of the model, %.0f%%, stays unquantized; the main reason: %s",
             percent_of(&summary, &summary.wide), most->fate);
    if (layout->declare && !plan->reference && !plan->input->model.has_blocks)
        note("warning: the model has no repeated blocks, so each matrix is taken for a Linear's");
    note_losses(plan);
}

/* ---- Loaders ---- */

void check_loaders(const Plan *plan) {
    bool any_loads = false, is_asked_for = false;
    List obstacles = {0};
    FOR_EACH (const Loader, loader, plan->loaders) {
        const char *reason = loader->obstacle.reason;
        any_loads |= !reason || loader->obstacle.is_inherited;
        is_asked_for |= loader->needs_activations && plan->options->activations == ACTIVATIONS_NONE;
        if (loader->needs_activations)
            note("warning: %s will not load this: %s", loader->name, reason);
        if (reason)
            append(&obstacles, text("%s: %s", loader->name, reason));
    }
    if (plan->loaders.count > 0 && !any_loads && !is_asked_for && !plan->reference)
        fail("%s: no engine would load it (%s); choose another --format, or --layout mxcvt",
             plan->input->files.path, join_texts(&obstacles, "; "));
}

static const char *as_operand(const char *path) {
    return for_a_shell(*path == '-' ? join_path(".", path) : path);
}

static void describe_command(const Loader *loader, const char *path) {
    say("loads in %s: %s%s%s%s%s%s%s", loader->name, loader->before,
        loader->is_python ? compact_json(new_string(path)) : as_operand(path), loader->after,
        loader->flags.count ? " " : "", join_texts(&loader->flags, " "),
        loader->remarks.count ? "  # " : "", join_texts(&loader->remarks, "; "));
}

void describe_loaders(const Plan *plan) {
    const char *path = plan->options->paths[1];
    if (plan->reference)
        say("loads wherever %s does", plan->reference->files.path);
    if (plan->to_folder && plan->output.layout->is_one_file)
        path = join_path(path, ((const OutputShard *)plan->shards.items[0])->shard.name);
    FOR_EACH (const Loader, loader, plan->loaders) {
        if (!loader->obstacle.reason)
            describe_command(loader, path);
    }
    FOR_EACH (const Loader, loader, plan->loaders) {
        if (loader->obstacle.reason)
            say("not in %s: %s%s", loader->name, loader->obstacle.reason,
                loader->obstacle.is_silent ? " (warning: it may give wrong results with no error)"
                                           : "");
    }
}
