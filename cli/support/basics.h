/* Strings and lists. */
#ifndef CLI_BASICS_H
#define CLI_BASICS_H

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "memory.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#ifdef __clang__
#define PRINTF_LIKE(index) __attribute__((format(printf, index, (index) + 1)))
#else /* for which "printf" may mean a system's own dialect */
#define PRINTF_LIKE(index) __attribute__((format(gnu_printf, index, (index) + 1)))
#endif

static inline size_t divide_up(size_t n, size_t unit) { return n / unit + (n % unit != 0); }
static inline size_t round_up(size_t n, size_t unit) { return divide_up(n, unit) * unit; }
static inline size_t round_down(size_t n, size_t unit) { return n - n % unit; }

/* A new string. */
char *text(const char *format, ...) PRINTF_LIKE(1);
char *text_from(const char *format, va_list arguments);

/* NULL equals nothing. */
bool equal(const char *a, const char *b);
bool equal_in_any_case(const char *a, const char *b);
bool starts_with(const char *string, const char *prefix);
bool ends_with(const char *string, const char *suffix);
/* A new string. */
char *in_lower_case(const char *string);
/* A new string, without the suffix if it has it. */
char *without_suffix(const char *string, const char *suffix);
/* Whether it matches one of some globs, which end with NULL or are NULL. */
bool matches_any(const char *string, const char *const *globs);
/* A new string: the regular expression that matches just this text. */
char *as_regex(const char *string);

/* A new string: the first `length` bytes. */
char *start_of(const char *string, size_t length);

typedef struct List {
    void **items;
    size_t count;
} List;

void append(List *list, const void *item);
/* Gets pointers to two of a list's pointers, as from qsort. */
typedef int Order(const void *a, const void *b);
/* Equal items keep their order. */
void sort(List *list, Order *order);

/* New strings: the parts of the text between any of the separators. NULL has none. */
List split_text(const char *string, const char *separators);
/* A new string, from a list of them. */
char *join_texts(const List *texts, const char *separator);
/* For lists of strings. */
bool has_text(const List *texts, const char *string);
void add_once(List *texts, const char *string);
/* Releases the items too. */
void release_list(List *list);

/* For lists of structs that begin with a name. Returns a name that occurs twice, or NULL. */
const char *sort_by_name(List *list);
/* The item named `stem` and then `suffix` in a sorted list, or NULL. */
void *find_named(const List *list, const char *stem, const char *suffix);

/* The inner loop runs once, to declare the item. */
#define FOR_EACH(Type, item, list)                                                                 \
    for (size_t item##_index = 0, item##_go = 1; item##_go && item##_index < (list).count;         \
         item##_index++)                                                                           \
        for (Type *item = (item##_go = 0, (list).items[item##_index]); !item##_go; item##_go = 1)

#endif
