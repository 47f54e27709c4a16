/* OpenAI's layout for gpt-oss: stacks of experts in mxfp4, and all else wide. */
#include "layout.h"

static Schemes schemes(void) {
    static const Scheme mxfp4 = {"mxfp4", .data = "_blocks", "_scales", .data_shape = AS_BLOCKS,
                                 .transposed = true};
    return scheme_list(&mxfp4, 1);
}

static bool probe(const Files *files, Markers *markers) {
    (void)markers;
    return settings_of_method(files, "mxfp4") != NULL;
}

static Json *declare(const Output *output) {
    static const char *const usual[] = {"model.layers.*.self_attn", "model.layers.*.mlp.router",
                                        "model.embed_tokens", "lm_head"};
    Json *wide = new_array();
    for (size_t i = 0; i < COUNT_OF(usual); i++)
        push(wide, new_string(usual[i]));
    FOR_EACH (const Entry, entry, output->entries) {
        const StackForm *form = entry->source->shape.rank == 3 ? stack_form(entry->source) : NULL;
        if (!entry->group && form && form->parts[1])
            push(wide, new_string(as_regex(experts_module(entry->source))));
    }
    return OBJECT(MEMBER("modules_to_not_convert", wide),
                  MEMBER("quant_method", new_string("mxfp4")));
}

const Layout gpt_oss_layout = {
    "gpt-oss", schemes, probe, .fuses = true, .declare = declare,
};
