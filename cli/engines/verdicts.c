#include "verdicts.h"

#include "conditions.h"
#include "layouts/layouts.h"

/* The first counts, but users must hear of one that gives no error, and before all of one that a
 * flag of theirs lifts. */
static int weight_of(const Limit *limit) {
    return !limit ? 0 : limit->needs_activations ? 3 : limit->silent ? 2 : 1;
}

static void judge(Verdict *verdict, Bits engine, const Rules *rules, const FormatGroup *group) {
    FOR_EACH (const Limit, limit, rules->limits) {
        const char *which = limit_holds(limit, engine, rules->output, group);
        if (!which)
            continue;
        if (limit->argument)
            add_once(&verdict->arguments, limit->argument);
        if (limit->remark)
            add_once(&verdict->remarks, filled_in(limit->remark, "{which}", which));
        if (limit->reason && weight_of(limit) > weight_of(verdict->limit)) {
            verdict->limit = limit;
            verdict->reason = filled_in(filled_in(limit->reason, "{format}", group->scheme->format),
                                        "{which}", which);
        }
        if (limit->final)
            return;
    }
}

static bool is_claimed(Bits engine, const Output *output) {
    if (!output->layout->declare) /* no family has a say there */
        return true;
    return output->model->claimed & (output->layout == &gpt_oss_layout ? HF_ENGINES : engine);
}

Verdicts find_verdicts(const Rules *rules) {
    Verdicts verdicts = NULL;
    for (size_t i = 0; i < ENGINE_COUNT; i++) {
        const Bits engine = (Bits)1 << i;
        if (!(rules->engines & engine))
            continue;
        Verdict *verdict = NEW(Verdict, engine_keys[i], &rules->data->engines[i],
                               .is_claimed = is_claimed(engine, rules->output));
        FOR_EACH (const FormatGroup, group, rules->output->groups)
            judge(verdict, engine, rules, group);
        append(&verdicts, verdict);
    }
    return verdicts;
}

/* As judge() finds, but it spares the time that arguments and remarks take. */
static bool is_stopped(Bits engine, const Rules *rules, const FormatGroup *group) {
    FOR_EACH (const Limit, limit, rules->limits) {
        if ((limit->reason || limit->final) && limit_holds(limit, engine, rules->output, group))
            return limit->reason;
    }
    return false;
}

Bits loading_engines(const Rules *rules) {
    Bits engines = rules->engines;
    for (size_t i = 0; i < ENGINE_COUNT; i++) {
        const Bits engine = (Bits)1 << i;
        FOR_EACH (const FormatGroup, group, rules->output->groups) {
            if (engines & engine && is_stopped(engine, rules, group))
                engines &= ~engine;
        }
    }
    return engines;
}

char *loading_command(const Verdict *verdict, const char *path) {
    const bool is_python = verdict->engine->python;
    const char *gap = !verdict->arguments ? ""
                      : is_python         ? ", "
                                          : " ",
               *operand = is_python ? compact_json(new_string(path))
                                    : for_a_shell(*path == '-' ? join_path(".", path) : path);
    return filled_in(verdict->engine->command, "{path}",
                     text("%s%s%s", operand, gap, join_texts(verdict->arguments, gap)));
}

char *with_remarks(const Verdict *verdict, const char *command) {
    return text("%s%s%s", command, verdict->remarks ? "  # " : "",
                join_texts(verdict->remarks, "; "));
}
