#include "gguf_names.h"

static const Json *translate_inner(const Catalog *catalog, const char *parent, const char *leaf) {
    FOR_EACH_ITEM (row, gguf_list(catalog, "translations")) {
        FOR_EACH_ITEM (module, value_at(row, "modules")) {
            if (has_item(value_at(module, "names"), leaf) &&
                has_item(value_at(row, "parents"), parent))
                return value_at(module, "gguf");
        }
    }
    return NULL;
}

/* llama.cpp's leaves for what reads the same input. Its converters differ in which they join. */
static const Json *translate(const Catalog *catalog, const char *module, const char *number) {
    const char *inner = strchr(number, '.') + 1, *expert = expert_number(module),
               *leaf = leaf_of(module), *end = expert && expert > number ? expert : leaf;
    char *prefix = start_of(module, (size_t)(number - module)),
         *parent = start_of(inner, end > inner ? (size_t)(end - inner) - 1 : 0);
    const Json *names = has_item(gguf_list(catalog, "blocks"), prefix)
                            ? translate_inner(catalog, parent, leaf)
                            : NULL;
    FOR_EACH_ITEM (siblings, gguf_list(catalog, "siblings")) {
        if (equal(prefix, "blk.") && !*parent && has_item(siblings, leaf))
            names = siblings;
    }
    release(prefix);
    release(parent);
    return names;
}

bool is_block_projection(const Catalog *catalog, const char *module) {
    const char *number = first_number(module);
    return number &&
           (translate(catalog, module, number) ||
            (starts_with(module, "blk.") && has_text(catalog->gguf.projections, leaf_of(module))));
}

Texts gguf_names(const Catalog *catalog, const char *module) {
    const char *number = first_number(module);
    const Json *leaves = number ? translate(catalog, module, number) : NULL;
    Texts names = NULL;
    append(&names, text("%s", equal(module, "lm_head") ? "output" : module));
    for (size_t i = 0; number && i < length_of(leaves); i++)
        append(&names, text("blk.%.*s.%s", (int)strcspn(number, "."), number,
                            string_of(item_at(leaves, i))));
    return names;
}
