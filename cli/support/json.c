#include "json.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "message.h"

static Json *made(Json *value) {
    need_memory(value);
    return value;
}

/* ---- Text ---- */

/* The index after the string or the number that starts at i, or after the character there. */
static size_t step_over(const char *json, size_t size, size_t i) {
    if (json[i] != '"')
        return i + MAX(strspn(json + i, "+-.0123456789eE"), 1);
    for (i++; i < size && json[i] != '"';)
        i += json[i] == '\\' ? 2 : 1;
    return MIN(i + 1, size);
}

/* json-c would clamp it. */
static bool is_huge_integer(const char *start, const char *end) {
    char *digits_end;
    errno = 0;
    if (*start == '-')
        (void)strtoll(start, &digits_end, 10);
    else
        (void)strtoull(start, &digits_end, 10);
    return errno == ERANGE && digits_end == end;
}

/* json-c would end the key there. */
static bool is_key_with_nul(const char *start, const char *end) {
    if (*start != '"' || end[strspn(end, " \t\r\n")] != ':')
        return false;
    while (start < end && strncmp(start, "\\u0000", strlen("\\u0000")) != 0)
        start += *start == '\\' ? 2 : 1;
    return start < end;
}

/* Returns how many members the outer object has. */
static size_t survey(const char *json, size_t size, const char *subject) {
    if (size > MAX_JSON_BYTES)
        fail("%s: larger than the limit of %d bytes", subject, MAX_JSON_BYTES);
    long values = 0, depth = 0;
    size_t members = 0;
    for (size_t i = 0, end; i < size; i = end) {
        end = step_over(json, size, i);
        const bool opens = json[i] == '[' || json[i] == '{';
        values += opens || json[i] == ',';
        depth += opens - (json[i] == ']' || json[i] == '}');
        members += depth == 1 && json[i] == ':';
        if (values > MAX_JSON_VALUES)
            fail("%s: more than the limit of %d JSON values", subject, MAX_JSON_VALUES);
        if (depth > MAX_JSON_DEPTH)
            fail("%s: nested deeper than the limit of %d levels", subject, MAX_JSON_DEPTH);
        if (end - i > 1 && is_huge_integer(json + i, json + end))
            fail("%s: the integer %.*s is past the limit of 64 bits; write a smaller one", subject,
                 (int)MIN(end - i, 40), json + i);
        if (is_key_with_nul(json + i, json + end))
            fail("%s: a key holds \\u0000, which no name may", subject);
    }
    return members;
}

void check_json_limits(const char *json, size_t size, const char *subject) {
    survey(json, size, subject);
}

static Json *parse(const char *json, size_t size, const char *subject) {
    struct json_tokener *parser = json_tokener_new_ex(MAX_JSON_DEPTH + 1);
    need_memory(parser);
    json_tokener_set_flags(parser, JSON_TOKENER_STRICT | JSON_TOKENER_VALIDATE_UTF8);
    Json *value = json_tokener_parse_ex(parser, json, (int)size + 1);
    const enum json_tokener_error error = json_tokener_get_error(parser);
    const size_t end = MIN(json_tokener_get_parse_end(parser), size);
    json_tokener_free(parser);
    if (error != json_tokener_success) {
        size_t line = 1;
        for (size_t i = 0; i < end; i++)
            line += json[i] == '\n';
        fail("%s: not valid UTF-8 JSON: line %zu: %s", subject, line,
             json_tokener_error_desc(error));
    }
    if (!is_object(value))
        fail("%s: not a JSON object", subject);
    return value;
}

Json *parse_object(const char *json, size_t size, const char *subject) {
    const size_t members = survey(json, size, subject);
    Json *object = parse(json, size, subject);
    if (length_of(object) != members)
        fail("%s: holds a duplicate key; the file is damaged", subject);
    return object;
}

Json *parse_edited_object(const char *json, size_t size, const char *subject) {
    const size_t byte_order_mark = starts_with(json, "\xef\xbb\xbf") ? 3 : 0;
    survey(json, size, subject);
    return parse(json + byte_order_mark, size - byte_order_mark, subject);
}

static const char *spelled(const Json *value, int flags) {
    const char *json =
        json_object_to_json_string_ext((Json *)value, flags | JSON_C_TO_STRING_NOSLASHESCAPE);
    need_memory(json);
    return json;
}

char *compact_json(const Json *value) { return text("%s", spelled(value, JSON_C_TO_STRING_PLAIN)); }

