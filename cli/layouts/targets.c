#include "targets.h"

#include "prefixes.h"

#define NO_NAME "re:$"

typedef struct Module {
    const char *name;
    const FormatGroup *group;
    enum {
        LINEAR,   /* or anything else that has a matrix for its weight */
        OTHER,    /* needs a mention only where it is named like a Linear */
        IMAGINED, /* an engine's name for something in the file */
    } kind;
} Module;

/* ---- The modules ---- */

/* Takes over the name. */
static void add_module(Modules *modules, char *name, const FormatGroup *group, unsigned kind) {
    if (add_key(&modules->names, name))
        append(&modules->all, NEW(Module, name, group, kind));
    else
        release(name);
}

/* Engines ask about a layer's experts under these names, whatever the file calls them. */
static void add_experts(Modules *modules, const char *block, const FormatGroup *group) {
    static const char *const leaves[] = {"gate_proj", "up_proj", "down_proj", "w1", "w2", "w3"};
    for (size_t i = 0; i < COUNT_OF(leaves); i++)
        add_module(modules, text("%s.mlp.experts.0.%s", block, leaves[i]), group, IMAGINED);
}

/* Of a block, and not of an expert. */
static const char *block_number(const char *module) {
    const char *number = first_number(module);
    return number == expert_number(module) ? NULL : number;
}

static char *block_of(const char *module) {
    const char *number = block_number(module);
    return number ? start_of(module, (size_t)(number - module) + strcspn(number, "."))
                  : text("%s", "model");
}

/* A layer's experts go together, so the first stands for all. */
static char *as_first_expert(char *module) {
    const char *number = expert_number(module);
    if (!number)
        return module;
    char *first = text("%.*s0%s", (int)(number - module), module, strchr(number, '.'));
    release(module);
    return first;
}

static void add_stored_module(Modules *modules, const Entry *entry) {
    /* A reader takes narrow values for plain ones only if `ignore` has their very name. */
    const bool is_narrow = entry->source->dtype->bits <= 8;
    char *module = is_narrow ? module_of(entry->name) : as_first_expert(module_of(entry->name));
    add_module(modules, module, entry->group,
               is_narrow || entry->source->shape.rank == 2 ? LINEAR : OTHER);
}

static void add_engines_names(Modules *modules, const Module *module) {
    if (module->group && is_language_head(modules->family, module->name))
        add_module(modules, text("%s", "lm_head"), module->group, IMAGINED);
    if (module->kind == LINEAR && expert_number(module->name))
        add_experts(modules, block_of(module->name), module->group);
}

static void add_stack(Modules *modules, const Entry *entry) {
    add_experts(modules, block_of(entry->name), NULL);
    if (entry->source->shape.rank == 3) {
        add_key(&modules->stacks, holder_of_stack(entry->source));
        add_key(&modules->stacks, entry->source->module);
    }
}

/* A pattern for a leaf would match a container of that name too. */
static void add_container(Modules *modules, const char *name) {
    Texts parts = split_text(name, ".");
    size_t length = 0, found = 0;
    for (size_t i = 0; i + 1 < arrlenu(parts); i++) {
        length += (i > 0) + strlen(parts[i]);
        found = map_get(modules->fused, parts[i]) ? length : found;
    }
    release_list(parts);
    if (found > 0)
        add_module(modules, start_of(name, found), NULL, OTHER);
}

static void add_towers(Modules *modules, Patterns patterns) {
    FOR_EACH (const char, piece, patterns) {
        if (!strpbrk(piece, "!^$"))
            append(&modules->towers, piece);
    }
}

