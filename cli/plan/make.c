/* From the options to a finished plan, which writes nothing. */
#include "passes.h"

#include "containers/splits.h"
#include "globs.h"
#include "layouts/layouts.h"
#include "models/unlisted.h"
#include "statistics/statistics.h"
#include "support/message.h"

static void check_quantized(const Checkpoint *checkpoint, bool counts_bare_fp8, const char *so) {
    const Dtype *opaque = NULL;
    FOR_EACH (const Weight, weight, checkpoint->weights) {
        if (is_coded(weight) ||
            (counts_bare_fp8 && checkpoint->layout->has_bare_fp8 && is_bare_fp8(weight)))
            return;
        opaque = weight->dtype->block ? weight->dtype : opaque;
    }
    if (opaque)
        fail("%s: quantized in %s, which mxcvt does not decode; use llama-quantize",
             checkpoint->files.path, opaque->name);
    fail("%s: not quantized, so %s", checkpoint->files.path, so);
}

static void plan_imitation(Plan *plan, Weights weights) {
    const Checkpoint *reference = plan->reference =
        open_checkpoint(plan->options->like, plan->options->catalog);
    const Layout *layout = reference->layout;
    check_quantized(reference, true, "--like has nothing to imitate");
    check_layout(layout, &plan->input->files,
                 layout->side_file || quantization_settings(&reference->files) ||
                     layout->config_key,
                 will_have_config(plan));
    FOR_EACH (const File, file, reference->files.opened)
        append(&plan->inputs, file);
    if (reference->model.is_mlx_own != plan->input->model.is_mlx_own)
        fail("%s: MLX saved only one of the two checkpoints, and it changes this model's tensors "
             "when it saves them; use "
             "--format and --layout",
             reference->files.path);
    imitate(plan, weights);
}

static void plan_dequantizing(Plan *plan, Weights weights) {
    const Checkpoint *input = plan->input;
    Texts extract = plan->options->extract;
    check_quantized(input, true, "there is nothing to do");
    if (extract && plan->to_folder)
        fail_usage("--extract does not write a whole model, so OUT must be a .safetensors file");
    begin_output(plan, input->files.is_gguf ? input->layout : &plain_layout, ACTIVATIONS_AUTO);
    FOR_EACH (const Weight, weight, weights) {
        Step *step = new_step(weight);
        if (extract && !any_glob_matches(extract, step))
            continue;
        if (is_coded(weight) || (is_bare_fp8(weight) && input->layout->has_bare_fp8))
            step->dtype = plan->options->dtype   ? dtype_of(plan->options->dtype)
                          : is_quantized(weight) ? weight->dtype
                                                 : input->dtype;
        append(&plan->steps, step);
    }
    check_extracted(plan->steps, extract);
    update_output(plan);
}

/* ---- Files ---- */

/* All the output's tensors, by name. */
static Tensors checked_tensors(const Plan *plan) {
    const char *path = plan->input->files.path;
    Tensors tensors = NULL;
    FOR_EACH (const PlannedShard, out, plan->shards) {
        FOR_EACH (Stored, tensor, out->shard.tensors)
            append(&tensors, tensor);
    }
    const char *twice = sort_by_name(tensors);
    if (twice)
        fail("%s: the output would hold %s twice; --skip the weight that it belongs to", path,
             twice);
    if (arrlenu(tensors) > MAX_TENSORS)
        fail("%s: the output would pass the limit of %d tensors", path, MAX_TENSORS);
    return tensors;
}

static void check_output_name(const Plan *plan) {
    const Files *files = &plan->input->files;
    const char *out = plan->options->paths[1];
    if (has_extension(last_name_of(out), ".gguf"))
        check_layout(&gguf_layout, files, false, false);
    if (files->is_gguf && has_extension(last_name_of(out), ".safetensors"))
        fail_usage(
            "%s: GGUF has names and metadata of its own, so it stays GGUF; name a .gguf file", out);
    if (!plan->to_folder && (is_folder(out) || ends_in_separator(out)))
        fail_usage("%s: OUT must name a file here, such as %s", out,
                   join_path(out, files->is_gguf ? "model.gguf" : DEFAULT_SHARD_NAME));
    if (!plan->to_folder && plan->options->base_model)
        fail_usage("--base-model is for the model card, which only a folder has; leave it out");
    if (named_splits(out) &&
        (named_splits(out) != arrlenu(files->shards) || !equal(out, split_path(out, 0))))
        fail_usage("%s: to keep the input's splits, end OUT in -00001-of-%05zu.gguf; any other "
                   "name joins them",
                   out, arrlenu(files->shards));
}

