#define STB_DS_IMPLEMENTATION
#include "collections.h"

#include <stdlib.h>

typedef struct Ranked {
    void *item;
    size_t index;
    Order *order;
} Ranked;

static int by_order_and_index(const void *a, const void *b) {
    const Ranked *x = a, *y = b;
    const int sign = x->order(x->item, y->item);
    return sign ? sign : (x->index > y->index) - (x->index < y->index);
}

/* What qsort() does with equal items differs between systems, and no output may. */
void sort(void *list, Order *order) {
    LIST(void) items = list;
    Ranked *all = allocate(arrlenu(items) * sizeof *all);
    FOR_EACH (void, item, items)
        all[item_index] = (Ranked){item, item_index, order};
    qsort(all, arrlenu(items), sizeof *all, by_order_and_index);
    for (size_t i = 0; i < arrlenu(items); i++)
        items[i] = all[i].item;
    release(all);
}

static const char *name_of(const void *item) { return *(const char *const *)item; }
static int by_name(const void *a, const void *b) { return strcmp(name_of(a), name_of(b)); }

const char *sort_by_name(void *list) {
    LIST(void) items = list;
    sort(items, by_name);
    for (size_t i = 1; i < arrlenu(items); i++) {
        if (by_name(items[i - 1], items[i]) == 0)
            return name_of(items[i]);
    }
    return NULL;
}

static int against_name(const void *key, const void *slot) {
    const char *const *parts = key, *name = name_of(*(void *const *)slot);
    const int sign = strncmp(parts[0], name, strlen(parts[0]));
    return sign ? sign : strcmp(parts[1], name + strlen(parts[0]));
}

void *search_by_name(const void *list, const char *stem, const char *suffix) {
    const char *const key[] = {stem, suffix};
    void **found = list ? bsearch(key, list, arrlenu(list), sizeof *found, against_name) : NULL;
    return found ? *found : NULL;
}

void release_list(void *list) {
    LIST(void) items = list;
    FOR_EACH (void, item, items)
        release(item);
    arrfree(items);
}

/* shgeti() would assign to the map, which may be const. */
ptrdiff_t find_key(const void *map, size_t entry_size, const char *key) {
    stbds_hmget_key((void *)map, entry_size, (void *)key, sizeof key, STBDS_HM_STRING);
    return stbds_temp((char *)map - entry_size);
}

bool add_key(Set *set, const char *key) {
    const ptrdiff_t count = shlen(*set);
    map_put(*set, key, true);
    return shlen(*set) > count;
}
