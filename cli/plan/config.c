/* The output's config.json. */
#include "passes.h"

#define SETTINGS_KEY "quantization_config"

static void put_if_any(Json *config, const char *key, const Json *value) {
    if (key && value)
        put(config, key, retain_json(value));
}

static void imitate_config(Json *config, const Files *reference, const Layout *layout) {
    put_if_any(config, SETTINGS_KEY, quantization_settings(reference));
    /* DeepSeek-V4 says there whether its experts are FP4. */
    const char *const others[] = {layout->config_key, "expert_dtype"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        put_if_any(config, others[i], others[i] ? value_at(reference->config, others[i]) : NULL);
}

Json *make_config(const Plan *plan) {
    const Output *output = &plan->output;
    const Checkpoint *reference = plan->reference;
    mxcvt_type dtype = plan->options->dtype;
    const Layout *layout = output->layout;
    Json *config = copy_json(output->source->config);
    remove_key(config, SETTINGS_KEY);
    remove_key(config, "compression_config");
    remove_key(value_at(config, "text_config"), SETTINGS_KEY);
    if (output->source_layout->config_key)
        remove_key(config, output->source_layout->config_key);
    if (reference && reference->model.dtype)
        dtype = reference->model.dtype->type;
    if (dtype)
        set_config_dtype(config, dtype);
    if (reference) {
        imitate_config(config, &reference->files, layout);
    } else if (layout->declare) {
        const Json *settings = layout->declare(output);
        put_if_any(config, layout->config_key, settings);
        put_if_any(config, SETTINGS_KEY, settings);
    }
    return config;
}
