/* What a card tells its readers: how the model was made, and how to serve it. */
#include "parts.h"

#include "layouts/layouts.h"
#include "markdown.h"
#include "plan/summary.h"
#include "statistics/source.h"
#include "support/terminal.h"

#define CALIBRATION "- **Calibration:** "
#define ADD(paragraphs, ...) append(paragraphs, text(__VA_ARGS__))

static int largest_first(const void *a, const void *b) {
    const FormatGroup *x = a, *y = b;
    return (x->elements < y->elements) - (x->elements > y->elements);
}

static LIST(const FormatGroup) sorted_groups(const Plan *plan) {
    LIST(const FormatGroup) groups = NULL;
    FOR_EACH (const FormatGroup, group, plan->output.groups)
        append(&groups, group);
    sort(groups, largest_first);
    return groups;
}

static void add_introduction(Texts *paragraphs, const Plan *plan, const char *base_model) {
    const char *subject = base_model ? text("This is [%s](https://huggingface.co/%s),",
                                            as_markdown(base_model), base_model)
                                     : "This model was";
    if (plan->options->command == DEQUANTIZE) {
        ADD(paragraphs, "# A dequantized model");
        ADD(paragraphs, "%s dequantized with mxcvt %s. The weights keep their rounding errors.",
            subject, mxcvt_version());
        return;
    }
    Texts formats = NULL;
    FOR_EACH (const FormatGroup, group, sorted_groups(plan))
        add_once(&formats, group->scheme->format);
    ADD(paragraphs, "# %s in %s", base_model ? as_markdown(last_name_of(base_model)) : "A model",
        formats ? join_texts(formats, " and ") : "fp8");
    ADD(paragraphs, "%s %s with mxcvt %s, in the %s layout. Its weights take %s.", subject,
        plan->options->command == REPACK ? "repacked" : "quantized", mxcvt_version(),
        plan->output.layout->name, in_bytes((double)planned_size(plan)).text);
}

/* The words of a user's own limit may be private. */
static const char *reason_for(const Verdict *verdict) {
    return verdict->limit->is_users ? "" : text(": %s", as_markdown(verdict->reason));
}

static void add_warnings(Texts *paragraphs, const Plan *plan) {
    FOR_EACH (const Verdict, verdict, plan->verdicts) {
        if (misloads(verdict))
            ADD(paragraphs,
                "**Do not load this model in %s.** It may give wrong results with no error%s.",
                verdict->engine->name, reason_for(verdict));
    }
}

static const char *activations_of(const Plan *plan, const FormatGroup *group) {
    const Output *output = &plan->output;
    const Activations mode = output->activations;
    if (output->layout->lacks_activations)
        return "Not quantized";
    if (plan->reference)
        return "As in the checkpoint that `--like` named";
    if (output->layout == &gpt_oss_layout)
        return "Left to the engine";
    if (group->has_input_scales)
        return "Quantized, with scales that the checkpoint stores";
    const bool by_comfyui = output->layout == &comfyui_layout && mode != ACTIVATIONS_NONE &&
                            !group->scheme->assumes_input_scale;
    return group->quantizes_activations || by_comfyui ? "Quantized, with dynamic scales"
                                                      : "Not quantized";
}

static void add_formats(Texts *paragraphs, const Plan *plan, const Summary *summary) {
    Texts rows = NULL;
    ADD(&rows, "| Weights | Share of the parameters | Activations |\n| --- | --- | --- |");
    FOR_EACH (const FormatGroup, group, sorted_groups(plan))
        ADD(&rows, "| %s | %.1f%% | %s |", group->scheme->format,
            percent_of(summary, &(Tally){.elements = group->elements}),
            activations_of(plan, group));
    Tally bare = {0}, plain = {0};
    FOR_EACH (const Entry, entry, plan->output.entries) {
        if (!entry->group)
            (is_fp8(entry->out.data->dtype->type) ? &bare : &plain)->elements +=
                (double)shape_elements(&entry->source->shape);
    }
    if (bare.elements > 0)
        ADD(&rows, "| FP8 without scales | %.1f%% | Left to the engine |",
            percent_of(summary, &bare));
    if (plain.elements > 0)
        ADD(&rows, "| Not quantized | %.1f%% | Not quantized |", percent_of(summary, &plain));
    append(paragraphs, join_texts(rows, "\n"));
}

