#include "prefixes.h"

#define PARTS_WITHOUT_NUMBERS "(\\D[^.]*\\.)*"
#define NOT_AN_EXPERT "(?!.*experts\\.\\d)"

/* How many parts before a block's number may tell it from another block with that number. */
enum { MAX_SCOPE = 4 };

/* The parts of a name above its leaf, as patterns. */
typedef struct Path {
    const Family *family;
    Texts parts;
    size_t end, block; /* the index of the block's number, or else `end` */
    bool is_expert;
} Path;

static Path path_of(const Family *family, const char *name) {
    char *above = start_of(name, (size_t)(leaf_of(name) - name));
    Path path = {family, split_text(above, "."), .is_expert = expert_number(name)};
    release(above);
    path.end = path.block = arrlenu(path.parts) - 1;
    for (size_t i = path.end; i-- > 0;) {
        const char *part = path.parts[i];
        const bool counts_experts =
            is_number(part) && i > 0 && ends_with(path.parts[i - 1], "experts");
        path.block = is_number(part) && !counts_experts ? i : path.block;
        path.parts[i] = counts_experts ? text("%s", "\\d+") : as_regex(part);
        release((char *)part);
    }
    return path;
}

static bool is_word(const char *part) { return !is_number(part) && !equal(part, "\\d+"); }

/* The prefix, and then the parts from `first` up to `end`. */
static char *spell_out(const char *prefix, const Path *path, size_t first, size_t end) {
    Texts parts = NULL;
    append(&parts, prefix);
    for (size_t i = first; i < end; i++) {
        append(&parts, path->parts[i]);
        append(&parts, "\\.");
    }
    char *pattern = join_texts(parts, "");
    arrfree(parts);
    return pattern;
}

/* Prefixes within `scope`, which covers the parts before `first`. Those that name containers, which
 * loaders rename, are `fragile`. */
static void add_prefixes(Texts *prefixes, Texts *fragile, const Path *path, const char *scope,
                         size_t first) {
    append(prefixes, text("%s" ANY_PARTS, scope));
    if (!path->is_expert)
        append(prefixes, text("%s" NOT_AN_EXPERT ANY_PARTS, scope));
    for (size_t i = first; i < path->end; i++) {
        const char *part = path->parts[i];
        if (has_word(shared_experts, part)) /* loaders swap these names */
            append(prefixes, text("%s" ANY_PARTS "shared_(experts?|mlp)\\." ANY_PARTS, scope));
        if (is_word(part) && !has_text(path->family->containers, part))
            append(prefixes, text("%s" ANY_PARTS "%s\\." ANY_PARTS, scope, part));
    }
    const char *parent = first < path->end ? path->parts[path->end - 1] : NULL;
    if (parent && has_word("attn self_attn attention", parent))
        append(fragile, text("%s" ANY_PARTS "(attn|self_attn|attention)\\.", scope));
    if (parent && is_word(parent))
        append(fragile, text("%s" ANY_PARTS "%s\\.", scope, parent));
    if (first > 0)
        append(fragile, spell_out(scope, path, first, path->end));
}

Texts prefixes_of(const Family *family, const char *name) {
    Path path = path_of(family, name);
    Texts prefixes = NULL, fragile = NULL;
    add_prefixes(&prefixes, &fragile, &path, "", 0);
    for (size_t before = 0; path.block < path.end && before <= MIN(path.block, MAX_SCOPE);
         before++) {
        char *scope = spell_out(before ? ANY_PARTS : PARTS_WITHOUT_NUMBERS, &path,
                                path.block - before, path.block + 1);
        add_prefixes(&prefixes, &fragile, &path, scope, path.block + 1);
        release(scope);
    }
    FOR_EACH (const char, prefix, fragile)
        append(&prefixes, prefix);
    append(&prefixes, spell_out("", &path, 0, path.end));
    arrfree(fragile);
    release_list(path.parts);
    return prefixes;
}
