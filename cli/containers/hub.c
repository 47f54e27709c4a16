#include "hub.h"

#include "support/file.h"

enum { MAX_NAME = 96 };

/* By the rules of huggingface_hub's validate_repo_id(). */
static bool is_valid_part(const char *part) {
    return *part && strlen(part) <= MAX_NAME && !part[strspn(part, LETTERS_AND_DIGITS "_-.")] &&
           !matches_any(part, "[-.]* *[-.] *--* *..* *.git");
}

const char *hub_name(const char *string) {
    static const char *const prefixes[] = {"hf://", "https://huggingface.co/"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        string += starts_with(string, prefixes[i]) ? strlen(prefixes[i]) : 0;
    Texts parts = split_text(string, "/");
    FOR_EACH (const char, part, parts) {
        if (part_index > 1 || !is_valid_part(part))
            return NULL;
    }
    return string;
}

/* The cache has .../models--OWNER--NAME/snapshots/COMMIT/. */
const char *cached_model(const char *path) {
    Texts parts = split_text(path, path_separators);
    for (size_t i = 0; i + 2 < arrlenu(parts); i++) {
        if (starts_with(parts[i], "models--") && equal(parts[i + 1], "snapshots"))
            return hub_name(filled_in(parts[i] + strlen("models--"), "--", "/"));
    }
    return NULL;
}
