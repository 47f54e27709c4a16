#include "markdown.h"

#include <stdio.h>

#include "support/json.h"
#include "support/terminal.h"

char *as_code(const char *string) {
    const bool is_text = is_utf8(string);
    char *line = allocate(strlen("\\xNN") * strlen(string) + 1), *end = line;
    while (*string) {
        size_t escaped = !is_text && (unsigned char)*string >= 0x80 ? 1 : control_length(string);
        if (escaped == 0)
            *end++ = *string++;
        while (escaped-- > 0)
            end += snprintf(end, sizeof "\\xNN", "\\x%02x", (unsigned char)*string++);
    }
    return line;
}

static bool is_alphanumeric(char c) { return c && strchr(LETTERS_AND_DIGITS, c); }

/* An underscore inside a word means nothing. The colon and the dot are those of bare links. */
static bool has_meaning(const char *line, const char *c) {
    if (*c == '_')
        return c == line || !is_alphanumeric(c[-1]) || !is_alphanumeric(c[1]);
    return strchr("\\`*[]<>&|~$@", *c) || starts_with(c, "://") ||
           (*c == '.' && c - line >= 3 && starts_with(c - 3, "www"));
}

char *as_markdown(const char *string) {
    const char *line = as_code(string);
    char *escaped = allocate(2 * strlen(line) + 1), *end = escaped;
    for (const char *c = line; *c; *end++ = *c++) {
        if (has_meaning(line, c))
            *end++ = '\\';
    }
    return escaped;
}
