#include "basics.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "system.h"

char *text_from(const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    const size_t size = (size_t)vsnprintf(NULL, 0, format, again) + 1;
    va_end(again);
    char *string = allocate(size);
    vsnprintf(string, size, format, arguments);
    return string;
}

char *text(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *string = text_from(format, arguments);
    va_end(arguments);
    return string;
}

bool equal(const char *a, const char *b) { return a && b && strcmp(a, b) == 0; }

bool equal_in_any_case(const char *a, const char *b) { return a && b && strcasecmp(a, b) == 0; }

bool starts_with(const char *string, const char *prefix) {
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

bool ends_with(const char *string, const char *suffix) {
    const size_t length = strlen(string), tail = strlen(suffix);
    return length >= tail && equal(string + length - tail, suffix);
}

char *start_of(const char *string, size_t length) {
    return memcpy(allocate(length + 1), string, length);
}

char *in_lower_case(const char *string) {
    char *lower = text("%s", string);
    for (char *c = lower; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return lower;
}

char *without_suffix(const char *string, const char *suffix) {
    return start_of(string, strlen(string) - (ends_with(string, suffix) ? strlen(suffix) : 0));
}

bool matches_any(const char *string, const char *globs) {
    for (size_t length; globs && *globs; globs += length + (globs[length] == ' ')) {
        char glob[64] = ""; /* they come from the source, and are short */
        length = strcspn(globs, " ");
        if (matches_glob(string, memcpy(glob, globs, MIN(length, sizeof glob - 1))))
            return true;
    }
    return false;
}

char *as_regex(const char *string) {
    char *pattern = allocate(2 * strlen(string) + 1), *end = pattern;
    for (; *string; *end++ = *string++) {
        if (*string != '_' && ispunct((unsigned char)*string))
            *end++ = '\\';
    }
    return pattern;
}

char *filled_in(const char *string, const char *mark, const char *value) {
    const char *at = strstr(string, mark);
    return at ? text("%.*s%s%s", (int)(at - string), string, value, at + strlen(mark))
              : text("%s", string);
}

Texts split_text(const char *string, const char *separators) {
    Texts parts = NULL;
    while (string) {
        const size_t length = strcspn(string, separators);
        append(&parts, start_of(string, length));
        string = string[length] ? string + length + 1 : NULL;
    }
    return parts;
}

const char *for_posix_shell(const char *word) {
    if (*word && !word[strspn(word, LETTERS_AND_DIGITS "_-+.,/")])
        return word;
    return text("'%s'", join_texts(split_text(word, "'"), "'\\''"));
}

char *join_texts(Texts texts, const char *separator) {
    size_t size = 1;
    FOR_EACH (const char, each, texts)
        size += strlen(separator) + strlen(each);
    char *joined = allocate(size), *end = joined;
    FOR_EACH (const char, each, texts)
        end += sprintf(end, "%s%s", each_index ? separator : "", each);
    return joined;
}

char *as_alternatives(Texts texts) {
    char *all = text("%s", texts[0]);
    for (size_t i = 1; i < arrlenu(texts); i++)
        all = text("%s%s%s", all, i + 1 < arrlenu(texts) ? ", " : " or ", texts[i]);
    return all;
}

static int by_text(const void *a, const void *b) { return strcmp(a, b); }

void sort_texts(Texts texts) { sort(texts, by_text); }

bool has_text(Texts texts, const char *string) {
    FOR_EACH (const char, each, texts) {
        if (equal(each, string))
            return true;
    }
    return false;
}

void add_once(Texts *texts, const char *string) {
    if (!has_text(*texts, string))
        append(texts, string);
}
