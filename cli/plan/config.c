#include "config.h"

#include <ctype.h>

#include "models/experts.h"
#include "support/message.h"

/* A head that is tied to the embeddings is a Linear that the files lack. Most are lm_head. */
static const struct {
    const char *model_type, *module;
} tied_heads[] = {
    {"bert", "cls.predictions.decoder"},
    {"roberta", "lm_head.decoder"},
    {"xlm-roberta", "lm_head.decoder"},
    {"distilbert", "vocab_projector"},
    {"whisper", "proj_out"},
    {"gpt_neox", "embed_out"},
    {"biogpt", "output_projection"},
};

/* ---- The modules that a loader must leave alone ---- */

static const char *next_tail(const char *name) {
    return strchr(name, '.') ? strchr(name, '.') + 1 : NULL;
}

static json_t *pattern(const char *tail, const char *rest) {
    char *escaped = allocate(2 * strlen(tail) + 1), *end = escaped;
    for (; *tail; *end++ = *tail++) {
        if (*tail != '_' && ispunct((unsigned char)*tail))
            *end++ = '\\';
    }
    return json_sprintf("re:(.*\\.)?%s%s$", escaped, rest);
}

static List wide_modules(const Plan *plan) {
    List modules = {0};
    const char *head = "lm_head";
    for (size_t i = 0; i < COUNT_OF(tied_heads); i++) {
        if (equal(tied_heads[i].model_type, model_type(plan->input)))
            head = tied_heads[i].module;
    }
    if (!find_named(&plan->steps, head, ".weight"))
        append(&modules, head);
    FOR_EACH (const Step, step, plan->steps) {
        if (step->action != ENCODE && step->source->shape.rank == 2 &&
            ends_with(step->name, ".weight"))
            append(&modules, without_suffix(step->name, ".weight"));
    }
    return modules;
}

/* Each tail of those modules' names -> whether a quantized module's name ends in it too. */
static json_t *find_shared_tails(const Plan *plan, const List *modules) {
    json_t *tails = json_object();
    FOR_EACH (const char, module, *modules) {
        for (const char *tail = module; tail; tail = next_tail(tail))
            json_object_set(tails, tail, json_false());
    }
    FOR_EACH (const Step, step, plan->steps) {
        char *module = without_suffix(step->name, ".weight");
        for (const char *tail = module; step->action == ENCODE && tail; tail = next_tail(tail)) {
            if (json_object_get(tails, tail))
                json_object_set(tails, tail, json_true());
        }
        release(module);
    }
    return tails;
}

static void add_once(json_t *list, json_t *seen, json_t *entry) {
    if (!json_object_get(seen, json_string_value(entry)))
        json_array_append(list, entry);
    json_object_set_new(seen, json_string_value(entry), entry);
}

/* Loaders add, drop and rename prefixes. So each name is followed by a pattern for the shortest
 * tail of it that no quantized module shares. */
static json_t *ignore_list(const Plan *plan) {
    const List modules = wide_modules(plan);
    json_t *shared = find_shared_tails(plan, &modules), *list = json_array(), *seen = json_object();
    FOR_EACH (const char, module, modules) {
        if (strncmp(module, "re:", 3) != 0) /* which would be read as a pattern */
            json_array_append_new(list, json_string(module));
    }
    FOR_EACH (const char, module, modules) {
        const char *shortest = NULL;
        for (const char *tail = module; tail && json_is_false(json_object_get(shared, tail));
             tail = next_tail(tail))
            shortest = tail;
        if (shortest)
            add_once(list, seen, pattern(shortest, ""));
    }
    /* A loader may make a Linear of each matrix in a stack that was left whole. */
    FOR_EACH (const Step, step, plan->steps) {
        const char *module = experts_module(step->source),
                   *layers = module ? strstr(module, "layers.") : NULL;
        if (module)
            add_once(list, seen, pattern(layers ? layers : module, "(\\..*)?"));
    }
    json_decref(shared);
    json_decref(seen);
    return list;
}

/* ---- compressed-tensors ---- */

static json_t *arguments(const Scheme *scheme, Strategy strategy, bool dynamic) {
    const mxcvt_format format = scheme_format(scheme);
    json_t *object = json_pack("{s:i, s:s, s:b, s:b, s:s}", "num_bits",
                               format.element == MXCVT_E2M1 ? 4 : 8, "type", "float", "symmetric",
                               true, "dynamic", dynamic, "strategy", strategy.name);
    if (strategy.group_size)
        json_object_set_new(object, "group_size", json_integer(strategy.group_size));
    if (equal(strategy.name, "block"))
        json_object_set_new(object, "block_structure",
                            json_pack("[ii]", format.block_rows, format.block_cols));
    if (format.scale == MXCVT_E8M0)
        json_object_set_new(object, "scale_dtype", json_string("torch.uint8"));
    return object;
}

static json_t *quantization_config(const Plan *plan) {
    const Scheme *scheme = plan->scheme;
    json_t *activations = plan->options->dynamic_activations
                              ? arguments(scheme, scheme->activations, true)
                              : json_null();
    json_t *group =
        json_pack("{s:[s], s:s, s:o, s:o}", "targets", "Linear", "format", scheme->label, "weights",
                  arguments(scheme, scheme->weights, false), "input_activations", activations);
    return json_pack("{s:s, s:s, s:s, s:{s:o}, s:o}", "quant_method", "compressed-tensors",
                     "format", scheme->label, "quantization_status", "compressed", "config_groups",
                     "group_0", group, "ignore", ignore_list(plan));
}

char *make_config(const Plan *plan) {
    json_t *config = json_deep_copy(plan->input->config);
    json_object_del(config, "quantization_config");
    json_object_del(json_object_get(config, "text_config"), "quantization_config");
    if (plan->options->dtype)
        set_config_dtype(config, plan->options->dtype);
    if (plan->scheme && plan->scheme->layout == LAYOUT_COMPRESSED_TENSORS)
        json_object_set_new(config, "quantization_config", quantization_config(plan));
    return pretty_json(config);
}

char *make_index(const Plan *plan, const List *tensors) {
    json_t *metadata = json_object(), *weight_map = json_object();
    json_int_t total = 0;
    FOR_EACH (const Stored, tensor, *tensors) {
        json_object_set_new(weight_map, tensor->name, json_string(tensor->shard->name));
        total += (json_int_t)tensor->size;
    }
    json_object_update(metadata, plan->input->index_metadata);
    json_object_set_new(metadata, "total_size", json_integer(total));
    json_t *index = json_pack("{s:o, s:o}", "metadata", metadata, "weight_map", weight_map);
    char *json = pretty_json(index);
    json_decref(index);
    check_json_limits(json, strlen(json), plan->index_name);
    return json;
}
