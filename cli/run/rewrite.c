#include "rewrite.h"

#include "support/message.h"

/* vLLM expects the FP8 that this key describes. Returns NULL if the file can stay as it is. */
static const char *with_quantization(const Plan *plan) {
    const char *key = "quantization";
    const Json *wanted =
        plan->reference ? value_at(side_object(&plan->reference->files, MISTRAL_CONFIG_NAME), key)
                        : NULL;
    const File file = open_file(join_path(plan->input->files.path, MISTRAL_CONFIG_NAME));
    if (!strstr(read_whole(&file, MAX_JSON_BYTES), text("\"%s\"", key)) && !wanted)
        return NULL;
    Json *params = side_object(&plan->input->files, MISTRAL_CONFIG_NAME);
    remove_key(params, key);
    return pretty_json(wanted ? put(params, key, retain_json(wanted)) : params);
}

/* The Hub reads a card under one spelling only. */
static void rewrite_card(const Plan *plan, SideFiles *side) {
    Texts files = side->files;
    size_t place = arrlenu(files);
    FOR_EACH (const char, name, files) {
        if (equal(name, CARD_NAME) ||
            (place == arrlenu(files) && equal_in_any_case(name, CARD_NAME)))
            place = name_index;
    }
    const char *input_name = place < arrlenu(files) ? files[place] : NULL;
    side->card = make_card(plan, input_name);
    if (input_name)
        files[place] = CARD_NAME;
    add_once(&side->files, CARD_NAME);
    append(&side->texts, NEW(TextFile, CARD_NAME, side->card.content));
    if (side->card.holds_input)
        return;
    const char *path = join_path(plan->input->files.path, input_name);
    if (has_text(side->files, UNREAD_CARD_NAME))
        fail("%s: is not UTF-8 text of up to 2 MiB; save it as such, or move it away", path);
    note("warning: %s is not UTF-8 text of up to 2 MiB, so the new card lacks its licence and its "
         "text; it is copied as " UNREAD_CARD_NAME,
         path);
    side->unread_card = input_name;
    append(&side->files, UNREAD_CARD_NAME);
}

void rewrite_side_files(const Plan *plan, SideFiles *side) {
    rewrite_card(plan, side);
    const char *params =
        has_text(side->files, MISTRAL_CONFIG_NAME) ? with_quantization(plan) : NULL;
    if (params)
        append(&side->texts, NEW(TextFile, MISTRAL_CONFIG_NAME, params));
    sort_by_name(side->texts);
}
