#include "exclusions.h"

#include <stdio.h>

#include "models/fused.h"

static bool is_matrix(const Entry *entry) {
    return entry->source->shape.rank == 2 && ends_with(entry->name, ".weight");
}

/* Takes over the name. */
static void add_name(Set *names, char *name) {
    add_key(names, name);
    release(name);
}

/* The module that holds the entry's experts, or NULL. */
static char *holder_of(const Entry *entry, const char *module) {
    const char *number = is_matrix(entry) ? expert_number(module) : NULL;
    if (number)
        return start_of(module, (size_t)(number - module) - 1);
    return entry->source->shape.rank == 3 && may_hold_experts(entry->source)
               ? holder_of_stack(entry->source)
               : experts_module(entry->source);
}

static void add_names(Set *names, FusedGroups fused, const Entry *entry) {
    static const char *const usual[] = {"mlp.experts", "moe.experts"};
    const char *module = entry->source->module;
    char *holder = holder_of(entry, module);
    const char *leaf = leaf_of(module), *block = holder ? first_number(holder) : NULL;
    const bool has_experts = holder && (strstr(holder, "expert") || strstr(holder, "moe"));
    /* An engine's usual names, whatever the file's. */
    for (size_t i = 0; block && has_experts && i < COUNT_OF(usual); i++)
        add_name(names, text("%.*s.%s", (int)(block - holder + (ptrdiff_t)strcspn(block, ".")),
                             holder, usual[i]));
    if (holder)
        add_name(names, holder);
    if (holder && entry->source->shape.rank == 3)
        add_key(names, module);
    Texts leaves = !holder && is_matrix(entry) ? map_get(fused, leaf) : NULL;
    FOR_EACH (const char, other, leaves)
        add_name(names, text("%.*s%s", (int)(leaf - module), module, other));
    const char *mamba = leaves ? strstr(module, ".mamba.") : NULL;
    if (mamba) /* which engines call the mixer */
        add_name(names,
                 text("%.*s.mixer%s", (int)(mamba - module), module, strchr(mamba + 1, '.')));
}

Set names_in_group(const Output *output, const FormatGroup *group) {
    Set names = NULL, leaves = NULL;
    FOR_EACH (const Entry, entry, output->entries) {
        if (is_matrix(entry))
            add_key(&leaves, leaf_of(entry->source->module));
    }
    FusedGroups fused = find_fused(&output->model->family, leaves);
    FOR_EACH (const Entry, entry, output->entries) {
        if (entry->group == group)
            add_names(&names, fused, entry);
    }
    return names;
}

/* ---- Outlasting a loader's renaming ---- */

/* The quantized modules' names, and all that they are made of. */
typedef struct Quantized {
    Set names;
    Set parts, starts; /* each part, and each name cut short within its leaf */
    Set tails;         /* each name from its block's number on */
} Quantized;

static Quantized survey(const Output *output) {
    Quantized found = {0};
    FOR_EACH (const FormatGroup, group, output->groups) {
        FOR_EACH_KEY (each, names_in_group(output, group)) {
            const char *name = each->key;
            Texts parts = split_text(name, ".");
            add_key(&found.names, name);
            FOR_EACH (const char, part, parts)
                add_key(&found.parts, part);
            release_list(parts);
            for (const char *c = leaf_of(name); *c; c++)
                add_name(&found.starts, start_of(name, (size_t)(c - name)));
            if (first_number(name))
                add_key(&found.tails, first_number(name));
        }
    }
    return found;
}

static bool is_within_a_part(const Quantized *quantized, const char *piece) {
    FOR_EACH_KEY (part, quantized->parts) {
        if (strstr(part->key, piece))
            return true;
    }
    return false;
}

/* An engine's name for a wide module may be the file's for a quantized one. A tied head is not in
 * the file, and engines have one name for any. */
