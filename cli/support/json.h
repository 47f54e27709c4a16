/* JSON through jansson, within limits that bound its time and memory. */
#ifndef CLI_JSON_H
#define CLI_JSON_H

#include <jansson.h>

#include "basics.h"

enum { MAX_JSON_BYTES = 100000000, MAX_JSON_VALUES = 5000000, MAX_JSON_DEPTH = 100 };

/* Messages begin with `subject`. */
void check_json_limits(const char *json, size_t size, const char *subject);
json_t *parse_object(const char *json, size_t size, const char *subject);

/* For files that Python wrote: its bare Infinity and NaN survive from one to the other. */
json_t *load_object(const char *path);
char *pretty_json(const json_t *value);

char *compact_json(const json_t *value);

/* To standard output, in ASCII. */
void print_json(const json_t *value);

static inline const char *string_at(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

/* Zero unless it is a positive integer. */
static inline size_t count_at(const json_t *object, const char *key) {
    return (size_t)MAX(json_integer_value(json_object_get(object, key)), 0);
}

#endif
