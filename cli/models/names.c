#include "names.h"

#include <ctype.h>

static const char *next_part(const char *part) {
    const char *dot = strchr(part, '.');
    return dot ? dot + 1 : NULL;
}

bool is_number(const char *part) {
    const size_t digits = strspn(part, "0123456789");
    return digits > 0 && (part[digits] == '.' || part[digits] == '\0');
}

const char *leaf_of(const char *module) {
    const char *leaf = module;
    for (const char *part = module; part; part = next_part(part))
        leaf = is_number(part) ? leaf : part;
    return leaf;
}

char *without_parts(const char *name, size_t count) {
    size_t length = strlen(name);
    while (length > 0 && count > 0)
        count -= name[--length] == '.';
    return start_of(name, length);
}

const char *first_number(const char *module) {
    const char *part = module, *leaf = leaf_of(module);
    while (part != leaf && !is_number(part))
        part = next_part(part);
    return part == leaf ? NULL : part;
}

const char *last_number(const char *module) {
    const char *number = NULL, *leaf = leaf_of(module);
    for (const char *part = module; part != leaf; part = next_part(part))
        number = is_number(part) ? part : number;
    return number;
}

const char *expert_number(const char *module) {
    const char *number = last_number(module);
    const size_t length = strlen("experts.");
    return number && (size_t)(number - module) >= length && starts_with(number - length, "experts.")
               ? number
               : NULL;
}

const char shared_experts[] = "shared_expert shared_experts shared_mlp";

const char *shared_expert_part(const char *module) {
    const char *found = NULL;
    for (const char *part = next_part(module); part && !found; part = next_part(part)) {
        if (!starts_with(part, "shared_") || !strchr(part, '.'))
            continue;
        char *name = start_of(part, strcspn(part, "."));
        found = has_word(shared_experts, name) ? part : NULL;
        release(name);
    }
    return found;
}

bool has_word(const char *words, const char *word) {
    const size_t length = strlen(word);
    for (const char *at = words; at && length > 0 && (at = strstr(at, word)); at++) {
        if ((at == words || at[-1] == ' ') && (at[length] == ' ' || at[length] == '\0'))
            return true;
    }
    return false;
}

bool add_pattern(Patterns *patterns, const char *glob) {
    const bool is_negated = *glob == '!', has_start = glob[is_negated] != '*';
    const char *rest = glob + is_negated + !has_start, *core = without_suffix(rest, "*");
    append(patterns, in_lower_case(text("%s%s%s%s", is_negated ? "!" : "", has_start ? "^." : "",
                                        core, ends_with(rest, "*") ? "" : "$")));
    return !strpbrk(core, "*?[");
}

char *marked_name(const char *module) {
    const size_t length = strlen(module);
    char *name = memcpy(allocate(length + sizeof "^.$"), "^.", sizeof "^.");
    for (size_t i = 0; i < length; i++)
        name[2 + i] = (char)tolower((unsigned char)module[i]);
    name[2 + length] = '$';
    return name;
}

bool matches_marked(Patterns patterns, const char *marked) {
    for (size_t i = arrlenu(patterns); i-- > 0;) {
        const bool is_negated = *patterns[i] == '!';
        if (strstr(marked, patterns[i] + is_negated))
            return !is_negated;
    }
    return false;
}

bool matches(Patterns patterns, const char *module) {
    char *name = patterns ? marked_name(module) : NULL;
    const bool found = name && matches_marked(patterns, name);
    release(name);
    return found;
}
