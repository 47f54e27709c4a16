#include "fused.h"

static Texts group_of(FusedGroups *groups, const char *leaf) {
    Texts group = map_get(*groups, leaf);
    if (!group) {
        append(&group, text("%s", leaf));
        map_put(*groups, leaf, group);
    }
    return group;
}

static void unite(FusedGroups *groups, const char *first, const char *second) {
    Texts kept = group_of(groups, first), other = group_of(groups, second);
    if (kept == other)
        return;
    FOR_EACH (const char, leaf, other)
        append(&kept, leaf);
    FOR_EACH (const char, leaf, kept)
        map_put(*groups, leaf, kept);
}

FusedGroups find_fused(const Family *family, Set leaves) {
    FusedGroups groups = NULL;
    Set renamed = NULL;
    FOR_EACH_KEY (leaf, leaves)
        group_of(&groups, leaf->key);
    /* Twice, since an engine may rename a module and then fuse it. */
    for (int pass = 0; pass < 2; pass++) {
        FOR_EACH (const char *, rule, family->fused) {
            bool applies = false;
            FOR_EACH (const char, part, rule)
                applies |= part_index > 0 && (in_set(leaves, part) || in_set(renamed, part));
            for (size_t i = 0; applies && i < arrlenu(rule); i++)
                unite(&groups, rule[1], rule[i]);
            if (applies)
                add_key(&renamed, rule[0]);
        }
    }
    return groups;
}

Texts unstored_parts(const Family *family, Set leaves) {
    Texts parts = NULL;
    FOR_EACH (const char *, rule, family->fused) {
        for (size_t i = 1; in_set(leaves, rule[0]) && i < arrlenu(rule); i++) {
            if (!in_set(leaves, rule[i]))
                add_once(&parts, rule[i]);
        }
    }
    return parts;
}

bool is_fused_before_another(const Family *family, const char *leaf) {
    FOR_EACH (const char *, rule, family->fused) {
        for (size_t i = 1; i + 1 < arrlenu(rule); i++) {
            if (equal(rule[i], leaf))
                return true;
        }
    }
    return false;
}
