/* The refusals and the warnings that need a finished plan. */
#include "summary.h"

#include "passes.h"
#include "support/message.h"

/* A user who asked for FP4 must not get a model of nearly its old size because a name is new. */
static void check_unknown_model(const Plan *plan) {
    double all = 0, left = 0, unknown = 0, largest = 0;
    const Step *example = NULL;
    FOR_EACH (const Step, step, plan->steps) {
        const double size = (double)shape_elements(&step->entry.source->shape);
        const Reason reason = step->is_spared ? NO_REASON : step->reason;
        const bool is_unknown = reason == UNKNOWN_EXPERTS || reason == UNKNOWN_MODULE ||
                                reason == NOT_A_LINEAR || reason == OUTSIDE_BLOCKS;
        all += size;
        left += reason ? size : 0;
        unknown += is_unknown ? size : 0;
        if (is_unknown && size > largest)
            largest = size, example = step;
    }
    /* A small model may be mostly embeddings, which no family would change. */
    if (!example || left <= all / 2 || unknown < all / 10)
        return;
    const char *type = plan->input->model.type;
    fail("%s: the model type %s is not known, so %.0f%% of it would stay unquantized (%s: %s); %s "
         "describe it with --models FILE, or name such weights with --include or --skip",
         plan->input->files.path, type ? type : "(none)", 100 * left / all, example->entry.name,
         reason_text(example->reason),
         plan->suggestions ? text("its tensors match --family %s; use one of those,",
                                  as_alternatives(plan->suggestions))
                           : "no known family has such tensors, so");
}

static void check_verdicts(const Plan *plan) {
    /* Those that may load a model without a family have no verdict. */
    bool any_loads = arrlenu(plan->verdicts) < (size_t)__builtin_popcountll(plan->rules.engines),
         is_asked_for = false;
    Texts reasons = NULL, limits = NULL;
    FOR_EACH (const Verdict, verdict, plan->verdicts) {
        const Limit *limit = verdict->limit;
        any_loads |= !limit || limit->inherited;
        if (!limit)
            continue;
        is_asked_for |= limit->needs_activations && plan->options->activations == ACTIVATIONS_NONE;
        if (limit->needs_activations)
            note("warning: %s will not load this: %s", verdict->engine->name, verdict->reason);
        append(&reasons, text("%s: %s", verdict->engine->name, verdict->reason));
        add_once(&limits, compact_json(new_string(limit->name)));
    }
    if (limits && !any_loads && !is_asked_for && !plan->reference)
        fail("%s: no engine would load it (%s); %schoose another --format, or --layout mxcvt. If a "
             "newer engine no longer has that limit, set %s to null under \"limits\" in --models "
             "FILE",
             plan->input->files.path, join_texts(reasons, "; "),
             plan->options->fp8_cache ? "leave out --kv-cache, or " : "", as_alternatives(limits));
}

/* What moving codes does not keep, because the layout has no place for it or the user asks so. */
static void note_losses(const Plan *plan) {
    bool inverts = false, moves_any = false;
    Set carried = NULL;
    FOR_EACH (const Step, step, plan->steps) {
        const Encoded *was = step->entry.source->encoded;
        if (was->data->claimed && !was->scheme)
            add_key(&carried, was->data->name);
        if (was->input_scale &&
            (step->entry.input_scale != 0 || (step->like && step->like->input_scale)))
            add_key(&carried, was->input_scale->name);
        moves_any |= moves(step);
        inverts |= moves(step) && was->scheme && was->tensor_scale &&
                   was->scheme->divisor != step->entry.out.scheme->divisor;
    }
    if (inverts)
        note("one layout stores the tensor scale and the other its reciprocal, so that scale may "
             "differ in its last bit");
    FOR_EACH (const Stored, tensor, plan->input->extras) {
        const bool is_replaced =
            plan->options->fp8_cache && find_cache_scale(plan->input, tensor->name);
        if (moves_any && !is_replaced && strstr(tensor->name, "scale") &&
            is_wide(tensor->dtype->type) && !in_set(carried, tensor->name)) {
            note("warning: some scales of activations or of the KV cache are not carried over, "
                 "such as %s",
                 tensor->name);
            break;
        }
    }
}

static void note_undecoded(const Plan *plan) {
    FOR_EACH (const Step, step, plan->steps) {
        const Dtype *dtype = step->entry.source->dtype;
        if (dtype->block && !step->dtype) {
            note("tensors in llama.cpp's other types are copied, such as %s in %s",
                 step->entry.name, dtype->name);
            break;
        }
    }
}

/* They get Q8_0 without being asked for, so they do not show that --format had an effect. */
static bool has_only_gguf_embeddings(const Plan *plan) {
    FOR_EACH (const Step, step, plan->steps) {
        if (!step->reason && !(step->choice && step->choice->is_for_embeddings))
            return false;
    }
    return plan->output.layout->is_gguf && plan->options->command == QUANTIZE &&
           !plan->options->only;
}

void review_plan(const Plan *plan, const Summary *summary) {
    if (plan->options->command == DEQUANTIZE) {
        note_undecoded(plan);
        return;
    }
    const Layout *layout = plan->output.layout;
    const Tally *most = summary->skipped ? summary->skipped[0] : NULL;
    if (is_for_unknown_model(plan) && !plan->reference)
        check_unknown_model(plan);
    if (most && (!summary->converted || has_only_gguf_embeddings(plan)))
        fail("%s: nothing to quantize (%s: %s); see --dry-run%s", plan->input->files.path,
             most->largest->entry.name, most->fate,
             layout->is_gguf ? " and --include" : ", --include and --layout mxcvt");
    if (most && percent_of(summary, &summary->wide) > 50 && plan->options->command == QUANTIZE)
        note("warning: most of the model, %.0f%%, stays unquantized; the main reason: %s",
             percent_of(summary, &summary->wide), most->fate);
    if (layout->declare && !plan->reference && !plan->input->model.has_blocks)
        note("warning: the model has no repeated blocks, so every matrix is treated as a Linear's "
             "weight");
    if (plan->output.stacks && layout->splits_stacks && !plan->reference &&
        guesses_stacks(plan->output.model))
        note("warning: each stack of experts is assumed to have all its gate rows before its up "
             "rows");
    note_losses(plan);
    check_verdicts(plan);
}
