/* Reads an object of the data into a struct. A mistake is a failure that begins with `where`, which
 * names the file and the keys that lead to the value. */
#pragma once

#include "names.h"
#include "support/json.h"

typedef uint64_t Bits;

typedef struct Field Field;
typedef void Reader(void *member, const Json *value, const char *where, const Field *field);
struct Field {
    const char *key;
    size_t offset;
    Reader *read;               /* NULL if the struct has no such member */
    const char *const *choices; /* up to NULL; or NULL for any name */
};
#define FIELD(Type, key, ...) {#key, offsetof(Type, key), .read = __VA_ARGS__}

/* `fields` end with one that has no key. */
void read_fields(void *into, const Field *fields, const Json *object, const char *where);

/* For a bool, a string, Texts, Patterns and Bits. The last three are added to, and a choice after
 * "!" loses its bit. */
Reader read_flag, read_text, read_names, read_patterns, read_bits;

_Noreturn void refuse_value(const char *where, const char *wanted);
const Json *expect_object(const Json *value, const char *where);