bool is_utf8(const char *string) {
    Json *value = new_string(string);
    struct json_tokener *parser = json_tokener_new();
    need_memory(parser);
    json_tokener_set_flags(parser, JSON_TOKENER_VALIDATE_UTF8);
    Json *parsed = json_tokener_parse_ex(parser, spelled(value, JSON_C_TO_STRING_PLAIN), -1);
    const bool valid = parsed;
    json_tokener_free(parser);
    release_json(parsed);
    release_json(value);
    return valid;
}

char *pretty_json(const Json *value) {
    return text("%s\n", spelled(value, JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED));
}

/* With the characters escaped that JSON allows but a terminal would obey. */
void print_json_text(const char *json) {
    for (const char *c = json; *c;) {
        const size_t length = *c == '\n' ? 0 : control_length(c);
        if (length == 0) {
            putchar(*c++);
            continue;
        }
        unsigned code = (unsigned char)*c++ & (length == 1 ? 0x7f : 0x1f);
        for (size_t i = 1; i < length; i++)
            code = code << 6 | ((unsigned char)*c++ & 0x3f);
        printf("\\u%04x", code);
    }
}

/* ---- Reading ---- */

bool is_count(const Json *value) {
    return json_object_is_type(value, json_type_int) && json_object_get_int64(value) >= 0;
}

bool is_boolean(const Json *value, bool which) {
    return json_object_is_type(value, json_type_boolean) && json_object_get_boolean(value) == which;
}

size_t length_of(const Json *object_or_array) {
    if (is_array(object_or_array))
        return json_object_array_length(object_or_array);
    return is_object(object_or_array) ? (size_t)json_object_object_length(object_or_array) : 0;
}

Json *item_at(const Json *array, size_t index) {
    return is_array(array) ? json_object_array_get_idx(array, index) : NULL;
}

Json *value_at(const Json *object, const char *key) { return json_object_object_get(object, key); }

bool has_key(const Json *object, const char *key) {
    return json_object_object_get_ex(object, key, NULL);
}

const char *string_of(const Json *value) {
    return json_object_is_type(value, json_type_string) ? json_object_get_string((Json *)value)
                                                        : NULL;
}

size_t count_of(const Json *value) {
    return is_count(value) ? (size_t)json_object_get_int64(value) : 0;
}

Member member_from(struct lh_entry *entry) {
    return entry ? (Member){lh_entry_k(entry), lh_entry_v(entry), entry->next} : (Member){0};
}

Member first_member(const Json *object) {
    return member_from(is_object(object) ? json_object_get_object(object)->head : NULL);
}

bool has_item(const Json *array, const char *string) {
    FOR_EACH_ITEM (item, array) {
        if (equal(string_of(item), string))
            return true;
    }
    return false;
}

/* ---- Making ---- */

Json *new_string(const char *string) {
    return string ? made(json_object_new_string(string)) : NULL;
}
Json *new_count(uint64_t count) { return made(json_object_new_uint64(count)); }
Json *new_boolean(bool truth) { return made(json_object_new_boolean(truth)); }
Json *new_array(void) { return made(json_object_new_array_ext(2)); }
Json *new_object(void) { return made(json_object_new_object()); }

Json *new_real(double real) {
    char digits[32];
    snprintf(digits, sizeof digits, real == trunc(real) && fabs(real) < 1e9 ? "%.1f" : "%.9g",
             real);
    return isfinite(real) ? made(json_object_new_double_s(real, digits)) : NULL;
}

Json *object_of(const Member *members, size_t count) {
    Json *object = new_object();
    for (size_t i = 0; i < count; i++)
        put(object, members[i].key, members[i].value);
    return object;
}

Json *copy_json(const Json *value) {
    Json *copy = NULL;
    json_object_deep_copy((Json *)value, &copy, NULL);
    return made(copy);
}

Json *put(Json *object, const char *key, Json *value) {
    need_memory(json_object_object_add(object, key, value) == 0);
    return object;
}

Json *push(Json *array, Json *value) {
    need_memory(json_object_array_add(array, value) == 0);
    return array;
}

void remove_key(Json *object, const char *key) {
    if (is_object(object))
        json_object_object_del(object, key);
}

Json *object_at(Json *object, const char *key) {
    if (!value_at(object, key))
        put(object, key, new_object());
    return value_at(object, key);
}
