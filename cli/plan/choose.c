/* Chooses the layout and selects the weights for it, or refuses what it cannot hold. */
#include "passes.h"

#include "globs.h"
#include "layouts/layouts.h"
#include "models/suggest.h"
#include "support/message.h"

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

static const Layout *default_layout(const Plan *plan) {
    const Layout *usual = &compressed_tensors_layout;
    const char *missing = missing_format(plan->options, usual);
    if (plan->input->files.is_gguf)
        return &gguf_layout;
    if (equal(missing, Q8_0))
        fail_usage("only GGUF has %s; for safetensors, use fp8_channel", missing);
    if (!missing && will_have_config(plan))
        return usual;
    note("using the mxcvt layout, which only mxcvt reads; %s %s%s", usual->name,
         missing ? "has no " : "needs a folder with a config.json", missing ? missing : "");
    return &own_layout;
}

/* Returns whether any weight gets its format. */
static bool try_layout(Plan *plan, Weights weights, const Layout *layout, Activations activations) {
    check_layout(layout, &plan->input->files, layout->declare, will_have_config(plan));
    Choices choices = find_choices(plan->options, layout);
    if (asks_for_activations(activations) && layout->lacks_activations)
        fail_usage("--activations %s %s", activations_name(activations), layout->lacks_activations);
    begin_output(plan, layout, activations);
    check_model(&plan->rules);
    select_weights(plan, weights, choices);
    bool encodes_any = false;
    FOR_EACH (const Step, step, plan->steps)
        encodes_any |= !step->reason;
    return encodes_any;
}

static void check_formats(const Output *output, const Options *options) {
    const Layout *layout = output->layout;
    if (arrlenu(output->groups) > 1 && layout->has_one_format)
        fail("%s: the %s layout has one format for a whole model; use --layout compressed-tensors",
             output->source->path, layout->name);
    FOR_EACH (const FormatGroup, group, output->groups) {
        if (group->scheme->needs_activations && options->activations == ACTIVATIONS_NONE)
            fail_usage(
                "the %s layout has no %s with --activations none; use --layout compressed-tensors",
                layout->name, group->scheme->format);
    }
}

static void check_step(const Plan *plan, const Step *step) {
    const char *path = plan->input->files.path;
    if (step->obstacle && plan->options->command == REPACK)
        fail("%s: %s cannot keep its %s codes in the %s layout (%s); use quantize, which may round "
             "it again",
             path, step->entry.name, step->entry.source->encoded->scheme->format,
             plan->output.layout->name, reason_text(step->obstacle));
    /* Experts are nearly all of a model that has them. */
    const bool is_expert = step->reason >= UNKNOWN_EXPERTS && step->reason <= EXPERTS_LAYOUT;
    if (is_expert && !step->is_spared && !plan->options->layout && !step->choice->glob &&
        has_format(step->choice->scheme, "mxfp6"))
        fail("%s: no engine loads mxfp6 experts; use --layout mxcvt, which only mxcvt reads, or "
             "give the experts another format with --set",
             path);
}

void choose_output(Plan *plan, Weights weights) {
    const Options *options = plan->options;
    const Model *model = &plan->input->model;
    const Layout *layout = options->layout ? options->layout : default_layout(plan);
    const bool may_be_gpt_oss = !options->layout && layout->declare &&
                                has_trait(&model->family, GPT_OSS_EXPERTS) &&
                                !missing_format(options, &gpt_oss_layout);
    /* Without activations, a layout may take shapes that it otherwise cannot. */
    if (!(may_be_gpt_oss && try_layout(plan, weights, &gpt_oss_layout, options->activations)) &&
        !try_layout(plan, weights, layout, options->activations) &&
        options->activations == ACTIVATIONS_AUTO && options->command == QUANTIZE)
        try_layout(plan, weights, layout, ACTIVATIONS_NONE);

    FOR_EACH (const Step, step, plan->steps)
        check_step(plan, step);
    check_formats(&plan->output, options);
    check_requests(plan->steps, options, model);
    if (is_for_unknown_model(plan))
        plan->suggestions = suggest_families(model, weights);
    note_surprises(plan->steps, options);
}
