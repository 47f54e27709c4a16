#include "report.h"

#include "statistics/source.h"
#include "support/message.h"
#include "weights/tensors.h"

void list_steps(const Plan *plan) {
    say("%-12s %9s  %s", "result", "size", "tensor");
    FOR_EACH (const Step, step, plan->steps) {
        const Encoded *out = &step->entry.out;
        const char *fate = step->method.action == ENCODE   ? out->scheme->format
                           : step->method.action == DECODE ? mxcvt_type_name(out->data->dtype->type)
                           : step->method.action == MOVE   ? "repacked"
                                                           : "copied";
        const Reason reason = plan->options->command == REPACK ? NO_REASON : step->reason;
        say("%-12s %9s  %s %s%s%s", fate, in_bytes((double)encoded_size(out)).text,
            step->entry.name, shape_text(&step->entry.source->shape), reason ? ": " : "",
            reason_text(reason));
    }
}

void describe_selection(const Plan *plan, const Summary *summary) {
    FOR_EACH (const Tally, tally, summary->converted)
        say("%s, in the %s layout: %zu of %zu tensors, %.1f%% of the parameters", tally->fate,
            plan->output.layout->name, tally->tensors, summary->all.tensors,
            percent_of(summary, tally));
    FOR_EACH (const Tally, tally, summary->skipped)
        say("  skipped %zu (%.1f%%): %s, such as %s", tally->tensors, percent_of(summary, tally),
            tally->fate, tally->largest->entry.name);
    if (plan->statistics && plan->statistics->source)
        say("  calibrated on %s", describe_source(plan->statistics->source));
}

void describe_side_files(const Destination *destination) {
    FOR_EACH (const char, name, destination->side.left_out)
        say("  not copied: %s", name);
    if (destination->side.card.content && !destination->side.card.base_model &&
        destination->plan->options->command != DEQUANTIZE)
        say("  the card names no base model; to publish it, add --base-model OWNER/NAME");
}

static const char *command_for(const Plan *plan, const Verdict *verdict) {
    const char *path = plan->path;
    const bool names_file = plan->to_folder && plan->output.layout->is_one_file;
    return loading_command(verdict,
                           names_file ? join_path(path, plan->shards[0]->shard.name) : path);
}

void describe_verdicts(const Plan *plan) {
    const Model *model = &plan->input->model;
    const char *advice = model->like         ? text(", which was treated as %s", model->like)
                         : plan->suggestions ? text("; its tensors match --family %s",
                                                    as_alternatives(plan->suggestions))
                                             : "";
    if (plan->reference)
        say("loads wherever %s does", plan->reference->files.path);
    else if (is_for_unknown_model(plan))
        say("no engine is known to have the model type %s%s", model->type ? model->type : "(none)",
            advice);
    FOR_EACH (const Verdict, verdict, plan->verdicts) {
        if (!verdict->limit)
            say(verdict->is_claimed ? "loads in %s: %s" : "if %s has this model: %s",
                verdict->engine->name, with_remarks(verdict, command_for(plan, verdict)));
    }
    FOR_EACH (const Verdict, verdict, plan->verdicts) {
        if (verdict->limit)
            say("not in %s: %s%s", verdict->engine->name, verdict->reason,
                misloads(verdict) ? " (warning: it may give wrong results with no error)" : "");
    }
}

/* ---- JSON ---- */

/* A file's name need not be Unicode. */
static Json *string_or_null(const char *string) {
    return new_string(string && is_utf8(string) ? string : NULL);
}

static Json *list_json(Texts texts) {
    Json *list = new_array();
    FOR_EACH (const char, each, texts)
        push(list, string_or_null(each));
    return list;
}

static Json *verdict_json(const Plan *plan, const Verdict *verdict) {
    const Limit *limit = verdict->limit;
    return OBJECT(MEMBER("name", new_string(verdict->key)),
                  MEMBER("loads", limit || verdict->is_claimed ? new_boolean(!limit) : NULL),
                  MEMBER("command", string_or_null(limit ? NULL : command_for(plan, verdict))),
                  MEMBER("remarks", list_json(limit ? NULL : verdict->remarks)),
                  MEMBER("reason", new_string(limit ? limit->name : NULL)),
                  MEMBER("explanation", string_or_null(verdict->reason)),
                  MEMBER("silent", new_boolean(misloads(verdict))));
}

/* Of a stack that is made of several weights, the name is that of the first. */
static Json *source_json(const Weight *weight) {
    const float scale = largest_input_scale(weight);
    return OBJECT(MEMBER("name", new_string(weight->encoded->data->name)),
                  MEMBER("format", new_string(weight->encoded->scheme->format)),
                  MEMBER("input_scale", scale > 0 ? new_real(scale) : NULL));
}

static Json *step_json(const Step *step, Command command) {
    const Encoded *out = &step->entry.out;
    const Weight *weight =
        out->scheme ? as_stored_in(out->scheme, step->entry.source) : step->entry.source;
    const bool is_decoded = is_coded(weight) || is_bare_fp8(weight);
    const char *fates[] = {[COPY] = "copied",
                           [ENCODE] = "quantized",
                           [MOVE] = "repacked",
                           [DECODE] = is_decoded                          ? "dequantized"
                                      : out->data->dtype == weight->dtype ? "copied"
                                                                          : "cast"};
    const Reason reason = command == REPACK && moves(step) ? NO_REASON : reason_of(step);
    Json *object = OBJECT(
        MEMBER("name", new_string(weight->name)), MEMBER("shape", shape_json(&weight->shape)),
        MEMBER("fate", new_string(fates[step->method.action])),
        MEMBER("format", new_string(out->scheme ? out->scheme->format : out->data->dtype->name)),
        MEMBER("bytes", new_count(encoded_size(out))),
        MEMBER("reason", new_string(reason ? in_lower_case(reason_name(reason)) : NULL)),
        MEMBER("explanation", new_string(reason ? reason_text(reason) : NULL)));
    return command == DEQUANTIZE
               ? put(object, "source", is_quantized(weight) ? source_json(weight) : NULL)
               : object;
}

/* The tensors go one at a time, since a tree of them all would take a kilobyte for each. */
void report_in_json(const Destination *destination) {
    const Plan *plan = destination->plan;
    Json *engines = new_array();
    FOR_EACH (const Verdict, verdict, plan->verdicts)
        push(engines, verdict_json(plan, verdict));
    const Json *head = OBJECT(
        MEMBER("layout", new_string(plan->output.layout->name)),
        MEMBER("model_type", new_string(plan->input->model.type)),
        MEMBER("base_model", new_string(destination->side.card.base_model)),
        MEMBER("suggested_families", list_json(plan->suggestions)),
        MEMBER("input_bytes", new_count(files_size(&plan->input->files))),
        MEMBER("bytes", new_count(planned_size(plan))),
        MEMBER("bits", new_real(planned_bits(plan))),
        MEMBER("calibration", plan->statistics ? retain_json(plan->statistics->source) : NULL),
        MEMBER("engines", engines), MEMBER("not_copied", list_json(destination->side.left_out)));
    print_json_text(text("%s,\n  \"tensors\": [", without_suffix(pretty_json(head), "\n}\n")));
    FOR_EACH (const Step, step, plan->steps) {
        Json *tensor = step_json(step, plan->options->command);
        char *line = compact_json(tensor);
        fputs(step_index ? ",\n    " : "\n    ", stdout);
        print_json_text(line);
        release(line);
        release_json(tensor);
    }
    puts("\n  ]\n}");
}
