#include "catalog.h"

#include <ctype.h>

#include "embedded_data.h"
#include "support/file.h"
#include "support/message.h"

char *family_name(const char *type) {
    char *name = without_suffix(type ? type : "", "LMHeadModel"), *end = name;
    name[strlen(name) - (ends_with(name, "Model") ? strlen("Model") : 0)] = '\0';
    for (const char *c = name; *c; c++) {
        if (c > name && starts_with(c, "For") && isupper((unsigned char)c[strlen("For")]))
            break;
        if (isalnum((unsigned char)*c))
            *end++ = (char)tolower((unsigned char)*c);
    }
    *end = '\0';
    return name;
}

char *key_path(const Catalog *catalog, const char *section, const char *key) {
    return text("%s: %s.%s", catalog->users ? catalog->users_path : "data", section, key);
}

Family shared_entries(const Catalog *catalog, const char *key) {
    const Json *lists[] = {value_at(catalog->built_in, key), value_at(catalog->users, key)};
    Family family = {0};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        for (size_t n = 0; n < length_of(lists[i]); n++)
            add_entry(&family, item_at(lists[i], n), key_path(catalog, key, text("%zu", n)));
    }
    return family;
}

static void index_entry(Catalog *catalog, const char *type, const Json *entry) {
    char *name = family_name(type);
    LIST(const Json) entries = map_get(catalog->entries, name);
    append(&entries, entry);
    map_put(catalog->entries, name, entries);
    release(name);
}

static void read_built_in(Catalog *catalog) {
    static const char *const files[] = {EMBEDDED_DATA};
    catalog->built_in = new_object();
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        FOR_EACH_MEMBER (section, parse_object(files[i], strlen(files[i]), "data"))
            put(catalog->built_in, section.key, retain_json(section.value));
    }
    FOR_EACH_ITEM (entry, value_at(catalog->built_in, "exceptions")) {
        FOR_EACH_ITEM (type, value_at(entry, "models"))
            index_entry(catalog, string_of(type), entry);
        remove_key((Json *)entry, "models");
    }
    FOR_EACH_MEMBER (each, value_at(catalog->built_in, "models"))
        index_entry(catalog, each.key, each.value);
}

static void check_family(const Catalog *catalog, const char *type, const char *where) {
    const Json *own = map_get(catalog->corrections, family_name(type));
    if (!map_get(catalog->entries, family_name(type)) && !(own && !has_key(own, "like")))
        fail("%s: no family is called %s; name a known model_type, such as llama or qwen3_moe. A "
             "run without it suggests some",
             where, type);
}

static void expect_list(void *unused, const Json *value, const char *where, const Field *field) {
    (void)unused, (void)field;
    bool is_list = is_array(value);
    FOR_EACH_ITEM (entry, value)
        is_list &= !has_key(entry, "like");
    if (!is_list)
        refuse_value(where, "a list of entries without \"like\"");
}

static void read_users(Catalog *catalog, const char *path) {
    static const Field keys[] = {{.key = "version"},
                                 {.key = "$schema"},
                                 {.key = "models"},
                                 {.key = "limits"},
                                 {"common", .read = expect_list},
                                 {"comfyui", .read = expect_list},
                                 {"gguf", .read = expect_list},
                                 {0}};
    const File file = open_file(path);
    const Json *users = catalog->users =
        parse_edited_object(read_whole(&file, MAX_JSON_BYTES), (size_t)file.status.size, path);
    if (count_at(users, "version") > DATA_VERSION)
        fail("%s: version: %zu is for a newer mxcvt; upgrade", path, count_at(users, "version"));
    read_fields(catalog, keys, users, text("%s: ", path));
    if (count_at(users, "version") != DATA_VERSION)
        refuse_value(text("%s: version", path), "1");
    if (has_key(users, "models"))
        expect_object(value_at(users, "models"), text("%s: models", path));
    FOR_EACH_MEMBER (each, value_at(users, "models")) {
        const char *where = key_path(catalog, "models", each.key);
        add_entry(&(Family){0}, each.value, where);
        if (map_get(catalog->corrections, family_name(each.key)))
            fail("%s: an earlier key names the same model; join the two", where);
        map_put(catalog->corrections, family_name(each.key), each.value);
    }
    FOR_EACH_MEMBER (each, value_at(users, "models")) {
        const char *where = text("%s.like", key_path(catalog, "models", each.key)), *like;
        if (has_key(each.value, "like")) {
            read_text(&like, value_at(each.value, "like"), where, NULL);
            check_family(catalog, like, where);
        }
    }
}

Catalog *open_catalog(const char *users_path, const char *family) {
    Catalog *catalog = NEW(Catalog, .users_path = users_path, .family = family);
    read_built_in(catalog);
    if (users_path)
        read_users(catalog, users_path);
    if (family)
        check_family(catalog, family, "--family");
    catalog->comfyui = shared_entries(catalog, "comfyui");
    catalog->gguf = shared_entries(catalog, "gguf");
    return catalog;
}
