#include "exclusions.h"

#include <stdio.h>

#include "engines.h"
#include "models/kin.h"
#include "models/names.h"

static bool is_matrix(const Entry *entry) {
    return entry->source->shape.rank == 2 && ends_with(entry->name, ".weight");
}

static Json *all_kin(const Output *output) {
    Json *kin = new_object();
    FOR_EACH (const Entry, entry, output->entries) {
        char *module = module_of(entry->name);
        if (is_matrix(entry))
            put(kin, leaf_of(module), NULL);
        release(module);
    }
    find_kin(&output->model->family, kin);
    return kin;
}

/* Takes over the name. */
static void add_name(Json *names, char *name) {
    put(names, name, NULL);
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

static void add_names(Json *names, const Json *kin, const Entry *entry) {
    static const char *const usual[] = {"mlp.experts", "moe.experts"};
    char *module = module_of(entry->name), *holder = holder_of(entry, module);
    const char *leaf = leaf_of(module), *block = holder ? first_number(holder) : NULL;
    const bool has_experts = holder && (strstr(holder, "expert") || strstr(holder, "moe"));
    /* An engine's usual names, whatever the file's. */
    for (size_t i = 0; block && has_experts && i < COUNT_OF(usual); i++)
        add_name(names, text("%.*s.%s", (int)(block - holder + (ptrdiff_t)strcspn(block, ".")),
                             holder, usual[i]));
    if (holder)
        add_name(names, holder);
    if (holder && entry->source->shape.rank == 3)
        put(names, module, NULL);
    const Json *leaves = !holder && is_matrix(entry) ? value_at(kin, leaf) : NULL;
    for (size_t i = 0; i < length_of(leaves); i++)
        add_name(names,
                 text("%.*s%s", (int)(leaf - module), module, string_of(item_at(leaves, i))));
    const char *mamba = leaves ? strstr(module, ".mamba.") : NULL;
    if (mamba) /* which engines call the mixer */
        add_name(names,
                 text("%.*s.mixer%s", (int)(mamba - module), module, strchr(mamba + 1, '.')));
    release(module);
}

Json *names_in_scheme(const Output *output, const Scheme *scheme) {
    Json *names = new_object(), *kin = all_kin(output);
    FOR_EACH (const Entry, entry, output->entries) {
        if (entry->out.scheme == scheme)
            add_names(names, kin, entry);
    }
    release_json(kin);
    return names;
}

/* A tied head is not in the file, and engines have one name for any. */
static Json *wide_keys(const Output *output) {
    bool quantizes_head = false;
    FOR_EACH (const Entry, entry, output->entries) {
        char *module = module_of(entry->name);
        quantizes_head |= entry->out.scheme && is_language_head(module);
        release(module);
    }
    Json *names = names_in_scheme(output, NULL);
    /* An engine's name for a wide module may be the file's for a quantized one. */
    const List used = schemes_used(output);
    FOR_EACH (const Scheme, scheme, used) {
        FOR_EACH_MEMBER (name, names_in_scheme(output, scheme))
            remove_key(names, name.key);
    }
    return quantizes_head ? names : put(names, "lm_head", NULL);
}

/* ---- Outlasting a loader's renaming ---- */

/* The quantized modules' names, and all that they are made of. */
typedef struct Quantized {
    Json *parts, *starts; /* each part, and each name cut short within its leaf */
    Json *tails;          /* each name from its block's number on */
    const char *text;     /* of the parts */
} Quantized;

static Quantized survey(const Output *output) {
    Quantized found = {new_object(), new_object(), .tails = new_object()};
    const List used = schemes_used(output);
    FOR_EACH (const Scheme, scheme, used) {
        FOR_EACH_MEMBER (name, names_in_scheme(output, scheme)) {
            List parts = split_text(name.key, ".");
            FOR_EACH (const char, part, parts)
                put(found.parts, part, NULL);
            release_list(&parts);
            for (const char *c = leaf_of(name.key); *c; c++)
                add_name(found.starts, start_of(name.key, (size_t)(c - name.key)));
            if (first_number(name.key))
                put(found.tails, first_number(name.key), NULL);
        }
    }
    found.text = compact_json(found.parts);
    return found;
}

/* A new string: the outermost part that only wide modules have, or NULL. It outlasts the renaming
 * of the rest, and covers a whole tower. */
static char *own_part(const Quantized *quantized, const Family *family, const char *name) {
    List parts = split_text(name, ".");
    char *own = NULL;
    FOR_EACH (const char, part, parts) {
        const bool is_leaf = part_index + 1 == parts.count;
        if (own || is_number(part) || has_key(quantized->parts, part) ||
            has_word(family->containers, part) || (!is_leaf && equal(part, "experts")))
            continue;
        if (is_leaf || !strstr(quantized->text, part))
            own = text("%s", part);
    }
    release_list(&parts);
    return own;
}

/* The name from its block's number on, if no quantized module ends so. Engines move a language
 * model's blocks to model.layers, wherever the file has them. */
static const char *own_tail(const Quantized *quantized, const char *name) {
    const char *tail = first_number(name);
    return tail && !starts_with(name, "model.layers.") && !has_key(quantized->tails, tail) ? tail
                                                                                           : NULL;
}

static Json *as_array(const Json *keys) {
    Json *list = new_array();
    FOR_EACH_MEMBER (each, keys)
        push(list, new_string(each.key));
    return list;
}

/* SGLang looks for each of these among the parts of its own name for a module. */
Json *wide_names(const Output *output) {
    const Quantized quantized = survey(output);
    Json *names = new_object();
    FOR_EACH_MEMBER (name, wide_keys(output)) {
        char *part = own_part(&quantized, &output->model->family, name.key);
        const char *tail = own_tail(&quantized, name.key);
        put(names, name.key, NULL);
        if (part && !equal(part, leaf_of(name.key)))
            put(names, part, NULL);
        else if (tail)
            add_name(names, text("model.layers.%s", tail));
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
    Json *globs = new_object();
    FOR_EACH_MEMBER (name, wide_keys(output)) {
        /* vLLM also looks for a plain name within its own, so mlp.gate would take mlp.gate_proj. */
        const bool is_inside = has_key(quantized.starts, name.key) ||
                               (!strchr(name.key, '.') && strstr(quantized.text, name.key));
        char *part = own_part(&quantized, &output->model->family, name.key);
        const char *tail = own_tail(&quantized, name.key);
        add_name(globs, is_inside ? whole_glob(name.key) : as_glob(name.key));
        if (part)
            add_name(globs, equal(part, leaf_of(name.key)) ? text("*.%s", as_glob(part))
                                                           : text("*%s.*", as_glob(part)));
        else if (tail)
            add_name(globs, text("*.%s", as_glob(tail)));
        /* SGLang may build each expert as Linears. */
        if (ends_with(name.key, ".experts"))
            add_name(globs, text("%s.*", as_glob(name.key)));
        release(part);
    }
    return as_array(globs);
}

const char *listing_refusal(const Output *output) {
    if (output->model->family.traits & RENAMED)
        return "engines rename this model's modules, and this layout can only list names; use "
               "--layout compressed-tensors";
    return engines_refusal(output);
}