static const char *calibration_line(const Plan *plan, const InputCard *input) {
    if (plan->statistics)
        return text(CALIBRATION "%s.", plan->statistics->source
                                           ? as_markdown(describe_source(plan->statistics->source))
                                           : "statistics that do not name their data");
    bool keeps_codes = false;
    FOR_EACH (const Step, step, plan->steps)
        keeps_codes |= moves(step) || step->keeps_values;
    FOR_EACH (const char, line, keeps_codes ? input->own_lines : NULL) {
        if (starts_with(line, CALIBRATION))
            return line;
    }
    return keeps_codes ? CALIBRATION "not known, since the input was quantized already."
                       : CALIBRATION "none.";
}

static void add_method(Texts *paragraphs, const Plan *plan, const Summary *summary,
                       const InputCard *input) {
    Texts words = NULL, fates = NULL, lines = NULL;
    FOR_EACH (const char, word, plan->options->public_words)
        append(&words, for_posix_shell(word));
    ADD(paragraphs, "## How it was made");
    ADD(paragraphs, "```sh\nmxcvt %s\n```", as_code(join_texts(words, " ")));
    FOR_EACH (const Tally, tally, summary->converted)
        append(&fates, tally->fate);
    if (fates)
        ADD(&lines, "- **Conversion:** %s.", join_texts(fates, "; "));
    if (plan->options->command != DEQUANTIZE)
        append(&lines, calibration_line(plan, input));
    if (plan->output.cache)
        ADD(&lines, "- **KV cache:** quantized, with scales that the checkpoint stores.");
    append(paragraphs, join_texts(lines, "\n"));
}

static void add_serving(Texts *paragraphs, const Plan *plan) {
    const char *model =
        plan->output.layout->is_one_file ? text("MODEL/%s", plan->shards[0]->shard.name) : "MODEL";
    bool has_command = false;
    ADD(paragraphs, "## How to serve it");
    if (plan->reference)
        ADD(paragraphs, "It loads wherever the checkpoint that `--like` named does.");
    else if (is_for_unknown_model(plan))
        ADD(paragraphs, "No engine is known to have this type of model.");
    FOR_EACH (const Verdict, verdict, plan->verdicts) {
        if (verdict->limit)
            continue;
        if (!has_command)
            ADD(paragraphs, "`MODEL` stands for this model's folder, or its name on the Hub.");
        has_command = true;
        ADD(paragraphs,
            verdict->is_claimed ? "With %s:" : "If %s has this model:", verdict->engine->name);
        ADD(paragraphs, "```%s\n%s\n```", verdict->engine->python ? "python" : "sh",
            as_code(with_remarks(verdict, loading_command(verdict, model))));
    }
    FOR_EACH (const Verdict, verdict, plan->verdicts) {
        if (verdict->limit && !misloads(verdict))
            ADD(paragraphs, "%s does not load it%s.", verdict->engine->name, reason_for(verdict));
    }
}

char *own_section(const Plan *plan, const InputCard *input, const char *base_model) {
    const Summary summary = summarize(plan);
    const bool is_quantized = plan->options->command != DEQUANTIZE;
    Texts paragraphs = NULL;
    add_introduction(&paragraphs, plan, base_model);
    add_warnings(&paragraphs, plan);
    if (is_quantized)
        add_formats(&paragraphs, plan, &summary);
    add_method(&paragraphs, plan, &summary, input);
    if (is_quantized)
        add_serving(&paragraphs, plan);
    /* mxcvt evaluate --card writes between these. */
    ADD(&paragraphs, "<!-- mxcvt evaluate -->\n<!-- /mxcvt evaluate -->");
    if (input->rest && *input->rest)
        ADD(&paragraphs, "---\n\nThe rest of this card describes the model that it was made from.");
    return text(SECTION_START "\n%s\n\n" SECTION_END "\n", join_texts(paragraphs, "\n\n"));
}
