#include "source.h"

Json *read_source(const Json *record) {
    const Json *source = value_at(record, "source");
    return is_object(source) && length_of(source) > 0 ? copy_json(source) : NULL;
}

char *describe_source(const Json *source) {
    const char *model = string_at(source, "model"), *data = string_at(source, "data");
    const size_t tokens = count_at(source, "tokens");
    if (!data) /* null stands for the model's own */
        data = has_key(source, "data") ? "text that the model wrote" : "unnamed data";
    return text("%s%s, collected from %s%s", tokens ? text("%zu tokens of ", tokens) : "", data,
                model ? model : "an unnamed model",
                is_count(value_at(source, "seed"))
                    ? text(" with seed %s", compact_json(value_at(source, "seed")))
                    : "");
}
