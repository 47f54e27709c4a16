#include "kin.h"

static Json *kin_of(Json *leaves, const char *leaf) {
    if (!value_at(leaves, leaf))
        put(leaves, leaf, push(new_array(), new_string(leaf)));
    return value_at(leaves, leaf);
}

static void unite(Json *leaves, const char *first, const char *second) {
    Json *kept = kin_of(leaves, first), *other = retain_json(kin_of(leaves, second));
    for (size_t i = 0; other != kept && i < length_of(other); i++) {
        push(kept, retain_json(item_at(other, i)));
        put(leaves, string_of(item_at(other, i)), retain_json(kept));
    }
    release_json(other);
}

void find_kin(const Family *family, Json *leaves) {
    /* The names that the checkpoint's modules have, or get from a loader. */
    Json *in_use = new_object();
    FOR_EACH_MEMBER (leaf, leaves) {
        kin_of(leaves, leaf.key);
        put(in_use, leaf.key, NULL);
    }
    const List rules = split_text(family->joined, " ");
    /* Twice, since a loader may rename a module and then join it. */
    for (int pass = 0; pass < 2; pass++) {
        FOR_EACH (const char, rule, rules) {
            List names = split_text(rule, "=+");
            bool applies = false;
            FOR_EACH (const char, part, names)
                applies |= part_index > 0 && has_key(in_use, part);
            for (size_t i = 0; applies && i < names.count; i++)
                unite(leaves, names.items[1], names.items[i]);
            if (applies)
                put(in_use, names.items[0], NULL);
            release_list(&names);
        }
    }
    release_json(in_use);
}

List unstored_parts(const Family *family, const Json *leaves) {
    const List rules = split_text(family->joined, " ");
    List parts = {0};
    FOR_EACH (const char, rule, rules) {
        const List names = split_text(rule, "=+");
        for (size_t i = 1; has_key(leaves, names.items[0]) && i < names.count; i++) {
            if (!has_key(leaves, names.items[i]))
                add_once(&parts, names.items[i]);
        }
    }
    return parts;
}

bool is_joined_before_another(const Family *family, const char *leaf) {
    const size_t length = strlen(leaf);
    for (const char *at = family->joined; (at = strpbrk(at, "=+")); at++) {
        if (strncmp(at + 1, leaf, length) == 0 && at[1 + length] == '+')
            return true;
    }
    return false;
}
