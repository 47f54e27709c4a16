/* Strings, and small helpers for numbers. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "collections.h"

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
/* Whether it matches one of some globs, which have spaces between them or are NULL. */
bool matches_any(const char *string, const char *globs);
/* A new string: the regular expression that matches just this text. */
char *as_regex(const char *string);

/* As one word, in quotes if it needs them. */
const char *for_posix_shell(const char *word);

/* A new string: the first `length` bytes. */
char *start_of(const char *string, size_t length);

/* New strings: the parts of the text between any of the separators. NULL has none. */
Texts split_text(const char *string, const char *separators);
/* A new string. */
char *join_texts(Texts texts, const char *separator);
/* A new string, with the value in place of the first such mark, if there is one. */
char *filled_in(const char *string, const char *mark, const char *value);
/* A new string, as "a, b or c". */
char *as_alternatives(Texts texts);
void sort_texts(Texts texts);
bool has_text(Texts texts, const char *string);
void add_once(Texts *texts, const char *string);
