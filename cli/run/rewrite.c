#include "rewrite.h"

#include "plan/summary.h"

#define CARD_NAME "README.md"
#define NOTICE_START "<!-- mxcvt -->"
#define NOTICE_END "<!-- /mxcvt -->"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum { MAX_REWRITTEN = 1 << 24 };

/* NULL if it is too large, or is no text of single bytes. */
static char *read_side_file(const Plan *plan, const char *name) {
    const File file = open_file(join_path(plan->input->files.path, name));
    if (file.status.size > MAX_REWRITTEN) {
        close_handle(file.handle);
        return NULL;
    }
    char *content = read_whole(&file, MAX_REWRITTEN);
    return strlen(content) == (size_t)file.status.size ? content : NULL;
}

/* It holds nothing of the user's, such as a path. */
static char *notice(const Plan *plan, const char *newline, bool has_rest) {
    const Summary summary = summarize(plan);
    const Command command = plan->options->command;
    Texts lines = NULL;
    append(&lines, NOTICE_START);
    append(&lines, command == DEQUANTIZE
                       ? text("> Dequantized with mxcvt %s. The weights keep their rounding.",
                              mxcvt_version())
                       : text("> %s with mxcvt %s, in the %s layout.",
                              command == REPACK ? "Repacked" : "Quantized", mxcvt_version(),
                              plan->output.layout->name));
    FOR_EACH (const Tally, tally, summary.converted)
        append(&lines,
               text("> - %s: %.1f%% of the parameters", tally->fate, percent_of(&summary, tally)));
    FOR_EACH (const Verdict, verdict, plan->verdicts) {
        if (misloads(verdict))
            append(&lines, text(">%s> **Do not load this model in %s.** It may give wrong results "
                                "with no error%s.",
                                newline, verdict->engine->name,
                                verdict->limit->is_users ? "" : text(": %s", verdict->reason)));
    }
    if (has_rest)
        append(&lines, text(">%s> The rest of this card describes the model that it was made from.",
                            newline));
    append(&lines, NOTICE_END);
    return text("%s%s%s", join_texts(lines, newline), newline, newline);
}

static const char *next_line(const char *line) {
    line += strcspn(line, "\n");
    return line + (*line == '\n');
}

static bool is_fence(const char *line) {
    return starts_with(line, "---") && strchr("\n", line[strspn(line + 3, " \t\r") + 3]);
}

/* The Hub reads a card's metadata only at the very top. */
static const char *after_metadata(const char *card) {
    const char *start = card + (starts_with(card, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0),
               *first = start + strspn(start, " \t\r\n");
    for (const char *line = next_line(first); is_fence(first) && *line; line = next_line(line)) {
        if (is_fence(line))
            return next_line(line);
    }
    return start;
}

static const char *with_notice(const Plan *plan, const char *card) {
    const char *newline = strstr(card, "\r\n") ? "\r\n" : "\n", *body = after_metadata(card);
    const int head = (int)(body - card);
    const bool lacks_newline = head > (int)strlen(BYTE_ORDER_MARK) && body[-1] != '\n';
    if (starts_with(body, NOTICE_START) && strstr(body, NOTICE_END)) {
        body = strstr(body, NOTICE_END) + strlen(NOTICE_END);
        body += starts_with(body, text("%s%s", newline, newline)) ? 2 * strlen(newline) : 0;
    }
    return text("%.*s%s%s%s", head, card, lacks_newline ? newline : "", notice(plan, newline, true),
                body);
}

/* vLLM expects the FP8 that this key describes. */
static const char *with_quantization(const Plan *plan, const char *json) {
    const char *key = "quantization";
    const Json *wanted =
        plan->reference ? value_at(side_object(&plan->reference->files, MISTRAL_CONFIG_NAME), key)
                        : NULL;
    if (!wanted && !strstr(json, text("\"%s\"", key)))
        return NULL;
    Json *params = side_object(&plan->input->files, MISTRAL_CONFIG_NAME);
    remove_key(params, key);
    return pretty_json(wanted ? put(params, key, retain_json(wanted)) : params);
}

LIST(const TextFile) rewrite_side_files(const Plan *plan, Texts names) {
    LIST(const TextFile) texts = NULL;
    bool has_card = false, needs_card = false;
    FOR_EACH (const char, name, names) {
        const bool is_card = equal_in_any_case(name, CARD_NAME);
        const char *content =
            is_card || equal(name, MISTRAL_CONFIG_NAME) ? read_side_file(plan, name) : NULL;
        if (content)
            content = is_card ? with_notice(plan, content) : with_quantization(plan, content);
        if (content)
            append(&texts, NEW(TextFile, name, content));
        has_card |= is_card;
    }
    FOR_EACH (const Verdict, verdict, plan->verdicts)
        needs_card |= misloads(verdict);
    if (needs_card && !has_card)
        append(&texts, NEW(TextFile, CARD_NAME, notice(plan, "\n", false)));
    sort_by_name(texts);
    return texts;
}