Modules find_modules(const Output *output) {
    Modules modules = {.family = &output->model->family};
    FOR_EACH (const Entry, entry, output->entries) {
        if (ends_with(entry->name, ".weight"))
            add_stored_module(&modules, entry);
    }
    for (size_t i = 0, count = arrlenu(modules.all); i < count; i++)
        add_engines_names(&modules, modules.all[i]);
    FOR_EACH (const Entry, entry, output->entries) {
        if (!entry->out.scheme && may_hold_experts(entry->source) &&
            !expert_number(entry->source->module))
            add_stack(&modules, entry);
    }
    /* A tied head is not in the file. */
    add_module(&modules, text("%s", "lm_head"), NULL, LINEAR);

    Set leaves = NULL;
    FOR_EACH (const Module, module, modules.all)
        add_key(&leaves, leaf_of(module->name));
    modules.fused = find_fused(modules.family, leaves);
    for (size_t i = 0, count = arrlenu(modules.all); i < count; i++)
        add_container(&modules, modules.all[i]->name);
    add_towers(&modules, modules.family->roles[TOWER]);
    add_towers(&modules, modules.family->towers);
    return modules;
}

/* ---- Telling modules apart ---- */

typedef MAP(Set) SetsByName;

/* The modules that a pattern must spare: those in one format, or with NULL in any. */
typedef struct Spared {
    const Modules *modules;
    const FormatGroup *group;
    Set fused;           /* the names of their leaves' groups */
    SetsByName prefixes; /* by those names; they are found when first needed */
    bool has_tower;
} Spared;

static bool is_spared(const Spared *spared, const Module *module) {
    return spared->group ? module->group == spared->group : module->group != NULL;
}

static const char *fused_name(const Modules *modules, const Module *module) {
    return group_name(modules->fused, leaf_of(module->name));
}

static Spared find_spared(const Modules *modules, const FormatGroup *group) {
    Spared spared = {modules, .group = group};
    FOR_EACH (const Module, module, modules->all) {
        if (is_spared(&spared, module)) {
            add_key(&spared.fused, fused_name(modules, module));
            spared.has_tower |= matches(modules->towers, module->name);
        }
    }
    return spared;
}

static void add_under(SetsByName *sets, const char *name, const char *key) {
    Set set = map_get(*sets, name);
    add_key(&set, key);
    map_put(*sets, name, set);
}

static Set taken_prefixes(Spared *spared, const char *fused) {
    const Modules *modules = spared->modules;
    if (map_get(spared->prefixes, fused) || !in_set(spared->fused, fused))
        return map_get(spared->prefixes, fused);
    FOR_EACH (const Module, module, modules->all) {
        if (!is_spared(spared, module) || !equal(fused_name(modules, module), fused))
            continue;
        Texts prefixes = prefixes_of(modules->family, module->name);
        FOR_EACH (const char, prefix, prefixes)
            add_under(&spared->prefixes, fused, prefix);
        release_list(prefixes);
    }
    return map_get(spared->prefixes, fused);
}

/* Adds the module's leaf under the vaguest prefix that matches no spared module. */
static void tell_apart(SetsByName *found, Spared *spared, const Module *module) {
    const char *fused = fused_name(spared->modules, module);
    Set taken = taken_prefixes(spared, fused);
    if (!taken) {
        add_under(found, ANY_PARTS, fused);
        return;
    }
    Texts prefixes = prefixes_of(spared->modules->family, module->name);
    FOR_EACH (const char, prefix, prefixes) {
        if (!in_set(taken, prefix)) {
            add_under(found, prefix, fused);
            break;
        }
    }
    release_list(prefixes);
}

/* ---- Patterns ---- */

static char *leaves_pattern(const Modules *modules, const char *prefix, Set fused) {
    Texts leaves = NULL;
    FOR_EACH_KEY (name, fused) {
        FOR_EACH (const char, leaf, map_get(modules->fused, name->key))
            append(&leaves, as_regex(leaf));
    }
    return text("%s(%s)$", prefix, join_texts(leaves, "|"));
}

/* By any tower's name, as engines swap those. Some have vision_experts in the language model. */
static char *towers_pattern(Patterns towers) {
    Texts starts = NULL;
    FOR_EACH (const char, piece, towers)
        append(&starts, *piece == '.' ? as_regex(piece + 1) : text("[^.]*%s", as_regex(piece)));
    return text("(?!.*experts)" ANY_PARTS "(%s)", join_texts(starts, "|"));
}