static void check_max_shard_size(const Plan *plan) {
    const char *out = plan->options->paths[1];
    if (plan->input->files.is_gguf && named_splits(out))
        fail_usage("%s: --max-shard-size numbers the splits, so leave the numbers out of OUT", out);
    if (plan->output.layout->is_one_file)
        fail_usage("the %s layout is always one file; leave out --max-shard-size",
                   plan->output.layout->name);
    if (!plan->to_folder && !plan->input->files.is_gguf)
        fail_usage("--max-shard-size needs IN and OUT to be folders, or GGUF files");
}

static void note_large_shards(const Plan *plan) {
    const PlannedShard *largest = plan->shards[0];
    FOR_EACH (const PlannedShard, out, plan->shards)
        largest = shard_size(&out->shard) > shard_size(&largest->shard) ? out : largest;
    if (shard_size(&largest->shard) > plan->options->max_shard_size)
        note("warning: %s passes --max-shard-size with %s, since %s", largest->shard.name,
             in_bytes((double)shard_size(&largest->shard)).text,
             largest->steps[0]->home->shard->is_unlisted
                 ? "loaders look for its weights in a file of that name"
                 : text("%s cannot be divided", largest->steps[0]->entry.name));
}

static void add_json(Plan *plan, const char *name, const Json *value) {
    char *json = pretty_json(value);
    check_json_limits(json, strlen(json), name);
    append(&plan->texts, NEW(TextFile, name, json));
}

static void add_configs(Plan *plan) {
    const Layout *layout = plan->output.layout;
    const Json *described = !layout->side_file ? NULL
                            : plan->reference
                                ? side_object(&plan->reference->files, layout->side_file)
                                : layout->describe(&plan->output);
    if (described)
        add_json(plan, layout->side_file, described);
    add_json(plan, CONFIG_NAME, make_config(plan));
}

Plan *make_plan(const Options *options) {
    const char *out = options->paths[1];
    if (options->command == QUANTIZE)
        refuse_adapter(options->paths[0]);
    const Checkpoint *input = open_checkpoint(options->paths[0], options->catalog);
    const Files *files = &input->files;
    Plan *plan = NEW(Plan, options, input,
                     .to_folder = files->is_folder && !has_extension(out, ".safetensors"));
    check_output_name(plan);
    if (arrlenu(input->weights) == 0)
        fail("%s: holds no tensors", files->path);
    if (options->command == REPACK)
        check_quantized(input, false, "there is nothing to repack; use quantize");
    FOR_EACH (const File, file, files->opened)
        append(&plan->inputs, file);

    Weights weights = model_weights(input);
    if (options->calibration)
        plan->statistics = open_statistics(options->calibration, &input->model, weights);
    if (options->command == DEQUANTIZE)
        plan_dequantizing(plan, weights);
    else if (options->like)
        plan_imitation(plan, weights);
    else
        choose_output(plan, weights);
    if (plan->statistics) {
        append(&plan->inputs, &plan->statistics->shard->file);
        give_statistics(plan);
    }
    if (options->max_shard_size)
        check_max_shard_size(plan);
    if (options->command != DEQUANTIZE && !options->like) {
        (options->fp8_cache ? calibrate_cache_scales : keep_cache_scales)(plan);
        if (has_size_limit(options))
            fit_size(plan);
        settle_activations(plan);
        update_output(plan);
    }

    make_shards(plan);
    if (options->max_shard_size)
        note_large_shards(plan);
    Tensors tensors = checked_tensors(plan);
    if (plan->index_name)
        append(&plan->texts, NEW(TextFile, plan->index_name, make_index(files, tensors)));
    if (will_have_config(plan))
        add_configs(plan);
    /* A reference's config is not ours to vouch for, but its formats mislead the same engines. And
     * of a model without a family, only what stops an engine is known. */
    FOR_EACH (const Verdict, verdict, find_verdicts(&plan->rules)) {
        const bool is_known =
            plan->reference ? plan->output.layout->splits_stacks && misloads(verdict)
                            : verdict->limit || verdict->is_claimed || has_family(&input->model);
        if (is_known && options->command != DEQUANTIZE)
            append(&plan->verdicts, verdict);
    }
    return plan;
}
