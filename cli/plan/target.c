#include "target.h"

#include "layouts/layouts.h"
#include "support/message.h"

/* The rules that did models least harm, in docs/choosing.md. The other formats have only one. */
static const struct {
    const char *format;
    mxcvt_scale_rule rule;
} best_rules[] = {
    {"nvfp4", MXCVT_SCALE_SEARCH}, {"mxfp4", MXCVT_SCALE_EVEN},
    {"mxfp6", MXCVT_SCALE_EVEN},   {"mxfp6_e3m2", MXCVT_SCALE_RCEIL},
    {"mxfp8", MXCVT_SCALE_RCEIL},  {"mxfp8_e5m2", MXCVT_SCALE_RCEIL},
    {"mxint8", MXCVT_SCALE_RCEIL},
};

static mxcvt_scale_rule choose_rule(const Options *options, const Scheme *scheme) {
    mxcvt_scale_rule rule = options->scale_rule;
    for (size_t i = 0; !rule && i < COUNT_OF(best_rules); i++) {
        if (equal(best_rules[i].format, scheme->format))
            rule = best_rules[i].rule;
    }

    /* The library judges the pair on an empty matrix. */
    const mxcvt_format format = scheme_format(scheme);
    mxcvt_tensor empty;
    check(mxcvt_tensor_init(&empty, &format, 0, 0), scheme->format);
    empty.scales = &(float){0};
    if (mxcvt_quantize(&empty, NULL, MXCVT_F32, &(mxcvt_options){.scale_rule = rule}) != MXCVT_OK)
        fail_usage("%s cannot use --scale-rule %s; it takes %s%s", scheme->format,
                   scale_rule_name(rule),
                   format.scale == MXCVT_E8M0 ? "floor, ceil, rceil, even" : "amax",
                   format.element == MXCVT_E2M1 ? " or search" : "");
    return rule ? rule : MXCVT_SCALE_AMAX;
}

static bool offers(const Layout *layout, const char *format) {
    const List schemes = layout->schemes();
    return find_scheme(&schemes, format) != NULL;
}

static Target *make_target(const Options *options, const Layout *layout) {
    Target *target = NEW(Target, layout, layout->schemes(), .activations = options->activations);
    target->scheme = find_scheme(&target->schemes, options->format);
    if (!target->scheme) {
        List formats = {0};
        FOR_EACH (const Scheme, other, target->schemes)
            append(&formats, other->format);
        fail_usage("the %s layout has no %s, only %s", layout->name, options->format,
                   join_texts(&formats, ", "));
    }
    target->scale_rule = choose_rule(options, target->scheme);
    return target;
}

static List default_layouts(const Options *options, const Model *model, bool has_config) {
    List found = {0};
    const char *why_not = NULL;
    for (const Layout *const *each = layouts; *each; each++) {
        const Layout *layout = *each;
        if (!layout->is_default_for || !layout->is_default_for(model))
            continue;
        if (!offers(layout, options->format))
            why_not = text("%s has no %s", layout->name, options->format);
        else if (layout->declare && !has_config)
            why_not = text("%s needs a folder with a config.json", layout->name);
        else
            append(&found, layout);
    }
    if (found.count == 0) {
        note("using the mxcvt layout, which only mxcvt reads; %s", why_not);
        append(&found, &own_layout);
    }
    return found;
}

List find_targets(const Options *options, const Model *model, bool has_config) {
    List candidates = {0}, targets = {0};
    Target *target = NULL;
    if (options->layout)
        append(&candidates, options->layout);
    else
        candidates = default_layouts(options, model, has_config);
    FOR_EACH (const Layout, layout, candidates) {
        target = make_target(options, layout);
        if (layout->declare && !has_config)
            fail_usage("the %s layout needs folders for IN and OUT, and a config.json in IN",
                       layout->name);
        const char *lack = options->activations == ACTIVATIONS_DYNAMIC && layout->lacks_activations
                               ? layout->lacks_activations(target->scheme)
                               : NULL;
        if (lack)
            fail_usage("--activations dynamic %s", lack);
        append(&targets, target);
    }
    /* Without activations, a layout may take shapes that it otherwise cannot. */
    if (target && options->activations == ACTIVATIONS_AUTO) {
        target = COPY_OF(target);
        target->activations = ACTIVATIONS_NONE;
        append(&targets, target);
    }
    return targets;
}
