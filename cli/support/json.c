#include "json.h"

#include <stdio.h>

#include "file.h"
#include "message.h"

/* The index after the string that opens at i, or after the character there. */
static size_t step_over(const char *json, size_t size, size_t i) {
    if (json[i++] != '"')
        return i;
    while (i < size && json[i] != '"')
        i += json[i] == '\\' ? 2 : 1;
    return MIN(i + 1, size);
}

void check_json_limits(const char *json, size_t size, const char *subject) {
    if (size > MAX_JSON_BYTES)
        fail("%s: larger than the limit of %d bytes", subject, MAX_JSON_BYTES);
    long values = 0, depth = 0;
    for (size_t i = 0; i < size; i = step_over(json, size, i)) {
        const bool opens = json[i] == '[' || json[i] == '{';
        values += opens || json[i] == ',';
        depth += opens - (json[i] == ']' || json[i] == '}');
        if (values > MAX_JSON_VALUES)
            fail("%s: more than the limit of %d JSON values", subject, MAX_JSON_VALUES);
        if (depth > MAX_JSON_DEPTH)
            fail("%s: nested deeper than the limit of %d levels", subject, MAX_JSON_DEPTH);
    }
}

json_t *parse_object(const char *json, size_t size, const char *subject) {
    check_json_limits(json, size, subject);
    json_error_t error;
    json_t *value = json_loadb(json, size, JSON_REJECT_DUPLICATES, &error);
    if (!value)
        fail("%s: not valid UTF-8 JSON: line %d: %s", subject, error.line, error.text);
    if (!json_is_object(value))
        fail("%s: not a JSON object", subject);
    return value;
}

/* Python's three words that are not JSON, and the strings that stand in for them meanwhile. */
enum { BARE, QUOTED };
static const char *const python_words[][2] = {
    {"Infinity", "\"\\u0001+\""}, {"-Infinity", "\"\\u0001-\""}, {"NaN", "\"\\u0001n\""}};

/* Writes to `out`, if it is not NULL, and returns the size. */
static size_t swap_words(char *out, const char *json, size_t size, int from) {
    size_t written = 0;
    for (size_t i = 0, end; i < size; i = end) {
        end = step_over(json, size, i);
        const char *piece = json + i;
        size_t length = end - i;
        for (size_t w = 0; w < COUNT_OF(python_words); w++) {
            const char *word = python_words[w][from];
            if (json[i] == *word && strncmp(json + i, word, strlen(word)) == 0) {
                end = i + strlen(word);
                piece = python_words[w][!from];
                length = strlen(piece);
            }
        }
        if (out)
            memcpy(out + written, piece, length);
        written += length;
    }
    return written;
}

static char *with_words_swapped(char *json, size_t *size, int from) {
    char *swapped = allocate(swap_words(NULL, json, *size, from) + 1);
    *size = swap_words(swapped, json, *size, from);
    release(json);
    return swapped;
}

json_t *load_object(const char *path) {
    size_t size;
    char *json = read_whole(path, MAX_JSON_BYTES, &size);
    if (strncmp(json, "\xef\xbb\xbf", 3) == 0) /* an editor's byte order mark */
        memset(json, ' ', 3);
    json = with_words_swapped(json, &size, BARE);
    json_t *object = parse_object(json, size, path);
    release(json);
    return object;
}

static bool reads_as(const char *json, const json_t *value) {
    json_t *again = json_loads(json, 0, NULL);
    const bool same = json_equal(value, again);
    json_decref(again);
    return same;
}

/* With fewer digits if they keep every number: 1e-5, not 1.0000000000000001e-5. */
char *pretty_json(const json_t *value) {
    char *exact = json_dumps(value, JSON_INDENT(2)),
         *brief = json_dumps(value, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    const bool enough = equal(brief, exact) || reads_as(brief, value);
    release(enough ? exact : brief);
    char *json = enough ? brief : exact;
    json = with_words_swapped(json, &(size_t){strlen(json)}, QUOTED);
    char *line = text("%s\n", json);
    release(json);
    return line;
}

char *compact_json(const json_t *value) { return json_dumps(value, JSON_COMPACT); }

void print_json(const json_t *value) {
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9));
    putchar('\n');
}
