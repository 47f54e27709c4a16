#include "formats.h"

#include "support/message.h"

/* The library judges the pair on an empty matrix. */
static bool takes_rule(mxcvt_format format, mxcvt_scale_rule rule) {
    mxcvt_tensor empty;
    check(mxcvt_tensor_init(&empty, &format, 0, 0), "a format");
    empty.scales = &(float){0};
    return mxcvt_quantize(&empty, NULL, MXCVT_F32, &(mxcvt_options){.scale_rule = rule}) ==
           MXCVT_OK;
}

mxcvt_scale_rule choose_rule(const Options *options, const char *name, mxcvt_format format) {
    if (equal(name, Q8_0))
        return MXCVT_SCALE_AMAX;
    if (options->scale_rule && takes_rule(format, options->scale_rule))
        return options->scale_rule;
    /* The rules that did models least harm, in docs/choosing.md. Powers of two cost fp8_block
     * nothing, and DeepGEMM would round its weights again under others. */
    if (has_word("nvfp4 mxfp4 mxfp6", name))
        return equal(name, "nvfp4") ? MXCVT_SCALE_SEARCH : MXCVT_SCALE_EVEN;
    return format.scale == MXCVT_E8M0 || equal(name, "fp8_block") ? MXCVT_SCALE_RCEIL
                                                                  : MXCVT_SCALE_AMAX;
}

static void check_rule(const Options *options, Choices choices) {
    bool is_used = !options->scale_rule;
    FOR_EACH (const Choice, choice, choices)
        is_used |= choice->scale_rule == options->scale_rule;
    if (is_used || !choices)
        return;
    const Scheme *scheme = choices[0]->scheme;
    const mxcvt_format format = scheme_format(scheme);
    fail_usage("%s cannot use --scale-rule %s; it takes %s%s", scheme->format,
               scale_rule_name(options->scale_rule),
               has_format(scheme, Q8_0)          ? "amax"
               : format.scale == MXCVT_E8M0      ? "floor, ceil, rceil, even"
               : has_format(scheme, "fp8_block") ? "rceil or amax"
                                                 : "amax",
               format.element == MXCVT_E2M1 ? " or search" : "");
}

const char *missing_format(const Options *options, const Layout *layout) {
    Schemes schemes = layout->schemes();
    FOR_EACH (const Setting, setting, options->settings) {
        if (!find_scheme(schemes, setting->format))
            return setting->format;
    }
    return NULL;
}

Choice *new_choice(const Options *options, const Scheme *scheme) {
    return NEW(Choice, .scheme = scheme,
               .scale_rule = choose_rule(options, scheme->format, scheme_format(scheme)));
}

Choices find_choices(const Options *options, const Layout *layout) {
    Schemes schemes = layout->schemes();
    Texts formats = NULL;
    FOR_EACH (const Scheme, scheme, schemes)
        append(&formats, scheme->format);
    if (missing_format(options, layout))
        fail_usage("the %s layout has no %s, only %s", layout->name,
                   missing_format(options, layout), join_texts(formats, ", "));
    Choices choices = NULL;
    FOR_EACH (const Setting, setting, options->settings) {
        Choice *choice = new_choice(options, find_scheme(schemes, setting->format));
        choice->glob = setting->glob;
        choice->rank = setting_index;
        append(&choices, choice);
    }
    check_rule(options, choices);
    return choices;
}
