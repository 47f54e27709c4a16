/* Lists of pointers, and sets and maps whose keys are strings, from stb_ds. Each starts as NULL. A
 * copy of one shares its storage, and is stale once the original has grown. */
#pragma once

#include <stdbool.h>

#include "memory.h"

#define STBDS_REALLOC(context, memory, size) reallocate(memory, size)
#define STBDS_FREE(context, memory) release(memory)
#include <stb_ds.h>

#define LIST(Type) __typeof__(Type **)
typedef LIST(const char) Texts;

/* The item is found first, since that may read the list. */
#define append(list, item)                                                                         \
    do {                                                                                           \
        __typeof__(**(list)) appended = (item);                                                    \
        arrput(*(list), appended);                                                                 \
    } while (0)

/* The outer and the inner loop run once, to declare the list and the item. */
#define FOR_EACH(Type, item, list)                                                                 \
    for (__typeof__(&*(list)) item##_list = (list); item##_list; item##_list = NULL)               \
        for (size_t item##_index = 0, item##_go = 1;                                               \
             item##_go && item##_index < stbds_header(item##_list)->length; item##_index++)        \
            for (Type *item = (item##_go = 0, item##_list[item##_index]); !item##_go; item##_go = 1)

/* Gets two of a list's items. */
typedef int Order(const void *a, const void *b);
/* Equal items keep their order. */
void sort(void *list, Order *order);
/* For lists of structs that begin with a name. Returns a name that occurs twice, or NULL. */
const char *sort_by_name(void *list);
/* The item named `stem` and then `suffix` in a list that is sorted so, or NULL. */
#define find_named(list, stem, suffix) ((__typeof__(*(list)))search_by_name(list, stem, suffix))
void *search_by_name(const void *list, const char *stem, const char *suffix);
/* Releases the items too. */
void release_list(void *list);

/* A map copies its keys, and keeps their order. A missing key gives NULL or false. */
#define MAP(Value)                                                                                 \
    struct {                                                                                       \
        char *key;                                                                                 \
        Value value;                                                                               \
    } *
#define map_get(map, name)                                                                         \
    (!(map) || find_key(map, sizeof *(map), name) < 0 ? 0 : (map)[stbds_temp((map) - 1)].value)
#define map_put(map, name, item) ((void)((map) ? 0 : sh_new_strdup(map)), shput(map, name, item))
ptrdiff_t find_key(const void *map, size_t entry_size, const char *key);

#define FOR_EACH_KEY(name, map)                                                                    \
    for (__typeof__(&*(map)) name = (map), name##_end = name ? name + shlen(name) : NULL;          \
         name != name##_end; name++)

typedef MAP(bool) Set;
static inline bool in_set(Set set, const char *key) { return map_get(set, key); }
/* Returns whether it is new. */
bool add_key(Set *set, const char *key);
