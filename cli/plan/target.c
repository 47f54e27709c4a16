#include "target.h"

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

/* These store [in, out], which no loader of compressed-tensors expects. */
static const char *const conv1d_models[] = {
    "gpt2", "openai-gpt", "imagegpt", "decision_transformer", "clvp", NULL};

static const Scheme *choose_scheme(const Plan *plan) {
    const Options *options = plan->options;
    const bool has_config = plan->to_folder && plan->input->config;
    const List schemes = schemes_of(options->layout ? options->layout : LAYOUT_COMPRESSED_TENSORS);
    const Scheme *scheme = find_scheme(&schemes, options->format);
    if (!options->layout && !(scheme && has_config)) {
        const List own = schemes_of(LAYOUT_MXCVT);
        note("using the mxcvt layout, which only mxcvt reads; compressed-tensors %s",
             scheme ? "needs a folder with a config.json" : text("has no %s", options->format));
        return find_scheme(&own, options->format);
    }
    if (!scheme) {
        char *formats = text("%s", "");
        FOR_EACH (const Scheme, other, schemes)
            formats = text("%s%s%s", formats, other_index ? ", " : "", other->format);
        fail_usage("the %s layout has no %s, only %s", layout_name(options->layout),
                   options->format, formats);
    }
    if (scheme->layout == LAYOUT_COMPRESSED_TENSORS && !has_config)
        fail_usage(
            "the compressed-tensors layout needs folders for IN and OUT, and a config.json in IN");
    return scheme;
}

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

void choose_target(Plan *plan) {
    const Scheme *scheme = plan->scheme = choose_scheme(plan);
    const bool for_engines = scheme->layout == LAYOUT_COMPRESSED_TENSORS;
    plan->scale_rule = choose_rule(plan->options, scheme);
    if (plan->options->dynamic_activations && !scheme->activations.name)
        fail_usage("--activations dynamic %s",
                   for_engines ? "is not for nvfp4, whose activation scales need calibration data"
                               : "needs the compressed-tensors layout");

    const char *types[] = {model_type(plan->input),
                           string_of(model_setting(plan->input, "model_type"))};
    for (size_t i = 0; for_engines && i < COUNT_OF(types); i++) {
        if (types[i] && matches_any(types[i], conv1d_models))
            fail("%s: a %s model has Conv1D layers, which compressed-tensors cannot load; use "
                 "--layout mxcvt",
                 join_path(plan->input->path, CONFIG_NAME), types[i]);
    }
}
