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

static Json *pattern(const char *tail, const char *rest) {
    char *escaped = allocate(2 * strlen(tail) + 1), *end = escaped;
    for (; *tail; *end++ = *tail++) {
        if (*tail != '_' && ispunct((unsigned char)*tail))
            *end++ = '\\';
    }
    return new_string(text("re:(.*\\.)?%s%s$", escaped, rest));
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
static Json *find_shared_tails(const Plan *plan, const List *modules) {
    Json *tails = new_object();
    FOR_EACH (const char, module, *modules) {
        for (const char *tail = module; tail; tail = next_tail(tail))
            put(tails, tail, new_boolean(false));
    }
    FOR_EACH (const Step, step, plan->steps) {
        char *module = without_suffix(step->name, ".weight");
        for (const char *tail = module; step->action == ENCODE && tail; tail = next_tail(tail)) {
            if (value_at(tails, tail))
                put(tails, tail, new_boolean(true));
        }
        release(module);
    }
    return tails;
}

static void add_once(Json *list, Json *seen, Json *entry) {
    if (!value_at(seen, string_of(entry)))
        push(list, retain_json(entry));
    put(seen, string_of(entry), entry);
}

/* Loaders add, drop and rename prefixes. So each name is followed by a pattern for the shortest
 * tail of it that no quantized module shares. */
static Json *ignore_list(const Plan *plan) {
    const List modules = wide_modules(plan);
    Json *shared = find_shared_tails(plan, &modules), *list = new_array(), *seen = new_object();
    FOR_EACH (const char, module, modules) {
        if (strncmp(module, "re:", 3) != 0) /* which would be read as a pattern */
            push(list, new_string(module));
    }
    FOR_EACH (const char, module, modules) {
        const char *shortest = NULL;
        for (const char *tail = module; tail && is_boolean(value_at(shared, tail), false);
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
    release_json(shared);
    release_json(seen);
    return list;
}

/* ---- compressed-tensors ---- */

static Json *arguments(const Scheme *scheme, Strategy strategy, bool dynamic) {
    const mxcvt_format format = scheme_format(scheme);
    Json *object = OBJECT(
        MEMBER("num_bits", new_count(format.element == MXCVT_E2M1 ? 4 : 8)),
        MEMBER("type", new_string("float")), MEMBER("symmetric", new_boolean(true)),
        MEMBER("dynamic", new_boolean(dynamic)), MEMBER("strategy", new_string(strategy.name)));
    if (strategy.group_size)
        put(object, "group_size", new_count(strategy.group_size));
    if (equal(strategy.name, "block"))
        put(object, "block_structure",
            push(push(new_array(), new_count(format.block_rows)), new_count(format.block_cols)));
    if (format.scale == MXCVT_E8M0)
        put(object, "scale_dtype", new_string("torch.uint8"));
    return object;
}

static Json *quantization_config(const Plan *plan) {
    const Scheme *scheme = plan->scheme;
    Json *activations =
        plan->options->dynamic_activations ? arguments(scheme, scheme->activations, true) : NULL;
    Json *group = OBJECT(MEMBER("targets", push(new_array(), new_string("Linear"))),
                         MEMBER("format", new_string(scheme->label)),
                         MEMBER("weights", arguments(scheme, scheme->weights, false)),
                         MEMBER("input_activations", activations));
    return OBJECT(MEMBER("quant_method", new_string("compressed-tensors")),
                  MEMBER("format", new_string(scheme->label)),
                  MEMBER("quantization_status", new_string("compressed")),
                  MEMBER("config_groups", OBJECT(MEMBER("group_0", group))),
                  MEMBER("ignore", ignore_list(plan)));
}

char *make_config(const Plan *plan) {
    Json *config = copy_json(plan->input->config);
    remove_key(config, "quantization_config");
    remove_key(value_at(config, "text_config"), "quantization_config");
    if (plan->options->dtype)
        set_config_dtype(config, plan->options->dtype);
    if (plan->scheme && plan->scheme->layout == LAYOUT_COMPRESSED_TENSORS)
        put(config, "quantization_config", quantization_config(plan));
    return pretty_json(config);
}

char *make_index(const Plan *plan, const List *tensors) {
    Json *metadata = new_object(), *weight_map = new_object();
    uint64_t total = 0;
    FOR_EACH (const Stored, tensor, *tensors) {
        put(weight_map, tensor->name, new_string(tensor->shard->name));
        total += tensor->size;
    }
    FOR_EACH_MEMBER (each, plan->input->index_metadata)
        put(metadata, each.key, retain_json(each.value));
    put(metadata, "total_size", new_count(total));
    Json *index = OBJECT(MEMBER("metadata", metadata), MEMBER("weight_map", weight_map));
    char *json = pretty_json(index);
    release_json(index);
    check_json_limits(json, strlen(json), plan->index_name);
    return json;
}
