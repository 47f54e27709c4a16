#include "targets.h"

#include "engines.h"
#include "models/kin.h"
#include "models/names.h"
#include "places.h"

#define NO_NAME "re:$"

typedef struct Module {
    const char *name;
    const Scheme *scheme;
    enum {
        LINEAR,   /* or anything else that has a matrix for its weight */
        OTHER,    /* needs a mention only where it is named like a Linear */
        IMAGINED, /* an engine's name for something in the file */
    } kind;
} Module;

/* ---- The modules ---- */

/* Takes over the name. */
static void add_module(Modules *modules, Json *seen, char *name, const Scheme *scheme,
                       unsigned kind) {
    if (has_key(seen, name)) {
        release(name);
        return;
    }
    put(seen, name, NULL);
    append(&modules->all, NEW(Module, name, scheme, kind));
}

/* Engines ask about a layer's experts under these names, whatever the file calls them. */
static void add_experts(Modules *modules, Json *seen, const char *block, const Scheme *scheme) {
    static const char *const leaves[] = {"gate_proj", "up_proj", "down_proj", "w1", "w2", "w3"};
    for (size_t i = 0; i < COUNT_OF(leaves); i++)
        add_module(modules, seen, text("%s.mlp.experts.0.%s", block, leaves[i]), scheme, IMAGINED);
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

static void add_stored_module(Modules *modules, Json *seen, const Entry *entry) {
    /* A reader takes narrow values for plain ones only if `ignore` has their very name. */
    const bool is_narrow = entry->source->dtype->bits <= 8;
    char *module = is_narrow ? module_of(entry->name) : as_first_expert(module_of(entry->name));
    add_module(modules, seen, module, entry->out.scheme,
               is_narrow || entry->source->shape.rank == 2 ? LINEAR : OTHER);
}

static void add_engines_names(Modules *modules, Json *seen, const Module *module) {
    if (module->scheme && is_language_head(module->name))
        add_module(modules, seen, text("%s", "lm_head"), module->scheme, IMAGINED);
    if (module->kind == LINEAR && expert_number(module->name))
        add_experts(modules, seen, block_of(module->name), module->scheme);
}

static void add_stack(Modules *modules, Json *seen, const Entry *entry) {
    add_experts(modules, seen, block_of(entry->name), NULL);
    if (entry->source->shape.rank == 3)
        put(put(modules->stacks, holder_of_stack(entry->source), NULL), module_of(entry->name),
            NULL);
}

/* A pattern for a leaf would match a container of that name too. */
static void add_container(Modules *modules, Json *seen, const Json *leaves, const char *name) {
    List parts = split_text(name, ".");
    size_t length = 0, found = 0;
    for (size_t i = 0; i + 1 < parts.count; i++) {
        length += (i > 0) + strlen(parts.items[i]);
        found = has_key(leaves, parts.items[i]) ? length : found;
    }
    release_list(&parts);
    if (found > 0)
        add_module(modules, seen, start_of(name, found), NULL, OTHER);
}

Modules find_modules(const Output *output) {
    Modules modules = {&output->model->family, .kin = new_object(), .stacks = new_object()};
    Json *seen = new_object();
    FOR_EACH (const Entry, entry, output->entries) {
        if (ends_with(entry->name, ".weight"))
            add_stored_module(&modules, seen, entry);
    }
    for (size_t i = 0, count = modules.all.count; i < count; i++)
        add_engines_names(&modules, seen, modules.all.items[i]);
    FOR_EACH (const Entry, entry, output->entries) {
        if (!entry->out.scheme && may_hold_experts(entry->source) && !is_expert(entry))
            add_stack(&modules, seen, entry);
    }
    /* A tied head is not in the file. */
    add_module(&modules, seen, text("%s", "lm_head"), NULL, LINEAR);

    FOR_EACH (const Module, module, modules.all)
        put(modules.kin, leaf_of(module->name), NULL);
    find_kin(modules.family, modules.kin);
    for (size_t i = 0, count = modules.all.count; i < count; i++)
        add_container(&modules, seen, modules.kin, ((Module *)modules.all.items[i])->name);
    release_json(seen);
    return modules;
}

/* ---- Telling modules apart ---- */

/* The modules that a pattern must spare: those in one scheme, or with NULL in any. */
typedef struct Spared {
    const Modules *modules;
    const Scheme *scheme;
    Json *places; /* the name of their kin -> their places, which are found when first needed */
    bool has_tower;
} Spared;

static bool is_spared(const Spared *spared, const Module *module) {
    return spared->scheme ? module->scheme == spared->scheme : module->scheme != NULL;
}

static const char *kin_name_of(const Modules *modules, const Module *module) {
    return kin_name(modules->kin, leaf_of(module->name));
}

static const char *tower_fragments(const Family *family) {
    const Role *role = roles;
    while (role->kind != TOWER)
        role++;
    return text("%s %s", role->fragments, family->towers);
}

static Spared find_spared(const Modules *modules, const Scheme *scheme) {
    Spared spared = {modules, scheme, .places = new_object()};
    const char *towers = tower_fragments(modules->family);
    FOR_EACH (const Module, module, modules->all) {
        if (is_spared(&spared, module)) {
            put(spared.places, kin_name_of(modules, module), NULL);
            spared.has_tower |= has_fragment(towers, module->name);
        }
    }
    return spared;
}

static const Json *taken_places(const Spared *spared, const char *kin) {
    const Modules *modules = spared->modules;
    if (value_at(spared->places, kin) || !has_key(spared->places, kin))
        return value_at(spared->places, kin);
    Json *taken = object_at(spared->places, kin);
    FOR_EACH (const Module, module, modules->all) {
        if (!is_spared(spared, module) || !equal(kin_name_of(modules, module), kin))
            continue;
        List places = places_of(modules->family, module->name);
        FOR_EACH (const char, place, places)
            put(taken, place, NULL);
        release_list(&places);
    }
    return taken;
}

/* Adds to `found`, which is place -> the names of kin, the vaguest that no spared module is in. */
static void place_apart(Json *found, const Spared *spared, const Module *module) {
    const char *kin = kin_name_of(spared->modules, module);
    const Json *taken = taken_places(spared, kin);
    if (!taken) {
        put(object_at(found, ANY_PARTS), kin, NULL);
        return;
    }
    List places = places_of(spared->modules->family, module->name);
    FOR_EACH (const char, place, places) {
        if (!has_key(taken, place)) {
            put(object_at(found, place), kin, NULL);
            break;
        }
    }
    release_list(&places);
}

/* ---- Patterns ---- */

static char *leaves_pattern(const Modules *modules, const char *place, const Json *kin_names) {
    List leaves = {0};
    FOR_EACH_MEMBER (name, kin_names) {
        const Json *kin = value_at(modules->kin, name.key);
        for (size_t i = 0; i < length_of(kin); i++)
            append(&leaves, as_regex(string_of(item_at(kin, i))));
    }
    return text("%s(%s)$", place, join_texts(&leaves, "|"));
}

/* By any tower's name, as engines swap those. Some have vision_experts in the language model. */
static char *towers_pattern(const Family *family) {
    const List fragments = split_text(tower_fragments(family), " ");
    List starts = {0};
    FOR_EACH (const char, fragment, fragments)
        append(&starts,
               *fragment == '.' ? as_regex(fragment + 1) : text("[^.]*%s", as_regex(fragment)));
    return text("(?!.*experts)" ANY_PARTS "(%s)", join_texts(&starts, "|"));
}

/* Patterns for the modules that are not spared: all that may be Linears, or only those that a
 * pattern for the spared ones' leaves would match. */
static List other_patterns(const Spared *spared, bool all, bool *has_towers) {
    const Modules *modules = spared->modules;
    const char *towers = tower_fragments(modules->family);
    Json *found = new_object();
    FOR_EACH (const Module, module, modules->all) {
        const bool collides = has_key(spared->places, kin_name_of(modules, module));
        if (is_spared(spared, module) || !(collides || (all && module->kind != OTHER)))
            continue;
        if (!spared->has_tower && !strstr(module->name, "experts") &&
            has_exact_fragment(towers, module->name))
            *has_towers = true;
        else
            place_apart(found, spared, module);
    }
    List patterns = {0};
    if (*has_towers)
        append(&patterns, towers_pattern(modules->family));
    FOR_EACH_MEMBER (place, found)
        append(&patterns, leaves_pattern(modules, place.key, place.value));
    return patterns;
}

static bool has_unnamed(const Spared *spared) {
    const Modules *modules = spared->modules;
    FOR_EACH_MEMBER (leaf, modules->kin) {
        if (has_word(modules->family->unnamed, leaf.key) &&
            has_key(spared->places, kin_name(modules->kin, leaf.key)))
            return true;
    }
    return false;
}

Json *target_list(const Modules *modules, const Scheme *scheme) {
    const Spared members = find_spared(modules, scheme);
    const List others = other_patterns(&members, false, &(bool){false});
    const char *pattern =
        text("re:%s%s", others.count ? text("(?!%s)", join_texts(&others, "|")) : "",
             leaves_pattern(modules, ANY_PARTS, members.places));
    Json *list = push(new_array(), new_string(pattern));
    return has_unnamed(&members) ? push(list, new_string(NO_NAME)) : list;
}

/* SGLang ignores a fused layer if `ignore` matches its parts, even where the file stores it fused,
 * and even with .linear after their names. So this spares those names too. */
char *untargeted_pattern(const Modules *modules, const List *schemes) {
    List spared = {0};
    FOR_EACH (const Scheme, scheme, *schemes) {
        const Json *targets = target_list(modules, scheme);
        for (size_t i = 0; i < length_of(targets); i++)
            append(&spared, without_suffix(string_of(item_at(targets, i)) + strlen("re:"), "$"));
    }
    const Spared quantized = find_spared(modules, NULL);
    Json *leaves = new_object();
    FOR_EACH_MEMBER (leaf, modules->kin) {
        if (has_key(quantized.places, kin_name(modules->kin, leaf.key)))
            put(leaves, leaf.key, NULL);
    }
    const List parts = unstored_parts(modules->family, leaves);
    if (parts.count > 0)
        append(&spared, text(ANY_PARTS "(%s)", join_texts(&parts, "|")));
    return text("re:(?!(%s)(\\.linear)?$).*", join_texts(&spared, "|"));
}

Json *ignore_list(const Modules *modules) {
    const Spared quantized = find_spared(modules, NULL);
    bool has_towers = false;
    const List patterns = other_patterns(&quantized, true, &has_towers);
    Json *list = new_array();
    FOR_EACH (const Module, module, modules->all) {
        /* SGLang takes a plain name for the end of one, and all take "re:" for a pattern. */
        const bool ends_another =
            !strchr(module->name, '.') && has_key(quantized.places, kin_name_of(modules, module));
        if (!module->scheme && module->kind == LINEAR && !ends_another &&
            !starts_with(module->name, "re:"))
            push(list, new_string(module->name));
    }
    FOR_EACH_MEMBER (stack, modules->stacks) {
        if (!starts_with(stack.key, "re:"))
            push(list, new_string(stack.key));
    }
    FOR_EACH (const char, pattern, patterns)
        push(list, new_string(text("re:%s", pattern)));
    /* Engines often build a tower's layers without names. */
    return has_towers && !has_unnamed(&quantized) ? push(list, new_string(NO_NAME)) : list;
}
