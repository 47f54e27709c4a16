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
    const char *number = is_matrix(entry) ? expert_number(module) : NULL,
               *part = strstr(module, "experts.");
    char *stacked = experts_module(entry->source);
    if (stacked || number)
        return stacked ? stacked : start_of(module, (size_t)(number - module) - 1);
    return part && entry->source->shape.rank == 3
               ? start_of(module, (size_t)(part - module) + strlen("experts"))
               : NULL;
}

static void add_names(Json *names, const Json *kin, const Entry *entry) {
    char *module = module_of(entry->name), *holder = holder_of(entry, module);
    const char *leaf = leaf_of(module), *block = holder ? first_number(holder) : NULL;
    if (block) /* an engine's usual name, whatever the file's */
        add_name(names, text("%.*s.mlp.experts",
                             (int)(block - holder + (ptrdiff_t)strcspn(block, ".")), holder));
    if (holder)
        add_name(names, holder);
    const Json *leaves = !holder && is_matrix(entry) ? value_at(kin, leaf) : NULL;
    for (size_t i = 0; i < length_of(leaves); i++)
        add_name(names,
                 text("%.*s%s", (int)(leaf - module), module, string_of(item_at(leaves, i))));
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

Json *wide_names(const Output *output) {
    Json *list = new_array();
    FOR_EACH_MEMBER (name, wide_keys(output))
        push(list, new_string(name.key));
    return list;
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

/* The quantized modules' names, and all that they are made of. */
typedef struct Quantized {
    Json *parts, *starts; /* each part, and each name cut short within its leaf */
    const char *text;     /* of the parts */
} Quantized;

static Quantized survey(const Output *output) {
    Quantized found = {new_object(), .starts = new_object()};
    const List used = schemes_used(output);
    FOR_EACH (const Scheme, scheme, used) {
        FOR_EACH_MEMBER (name, names_in_scheme(output, scheme)) {
            List parts = split_text(name.key, ".");
            FOR_EACH (const char, part, parts)
                put(found.parts, part, NULL);
            release_list(&parts);
            for (const char *c = leaf_of(name.key); *c; c++)
                add_name(found.starts, start_of(name.key, (size_t)(c - name.key)));
        }
    }
    found.text = compact_json(found.parts);
    return found;
}

/* The outermost part that only wide modules have, or NULL. A glob for it outlasts a loader's
 * renaming of the rest, and covers a whole tower. */
static char *glob_of_part(const Quantized *quantized, const Family *family, const char *name) {
    List parts = split_text(name, ".");
    char *glob = NULL;
    FOR_EACH (const char, part, parts) {
        const bool is_leaf = part_index + 1 == parts.count;
        if (glob || is_number(part) || has_key(quantized->parts, part) ||
            has_word(family->containers, part) || (!is_leaf && equal(part, "experts")))
            continue;
        if (is_leaf)
            glob = text("*.%s", as_glob(part));
        else if (!strstr(quantized->text, part))
            glob = text("*%s.*", as_glob(part));
    }
    release_list(&parts);
    return glob;
}

Json *wide_globs(const Output *output) {
    const Quantized quantized = survey(output);
    Json *globs = new_object(), *list = new_array();
    FOR_EACH_MEMBER (name, wide_keys(output)) {
        /* vLLM also looks for a plain name within its own, so mlp.gate would take mlp.gate_proj. */
        const bool is_inside = has_key(quantized.starts, name.key) ||
                               (!strchr(name.key, '.') && strstr(quantized.text, name.key));
        add_name(globs, is_inside ? whole_glob(name.key) : as_glob(name.key));
        char *glob = glob_of_part(&quantized, &output->model->family, name.key);
        if (glob)
            add_name(globs, glob);
    }
    FOR_EACH_MEMBER (glob, globs)
        push(list, new_string(glob.key));
    return list;
}

const char *listing_refusal(const Output *output) {
    if (output->model->family.traits & RENAMED)
        return "engines rename this model's modules, and this layout can only list names; use "
               "--layout compressed-tensors";
    return engines_refusal(output);
}
