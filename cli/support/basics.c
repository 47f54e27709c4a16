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

bool matches_any(const char *string, const char *const *globs) {
    while (globs && *globs && !matches_glob(string, *globs))
        globs++;
    return globs && *globs;
}

char *as_regex(const char *string) {
    char *pattern = allocate(2 * strlen(string) + 1), *end = pattern;
    for (; *string; *end++ = *string++) {
        if (*string != '_' && ispunct((unsigned char)*string))
            *end++ = '\\';
    }
    return pattern;
}

/* The capacity is the count, rounded up to a power of two. */
void append(List *list, const void *item) {
    if ((list->count & (list->count - 1)) == 0) {
        void **items = allocate(MAX(2 * list->count, 1) * sizeof *items);
        if (list->count > 0)
            memcpy(items, list->items, list->count * sizeof *items);
        release(list->items);
        list->items = items;
    }
    list->items[list->count++] = (void *)item;
}

typedef struct Placed {
    void *item;
    size_t place;
    Order *order;
} Placed;

static int by_order_and_place(const void *a, const void *b) {
    const Placed *x = a, *y = b;
    const int sign = x->order(&x->item, &y->item);
    return sign ? sign : (x->place > y->place) - (x->place < y->place);
}

/* What qsort() does with equal items differs between systems, and no output may. */
void sort(List *list, Order *order) {
    Placed *all = allocate(list->count * sizeof *all);
    for (size_t i = 0; i < list->count; i++)
        all[i] = (Placed){list->items[i], i, order};
    qsort(all, list->count, sizeof *all, by_order_and_place);
    for (size_t i = 0; i < list->count; i++)
        list->items[i] = all[i].item;
    release(all);
}

List split_text(const char *string, const char *separators) {
    List parts = {0};
    while (string) {
        const size_t length = strcspn(string, separators);
        append(&parts, start_of(string, length));
        string = string[length] ? string + length + 1 : NULL;
    }
    return parts;
}

char *join_texts(const List *texts, const char *separator) {
    size_t size = 1;
    FOR_EACH (const char, each, *texts)
        size += strlen(separator) + strlen(each);
    char *joined = allocate(size), *end = joined;
    FOR_EACH (const char, each, *texts)
        end += sprintf(end, "%s%s", each_index ? separator : "", each);
    return joined;
}

bool has_text(const List *texts, const char *string) {
    FOR_EACH (const char, each, *texts) {
        if (equal(each, string))
            return true;
    }
    return false;
}

void add_once(List *texts, const char *string) {
    if (!has_text(texts, string))
        append(texts, string);
}

void release_list(List *list) {
    FOR_EACH (void, item, *list)
        release(item);
    release(list->items);
    *list = (List){0};
}

static const char *name_at(const void *slot) { return *(const char *const *)*(void *const *)slot; }

static int by_name(const void *a, const void *b) { return strcmp(name_at(a), name_at(b)); }

const char *sort_by_name(List *list) {
    sort(list, by_name);
    for (size_t i = 1; i < list->count; i++) {
        if (by_name(&list->items[i - 1], &list->items[i]) == 0)
            return name_at(&list->items[i]);
    }
    return NULL;
}

void *find_named(const List *list, const char *stem, const char *suffix) {
    if (list->count == 0)
        return NULL;
    char *name = text("%s%s", stem, suffix);
    const void *key = &name;
    void **found = bsearch(&key, list->items, list->count, sizeof *list->items, by_name);
    release(name);
    return found ? *found : NULL;
}
