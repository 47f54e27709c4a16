#include "target.h"

#include "layouts/layouts.h"
#include "support/message.h"

/* The rules that did models least harm, in docs/choosing.md. The other formats have only one. */
static const struct {
    const char *format;
    mxcvt_scale_rule rule;
} best_rules[] = {
    {"nvfp4", MXCVT_SCALE_SEARCH},
    {"mxfp4", MXCVT_SCALE_EVEN},
    {"mxfp6", MXCVT_SCALE_EVEN},
    {"mxfp6_e3m2", MXCVT_SCALE_RCEIL},
    {"mxfp8", MXCVT_SCALE_RCEIL},
    {"mxfp8_e5m2", MXCVT_SCALE_RCEIL},
    {"mxint8", MXCVT_SCALE_RCEIL},
    /* Powers of two cost it nothing, and DeepGEMM would round the weights again under others. */
    {"fp8_block", MXCVT_SCALE_RCEIL},
};

/* The library judges the pair on an empty matrix. */
static bool takes_rule(mxcvt_format format, mxcvt_scale_rule rule) {
    mxcvt_tensor empty;
    check(mxcvt_tensor_init(&empty, &format, 0, 0), "a format");
    empty.scales = &(float){0};
    return mxcvt_quantize(&empty, NULL, MXCVT_F32, &(mxcvt_options){.scale_rule = rule}) ==
           MXCVT_OK;
}

mxcvt_scale_rule choose_rule(const Options *options, const char *name, mxcvt_format format) {
    if (options->scale_rule && takes_rule(format, options->scale_rule))
        return options->scale_rule;
    for (size_t i = 0; i < COUNT_OF(best_rules); i++) {
        if (equal(best_rules[i].format, name))
            return best_rules[i].rule;
    }
    return format.scale == MXCVT_E8M0 ? MXCVT_SCALE_RCEIL : MXCVT_SCALE_AMAX;
}

static void check_rule(const Options *options, const Target *target) {
    bool is_used = !options->scale_rule;
    FOR_EACH (const Choice, choice, target->choices)
        is_used |= choice->scale_rule == options->scale_rule;
    if (is_used)
        return;
    const Scheme *scheme = ((const Choice *)target->choices.items[0])->scheme;
    const mxcvt_format format = scheme_format(scheme);
    fail_usage("%s cannot use --scale-rule %s; it takes %s%s", scheme->format,
               scale_rule_name(options->scale_rule),
               format.scale == MXCVT_E8M0        ? "floor, ceil, rceil, even"
               : has_format(scheme, "fp8_block") ? "rceil or amax"
                                                 : "amax",
               format.element == MXCVT_E2M1 ? " or search" : "");
}

/* A list of Setting, with --format first. */
static List all_settings(const Options *options) {
    List settings = {0};
    if (options->format)
        append(&settings, NEW(Setting, .format = options->format));
    FOR_EACH (const Setting, setting, options->settings)
        append(&settings, setting);
    return settings;
}

/* Why the layout cannot hold all the formats, or NULL. */
static const char *lack_of(const Layout *layout, const List *settings) {
    const List schemes = layout->schemes();
    FOR_EACH (const Setting, setting, *settings) {
        if (!find_scheme(&schemes, setting->format))
            return text("%s has no %s", layout->name, setting->format);
    }
    return NULL;
}

static Choice *make_choice(const Options *options, const Target *target, const Setting *setting) {
    const char *layout = target->layout->name;
    const Scheme *scheme = find_scheme(&target->schemes, setting->format);
    if (!scheme) {
        List formats = {0};
        FOR_EACH (const Scheme, other, target->schemes)
            append(&formats, other->format);
        fail_usage("the %s layout has no %s, only %s", layout, setting->format,
                   join_texts(&formats, ", "));
    }
    return NEW(Choice, setting->glob, scheme,
               choose_rule(options, scheme->format, scheme_format(scheme)), target->choices.count);
}

static Target *make_target(const Options *options, const Layout *layout) {
    Target *target = NEW(Target, layout, layout->schemes(), .activations = options->activations);
    const List settings = all_settings(options);
    FOR_EACH (const Setting, setting, settings)
        append(&target->choices, make_choice(options, target, setting));
    check_rule(options, target);
    if (asks_for_activations(options->activations) && layout->lacks_activations)
        fail_usage("--activations %s %s", activations_name(options->activations),
                   layout->lacks_activations);
    return target;
}

void check_layout(const Layout *layout, const Files *files, bool needs_config, bool has_config) {
    if (layout->is_gguf && !files->is_gguf)
        fail_usage("%s: GGUF is made from GGUF; first run llama.cpp's convert_hf_to_gguf.py on it",
                   files->path);
    if (files->is_gguf && !layout->is_gguf)
        fail_usage(
            "%s: GGUF has names and metadata of its own, so it stays GGUF; for the %s layout, "
            "use the model's safetensors release",
            files->path, layout->name);
    if (needs_config && !has_config)
        fail_usage("the %s layout needs folders for IN and OUT, and a config.json in IN",
                   layout->name);
}

static List default_layouts(const Options *options, const Files *files, const Model *model,
                            bool has_config) {
    const List settings = all_settings(options);
    List found = {0};
    const char *why_not = NULL;
    for (const Layout *const *each = layouts; *each; each++) {
        const Layout *layout = *each;
        if (layout->is_gguf != files->is_gguf || !layout->is_default_for ||
            !layout->is_default_for(model))
            continue;
        const char *lack = layout->is_gguf ? NULL : lack_of(layout, &settings);
        if (lack)
            why_not = lack;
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

List find_targets(const Options *options, const Files *files, const Model *model, bool has_config) {
    List candidates = {0}, targets = {0};
    Target *target = NULL;
    if (options->layout)
        append(&candidates, options->layout);
    else
        candidates = default_layouts(options, files, model, has_config);
    FOR_EACH (const Layout, layout, candidates) {
        check_layout(layout, files, layout->declare, has_config);
        append(&targets, target = make_target(options, layout));
    }
    if (!target)
        return targets;
    /* Command lines for 1.0.0 got the mxcvt layout for mxfp6, and must not fail now. */
    if (!options->layout && target->layout->declare && equal(options->format, "mxfp6") &&
        options->settings.count == 0 && !asks_for_activations(options->activations)) {
        target->is_tentative = true;
        append(&targets, make_target(options, &own_layout));
    } else if (options->activations == ACTIVATIONS_AUTO && options->command == QUANTIZE) {
        /* Without activations, a layout may take shapes that it otherwise cannot. */
        target = COPY_OF(target);
        target->activations = ACTIVATIONS_NONE;
        append(&targets, target);
    }
    return targets;
}
