#include "limits.h"

#include "layouts/layouts.h"
#include "support/message.h"

enum { MOST_CHOICES = 32 };

static Limit *read_limit(const Catalog *catalog, const char *name, const Json *entry) {
    static const char *const conditions[] = {TRAITS(AS_NAME) CONDITIONS(AS_NAME) NULL};
    const char *writable[MOST_CHOICES] = {0}, *formats[MOST_CHOICES] = {0};
    for (size_t i = 0; writable_layout(i); i++)
        writable[i] = writable_layout(i)->name;
    for (size_t i = 0; mxcvt_format_name(i); i++)
        formats[i] = mxcvt_format_name(i);
    /* clang-format off */
    const Field fields[] = {
        FIELD(Limit, engines, read_bits, engine_keys), FIELD(Limit, models, read_names),
        FIELD(Limit, layouts, read_names, writable), FIELD(Limit, formats, read_names, formats),
        {"if", offsetof(Limit, conditions), read_bits, conditions},
        {"unless", offsetof(Limit, exceptions), read_bits, conditions},
        FIELD(Limit, quantized, read_patterns), FIELD(Limit, unquantized, read_patterns),
        FIELD(Limit, mixed, read_patterns),
        FIELD(Limit, reason, read_text), FIELD(Limit, argument, read_text),
        FIELD(Limit, remark, read_text), FIELD(Limit, silent, read_flag),
        FIELD(Limit, inherited, read_flag), FIELD(Limit, final, read_flag),
        FIELD(Limit, needs_activations, read_flag),
        {0},
    };
    /* clang-format on */
    const char *where = key_path(catalog, "limits", name);
    Limit *limit = NEW(Limit, name, .is_users = has_key(value_at(catalog->users, "limits"), name));
    read_fields(limit, fields, entry, where);
    if (!limit->engines || !(limit->reason || limit->argument || limit->remark))
        refuse_value(where, "null, or have engines and a reason, an argument or a remark");
    FOR_EACH (const char, model, limit->models)
        limit->models[model_index] = family_name(model);
    return limit;
}

const EngineData *read_engines(const Catalog *catalog) {
    static const Field fields[] = {FIELD(EngineInfo, name, read_text),
                                   FIELD(EngineInfo, command, read_text),
                                   FIELD(EngineInfo, hub_library, read_text),
                                   FIELD(EngineInfo, python, read_flag),
                                   FIELD(EngineInfo, layouts, read_names),
                                   {.key = "release"},
                                   {0}};
    EngineData *data = NEW(EngineData, .limits = NULL);
    for (size_t i = 0; i < ENGINE_COUNT; i++)
        read_fields(&data->engines[i], fields,
                    value_at(value_at(catalog->built_in, "engines"), engine_keys[i]), "engines");

    /* The user's take the places of those with their names, and null removes one. */
    Json *limits = value_at(catalog->built_in, "limits");
    if (has_key(catalog->users, "limits"))
        expect_object(value_at(catalog->users, "limits"), text("%s: limits", catalog->users_path));
    FOR_EACH_MEMBER (each, value_at(catalog->users, "limits")) {
        if (!each.value && !has_key(limits, each.key))
            fail("%s: no limit has this name; a run gives the names of those that it meets",
                 key_path(catalog, "limits", each.key));
        put(limits, each.key, retain_json(each.value));
    }
    FOR_EACH_MEMBER (each, limits) {
        if (each.value)
            append(&data->limits, read_limit(catalog, each.key, each.value));
    }
    return data;
}
