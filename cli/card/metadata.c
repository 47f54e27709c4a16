/* What the Hub reads of a card. The licence, the languages and the like stay as they are. */
#include "parts.h"

#include "containers/hub.h"
#include "layouts/layouts.h"

static const char *only_scalar_at(Yaml *metadata, const char *key) {
    Texts scalars = scalars_at(metadata, key);
    return arrlenu(scalars) == 1 ? scalars[0] : NULL;
}

/* A card's base_model names what that model was made from, so it does not name the input. But if
 * mxcvt made the input, the output is another quantization of the same base. */
static const char *find_base_model(const Plan *plan, const InputCard *input) {
    const char *cached = cached_model(plan->input->files.path),
               *inherited = only_scalar_at(input->metadata, "base_model");
    if (plan->options->base_model || cached)
        return plan->options->base_model ? plan->options->base_model : cached;
    const bool inherits =
        inherited && input->own_lines && plan->options->command != DEQUANTIZE &&
        equal(only_scalar_at(input->metadata, "base_model_relation"), "quantized");
    return inherits ? hub_name(inherited) : NULL;
}

static Bits known_engines(const Plan *plan) {
    const Model *model = &plan->input->model;
    if (plan->options->command == DEQUANTIZE)
        return model->is_mlx_own ? MLX_LM : model->claimed & HF_ENGINES;
    Bits engines = 0;
    FOR_EACH (const Verdict, verdict, find_verdicts(&plan->rules)) {
        if (verdict->is_claimed && !verdict->limit)
            engines |= (Bits)1 << (verdict->engine - plan->options->engines->engines);
    }
    return engines;
}

static bool is_an_engines_library(const Plan *plan, const char *name) {
    for (size_t i = 0; i < ENGINE_COUNT; i++) {
        if (equal_in_any_case(name, plan->options->engines->engines[i].hub_library))
            return true;
    }
    return false;
}

/* Any other library, such as sentence-transformers, serves as long as transformers does. */
static const char *find_library(const Plan *plan, const char *inputs, Bits engines) {
    const bool is_other = inputs && !is_an_engines_library(plan, inputs);
    if (is_other && (engines & TRANSFORMERS || plan->options->command == DEQUANTIZE))
        return inputs;
    for (size_t i = 0; i < ENGINE_COUNT; i++) {
        const char *library = plan->options->engines->engines[i].hub_library;
        if ((engines & TRANSFORMERS ? TRANSFORMERS : engines) >> i & 1 && library)
            return library;
    }
    return NULL;
}

/* Whether it tells how the input's weights were stored or loaded. */
static bool is_stale_tag(const Plan *plan, const char *tag) {
    const char *name = in_lower_case(tag);
    bool is_stale = is_an_engines_library(plan, name) ||
                    matches_any(name, "onnx openvino transformers.js sglang quantized awq gptq "
                                      "[2-8]-bit [2-8]bit int[48] fp[468]* nvfp4 mx[fi][pn]*");
    for (const Layout *const *layout = layouts; *layout; layout++)
        is_stale |= equal(name, (*layout)->name);
    return is_stale;
}

static Texts find_tags(const Plan *plan, Texts inputs, Bits engines) {
    Texts tags = NULL;
    FOR_EACH (const char, tag, inputs) {
        if (!is_stale_tag(plan, tag))
            append(&tags, tag);
    }
    if (plan->options->command != DEQUANTIZE) {
        FOR_EACH (const FormatGroup, group, plan->output.groups)
            add_once(&tags,
                     starts_with(group->scheme->format, "fp8") ? "fp8" : group->scheme->format);
        add_once(&tags, plan->output.layout->name);
        /* A reference's config is not ours to vouch for. */
        for (size_t i = 0; i < ENGINE_COUNT && !plan->reference; i++) {
            if ((engines & (VLLM | SGLANG)) >> i & 1)
                add_once(&tags, engine_keys[i]);
        }
    }
    add_once(&tags, "mxcvt");
    return tags;
}

const char *update_metadata(const Plan *plan, const InputCard *input) {
    /* The Hub would show the input's scores as the output's. */
    static const char *const stale[] = {"base_model", "base_model_relation", "library_name",
                                        "model-index", "quantized_by"};
    Yaml *metadata = input->metadata;
    const Bits engines = known_engines(plan);
    const char *base_model = find_base_model(plan, input),
               *library = find_library(plan, only_scalar_at(metadata, "library_name"), engines);
    for (size_t i = 0; i < COUNT_OF(stale); i++)
        remove_from_mapping(metadata, stale[i]);
    if (base_model)
        set_scalar(metadata, "base_model", base_model);
    if (plan->options->command != DEQUANTIZE)
        set_scalar(metadata, "base_model_relation", "quantized");
    if (library)
        set_scalar(metadata, "library_name", library);
    set_scalars(metadata, "tags", find_tags(plan, scalars_at(metadata, "tags"), engines));
    return base_model;
}
