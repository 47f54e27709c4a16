/* JSON through json-c, which takes Python's NaN and Infinity and keeps a float's spelling.
 *
 * null is a NULL pointer. Whatever reads takes any value, and gives nothing for one of the wrong
 * type. Whatever stores a value takes over the caller's reference. */
#pragma once

#include <json-c/json.h>

#include "basics.h"

typedef struct json_object Json;

/* ---- Text ---- */

/* These bound the parser's time and memory. */
enum { MAX_JSON_BYTES = 100000000, MAX_JSON_VALUES = 5000000, MAX_JSON_DEPTH = 100 };

/* The text has a NUL after its `size` bytes. Messages begin with `subject`. */
void check_json_limits(const char *json, size_t size, const char *subject);
/* For what a program wrote, where a repeated key is damage. */
Json *parse_object(const char *json, size_t size, const char *subject);
/* For what a person may have edited. As in Python, the last of a repeated key counts. */
Json *parse_edited_object(const char *json, size_t size, const char *subject);

/* Whether it can be a JSON string. */
bool is_utf8(const char *string);

char *compact_json(const Json *value);
char *pretty_json(const Json *value);
void print_json_text(const char *json);
static inline void print_json(const Json *value) { print_json_text(pretty_json(value)); }

/* ---- Reading ---- */

static inline bool is_object(const Json *value) {
    return json_object_is_type(value, json_type_object);
}
static inline bool is_array(const Json *value) {
    return json_object_is_type(value, json_type_array);
}
bool is_count(const Json *value); /* an integer from zero up */
bool is_boolean(const Json *value, bool which);

size_t length_of(const Json *object_or_array);
Json *item_at(const Json *array, size_t index);
Json *value_at(const Json *object, const char *key);
bool has_key(const Json *object, const char *key);

const char *string_of(const Json *value);
size_t count_of(const Json *value);

static inline const char *string_at(const Json *object, const char *key) {
    return string_of(value_at(object, key));
}
static inline size_t count_at(const Json *object, const char *key) {
    return count_of(value_at(object, key));
}

/* Of an array that has no nulls. */
#define FOR_EACH_ITEM(item, array)                                                                 \
    for (const Json *item, *item##_array = (array); item##_array; item##_array = NULL)             \
        for (size_t item##_index = 0; (item = item_at(item##_array, item##_index)); item##_index++)
bool has_item(const Json *array, const char *string);

typedef struct Member {
    const char *key;
    Json *value;
    struct lh_entry *next;
} Member;

Member member_from(struct lh_entry *entry);
Member first_member(const Json *object);

#define FOR_EACH_MEMBER(member, object)                                                            \
    for (Member member = first_member(object); member.key; member = member_from(member.next))

/* ---- Making ---- */

Json *new_string(const char *string); /* null for NULL */
Json *new_count(uint64_t count);
Json *new_real(double real); /* null unless it is finite */
Json *new_boolean(bool truth);
Json *new_array(void);
Json *new_object(void);
Json *object_of(const Member *members, size_t count);
Json *copy_json(const Json *value);

#define OBJECT(...) object_of((Member[]){__VA_ARGS__}, COUNT_OF(((Member[]){__VA_ARGS__})))
#define MEMBER(key, value) {key, value, NULL}

/* Both return the container. */
Json *put(Json *object, const char *key, Json *value);
Json *push(Json *array, Json *value);
void remove_key(Json *object, const char *key);
/* The object's member, which starts as an empty object. */
Json *object_at(Json *object, const char *key);

static inline Json *retain_json(const Json *value) { return json_object_get((Json *)value); }
static inline void release_json(Json *value) { json_object_put(value); }
