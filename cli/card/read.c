/* Takes the input's card apart. A faulty one never stops a run, and none of its text is lost. */
#include "parts.h"

#include "support/message.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum { MAX_CARD = 1 << 21 };

/* NULL if it is no such text. */
static const char *read_utf8(const char *path) {
    const File file = open_file(path);
    if (file.status.size > MAX_CARD) {
        close_handle(file.handle);
        return NULL;
    }
    const char *content = read_whole(&file, MAX_CARD);
    if (strlen(content) != file.status.size || !is_utf8(content))
        return NULL;
    return content + (starts_with(content, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);
}

static bool is_blank(const char *line) { return !line[strspn(line, " \t")]; }
static bool is_fence(const char *line) { return starts_with(line, "---") && is_blank(line + 3); }

/* Returns the number of the first line after it. */
static size_t read_metadata(InputCard *card, Texts lines, const char *path) {
    size_t first = 0;
    while (first < arrlenu(lines) && is_blank(lines[first]))
        first++;
    if (first == arrlenu(lines) || !is_fence(lines[first]))
        return 0;
    Texts yaml = NULL;
    append(&yaml, ""); /* in the fence's place, so that a problem has the number of its line */
    for (size_t i = first + 1; i < arrlenu(lines); i++) {
        append(&yaml, is_fence(lines[i]) ? "" : lines[i]);
        if (!is_fence(lines[i]))
            continue;
        const char *problem;
        card->metadata = parse_mapping(join_texts(yaml, "\n"), &problem);
        if (problem)
            note("warning: %s: its metadata is not valid (%s), so the new card has it only as "
                 "text; correct it to keep the licence and the tags",
                 path, problem);
        return problem ? 0 : i + 1;
    }
    return 0;
}

InputCard read_card(const char *path) {
    const char *content = path ? read_utf8(path) : "";
    InputCard card = {0};
    Texts lines = split_text(content, content && strchr(content, '\n') ? "\n" : "\r"), rest = NULL;
    size_t last_end = 0;
    FOR_EACH (const char, line, lines) {
        lines[line_index] = without_suffix(line, "\r");
        last_end = equal(lines[line_index], SECTION_END) ? line_index : last_end;
    }
    bool is_own = false;
    for (size_t i = read_metadata(&card, lines, path); i < arrlenu(lines); i++) {
        is_own |= equal(lines[i], SECTION_START) && i < last_end;
        if (is_own)
            append(&card.own_lines, lines[i]);
        else if (rest || !is_blank(lines[i]))
            append(&rest, lines[i]);
        is_own &= !equal(lines[i], SECTION_END);
    }
    if (!card.metadata)
        card.metadata = parse_mapping("", &(const char *){NULL});
    card.rest = content ? join_texts(rest, "\n") : NULL;
    return card;
}