static Texts wide_modules(const Output *output, const Quantized *quantized) {
    Texts names = NULL;
    FOR_EACH_KEY (name, names_in_group(output, NULL)) {
        if (!in_set(quantized->names, name->key))
            append(&names, name->key);
    }
    FOR_EACH (const Entry, entry, output->entries) {
        if (entry->group && is_language_head(&output->model->family, entry->source->module))
            return names;
    }
    add_once(&names, "lm_head");
    return names;
}

/* A new string: the outermost part that only wide modules have, or NULL. It outlasts the renaming
 * of the rest, and covers a whole tower. */
static char *own_part(const Quantized *quantized, const Family *family, const char *name) {
    Texts parts = split_text(name, ".");
    char *own = NULL;
    FOR_EACH (const char, part, parts) {
        const bool is_leaf = part_index + 1 == arrlenu(parts);
        if (own || is_number(part) || in_set(quantized->parts, part) ||
            has_text(family->containers, part) || (!is_leaf && equal(part, "experts")))
            continue;
        if (is_leaf || !is_within_a_part(quantized, part))
            own = text("%s", part);
    }
    release_list(parts);
    return own;
}

/* The name from its block's number on, if no quantized module ends so. Engines move a language
 * model's blocks to model.layers, wherever the file has them. */
static const char *own_tail(const Quantized *quantized, const char *name) {
    const char *tail = first_number(name);
    return tail && !starts_with(name, "model.layers.") && !in_set(quantized->tails, tail) ? tail
                                                                                          : NULL;
}

static Json *as_array(Set keys) {
    Json *list = new_array();
    FOR_EACH_KEY (each, keys)
        push(list, new_string(each->key));
    return list;
}

/* SGLang looks for each of these among the parts of its own name for a module. */
Json *wide_names(const Output *output) {
    const Quantized quantized = survey(output);
    Set names = NULL;
    FOR_EACH (const char, name, wide_modules(output, &quantized)) {
        char *part = own_part(&quantized, &output->model->family, name);
        const char *tail = own_tail(&quantized, name);
        add_key(&names, name);
        if (part && !equal(part, leaf_of(name)))
            add_key(&names, part);
        else if (tail)
            add_name(&names, text("model.layers.%s", tail));
        release(part);
    }
    return as_array(names);
}

/* ---- Globs ---- */

static char *as_glob(const char *name) {
    char *glob = allocate(3 * strlen(name) + 1), *end = glob;
    for (; *name; name++)
        end += sprintf(end, strchr("*?[", *name) ? "[%c]" : "%c", *name);
    return glob;
}

/* A glob that is inside no other name. */
static char *whole_glob(const char *name) {
    const size_t last = strlen(name) - (*name != '\0');
    return strchr(name, '.') ? text("*%s", as_glob(name))
                             : text("%s[%s]", as_glob(start_of(name, last)), name + last);
}

Json *wide_globs(const Output *output) {
    const Quantized quantized = survey(output);
    Set globs = NULL;
    FOR_EACH (const char, name, wide_modules(output, &quantized)) {
        /* vLLM also looks for a plain name within its own, so mlp.gate would take mlp.gate_proj. */
        const bool is_inside = in_set(quantized.starts, name) ||
                               (!strchr(name, '.') && is_within_a_part(&quantized, name));
        char *part = own_part(&quantized, &output->model->family, name);
        const char *tail = own_tail(&quantized, name);
        add_name(&globs, is_inside ? whole_glob(name) : as_glob(name));
        if (part)
            add_name(&globs, equal(part, leaf_of(name)) ? text("*.%s", as_glob(part))
                                                        : text("*%s.*", as_glob(part)));
        else if (tail)
            add_name(&globs, text("*.%s", as_glob(tail)));
        /* SGLang may build each expert as Linears. */
        if (ends_with(name, ".experts"))
            add_name(&globs, text("%s.*", as_glob(name)));
        release(part);
    }
    return as_array(globs);
}