/* Patterns for the modules that are not spared: all that may be Linears, or only those that a
 * pattern for the spared ones' leaves would match. */
static Texts other_patterns(Spared *spared, bool all, bool *has_towers) {
    const Modules *modules = spared->modules;
    SetsByName found = NULL;
    FOR_EACH (const Module, module, modules->all) {
        const bool collides = in_set(spared->fused, fused_name(modules, module));
        if (is_spared(spared, module) || !(collides || (all && module->kind != OTHER)))
            continue;
        /* In its own case, as an engine would match it. */
        if (!spared->has_tower && !strstr(module->name, "experts") &&
            matches_marked(modules->towers, text(".%s", module->name)))
            *has_towers = true;
        else
            tell_apart(&found, spared, module);
    }
    Texts patterns = NULL;
    if (*has_towers)
        append(&patterns, towers_pattern(modules->towers));
    FOR_EACH_KEY (prefix, found)
        append(&patterns, leaves_pattern(modules, prefix->key, prefix->value));
    return patterns;
}

static bool has_unnamed(const Spared *spared) {
    FOR_EACH (const char, leaf, spared->modules->family->unnamed) {
        if (in_set(spared->fused, group_name(spared->modules->fused, leaf)))
            return true;
    }
    return false;
}

Json *target_list(const Modules *modules, const FormatGroup *group) {
    Spared members = find_spared(modules, group);
    Texts others = other_patterns(&members, false, &(bool){false});
    const char *pattern = text("re:%s%s", others ? text("(?!%s)", join_texts(others, "|")) : "",
                               leaves_pattern(modules, ANY_PARTS, members.fused));
    Json *list = push(new_array(), new_string(pattern));
    return has_unnamed(&members) ? push(list, new_string(NO_NAME)) : list;
}

/* SGLang ignores a fused layer if `ignore` matches its parts, even where the file stores it fused,
 * and even with .linear after their names. So this spares those names too. */
char *untargeted_pattern(const Modules *modules, const Output *output) {
    Texts spared = NULL;
    FOR_EACH (const FormatGroup, group, output->groups) {
        FOR_EACH_ITEM (target, target_list(modules, group))
            append(&spared, without_suffix(string_of(target) + strlen("re:"), "$"));
    }
    const Spared quantized = find_spared(modules, NULL);
    Set leaves = NULL;
    FOR_EACH_KEY (leaf, modules->fused) {
        if (in_set(quantized.fused, leaf->value[0]))
            add_key(&leaves, leaf->key);
    }
    Texts parts = unstored_parts(modules->family, leaves);
    FOR_EACH (const char, part, parts)
        parts[part_index] = as_regex(part);
    if (parts)
        append(&spared, text(ANY_PARTS "(%s)", join_texts(parts, "|")));
    return text("re:(?!(%s)(\\.linear)?$).*", join_texts(spared, "|"));
}

Json *ignore_list(const Modules *modules) {
    Spared quantized = find_spared(modules, NULL);
    bool has_towers = false;
    Texts patterns = other_patterns(&quantized, true, &has_towers);
    Json *list = new_array();
    FOR_EACH (const Module, module, modules->all) {
        /* SGLang takes a plain name for the end of one, and all take "re:" for a pattern. */
        const bool ends_another =
            !strchr(module->name, '.') && in_set(quantized.fused, fused_name(modules, module));
        if (!module->group && module->kind == LINEAR && !ends_another &&
            !starts_with(module->name, "re:"))
            push(list, new_string(module->name));
    }
    FOR_EACH_KEY (stack, modules->stacks) {
        if (!starts_with(stack->key, "re:"))
            push(list, new_string(stack->key));
    }
    FOR_EACH (const char, pattern, patterns)
        push(list, new_string(text("re:%s", pattern)));
    /* Engines often build a tower's layers without names. */
    return has_towers && !has_unnamed(&quantized) ? push(list, new_string(NO_NAME)) : list;
}
