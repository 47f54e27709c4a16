#include "plan.h"

#include "layouts/layouts.h"
#include "models/names.h"
#include "select.h"
#include "support/message.h"

static bool encodes_any(const Output *output) {
    FOR_EACH (const Step, step, output->entries) {
        if (!step->reason)
            return true;
    }
    return false;
}

static void plan_quantizing(Plan *plan, const List *weights) {
    const Files *files = &plan->input->files;
    const List targets =
        find_targets(plan->options, &plan->input->model, plan->to_folder && files->config);
    FOR_EACH (const Target, target, targets) {
        plan->target = target;
        plan->output = (Output){&plan->input->model, files, plan->input->layout,
                                .activations = target->activations};
        const char *refusal =
            target->layout->refusal ? target->layout->refusal(&plan->output) : NULL;
        if (refusal)
            fail("%s: %s", files->path, refusal);
        select_weights(&plan->output, weights, target, plan->options);
        if (encodes_any(&plan->output))
            break;
    }
    note_surprises(&plan->output.entries, plan->options);
}

static void plan_dequantizing(Plan *plan, const List *weights) {
    const Checkpoint *input = plan->input;
    if (input->layout->schemes().count == 0)
        fail("%s: not quantized, so there is nothing to do", input->files.path);
    plan->output = (Output){&input->model, .source = &input->files};
    FOR_EACH (const Weight, weight, *weights)
        append(&plan->output.entries, new_step(weight));
}

/* All the output's tensors, by name. */
static List checked_tensors(const Plan *plan) {
    const char *path = plan->input->files.path;
    List tensors = {0};
    FOR_EACH (const OutputShard, out, plan->shards) {
        FOR_EACH (const Stored, tensor, out->shard.tensors)
            append(&tensors, tensor);
    }
    const char *twice = sort_by_name(&tensors);
    if (twice)
        fail("%s: the output would hold %s twice; --skip the weight that it belongs to", path,
             twice);
    if (tensors.count > MAX_TENSORS)
        fail("%s: the output would pass the limit of %d tensors", path, MAX_TENSORS);
    return tensors;
}

static char *make_config(const Plan *plan, const Layout *layout) {
    Json *config = copy_json(plan->input->files.config);
    remove_key(config, "quantization_config");
    remove_key(value_at(config, "text_config"), "quantization_config");
    if (plan->options->dtype)
        set_config_dtype(config, plan->options->dtype);
    if (layout->declare)
        put(config, "quantization_config", layout->declare(&plan->output));
    char *json = pretty_json(config);
    check_json_limits(json, strlen(json), CONFIG_NAME);
    return json;
}

static void check_output_name(const Plan *plan) {
    const char *out = plan->options->paths[1];
    if (has_fragment(".gguf$", last_name_of(out)))
        fail_usage("%s: this version cannot write GGUF; name a folder or a .safetensors file", out);
    if (!plan->to_folder && (is_folder(out) || ends_with(out, "/")))
        fail_usage("%s: OUT must name a file here, such as %s", out,
                   join_path(out, DEFAULT_SHARD_NAME));
}

Plan *make_plan(const Options *options) {
    const char *out = options->paths[1];
    const Checkpoint *input = open_checkpoint(options->paths[0]);
    const Files *files = &input->files;
    Plan *plan =
        NEW(Plan, options, input, .to_folder = files->is_folder && !ends_with(out, ".safetensors"));
    check_output_name(plan);
    if (input->weights.count == 0)
        fail("%s: holds no tensors", files->path);

    const List weights = model_weights(input);
    (options->command == QUANTIZE ? plan_quantizing : plan_dequantizing)(plan, &weights);

    const Layout *layout = plan->target ? plan->target->layout : &plain_layout;
    const char *only_name = !plan->to_folder                           ? last_name_of(out)
                            : files->index_name && layout->is_one_file ? DEFAULT_SHARD_NAME
                                                                       : NULL;
    plan->shards = make_shards(&plan->output, layout, only_name, options->dtype);
    const List tensors = checked_tensors(plan);
    if (files->index_name && !only_name)
        plan->index_text = make_index(files, &tensors);
    if (plan->to_folder && files->config)
        plan->config_text = make_config(plan, layout);
    return plan;
}

uint64_t planned_size(const Plan *plan) {
    uint64_t size = 0;
    FOR_EACH (const OutputShard, out, plan->shards)
        size += shard_size(&out->shard);
    return size;
}
