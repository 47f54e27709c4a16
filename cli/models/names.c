#include "names.h"

#include <ctype.h>

enum { MAX_FRAGMENT = 100 };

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

static char *marked(const char *module) {
    char *name = text("^.%s$", module);
    for (char *c = name; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return name;
}

static bool holds_any(const char *name, const char *fragments) {
    for (size_t length; fragments && *fragments; fragments += length + (fragments[length] == ' ')) {
        char fragment[MAX_FRAGMENT + 1] = "";
        length = strcspn(fragments, " ");
        if (length > 0 && strstr(name, memcpy(fragment, fragments, MIN(length, MAX_FRAGMENT))))
            return true;
    }
    return false;
}

bool has_fragment(const char *fragments, const char *module) {
    char *name = marked(module);
    const bool found = holds_any(name, fragments);
    release(name);
    return found;
}

bool has_exact_fragment(const char *fragments, const char *module) {
    char *name = text("^.%s$", module);
    const bool found = holds_any(name, fragments);
    release(name);
    return found;
}

const Role *find_role(const char *module) {
    char *name = marked(module);
    const Role *role = roles;
    while (role->fragments && !holds_any(name, role->fragments))
        role++;
    release(name);
    return role->fragments ? role : NULL;
}

bool is_language_head(const char *module) {
    const Role *role = find_role(module);
    return role && role->kind == HEAD && !strstr(module, "lm_head."); /* which holds the head */
}
