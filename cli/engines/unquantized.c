#include "unquantized.h"

#include <stdlib.h>

#include "containers/gguf.h"
#include "kernels.h"
#include "layouts/layouts.h"

static Reason type_reason(const Weight *weight, const Scheme *scheme, bool takes_stacks) {
    const mxcvt_format format = scheme_format(scheme);
    if (!is_wide(weight->dtype->type) && !is_bare_fp8(weight) && !is_q8_0(weight->dtype))
        return weight->dtype->block ? UNDECODED_TYPE : NOT_FLOAT;
    if (weight->shape.rank < 2 || (weight->shape.rank > 2 && !takes_stacks))
        return NOT_A_MATRIX;
    if (weight->rows * weight->cols == 0)
        return EMPTY_TENSOR;
    const bool is_by_rows = format.block_rows == 1 && format.block_cols == MXCVT_WHOLE_AXIS;
    return is_by_rows && weight->cols > MAX_PIECE ? LONG_ROWS : NO_REASON;
}

static Reason linear_reason(const Weight *weight, const Scheme *scheme, bool takes_stacks) {
    const Reason reason = type_reason(weight, scheme, takes_stacks);
    return reason || ends_with(weight->name, ".weight") ? reason : NOT_A_LINEAR;
}

static Reason block_reason(const Weight *weight, size_t block) {
    return weight->cols % block ? RAGGED_BLOCKS : NO_REASON;
}

static Reason role_reason(const Model *model, const char *module) {
    const Reason role = find_role(&model->family, module);
    if (role == OUTPUT_HEAD && model->ties_head)
        return TIED_OUTPUT_HEAD;
    return may_be_linear(role) ? NO_REASON : role;
}

/* ---- vLLM, SGLang and transformers ---- */

/* What --include cannot overrule. */
static Reason loader_reason(const Rules *rules, const char *module, const Scheme *scheme) {
    const Family *family = &rules->output->model->family;
    if (matches(family->unquantized, module))
        return BUILT_UNQUANTIZED;
    if (matches(family->chunked_by_head, module) && !has_inverse_scales(scheme))
        return CHUNKED_BY_HEAD;
    if (expert_number(module) && !loads_experts(rules, scheme))
        return EXPERTS_FORMAT;
    if (has_lone_scale(scheme) && matches(family->concatenated, module))
        return CONCATENATED;
    if ((has_lone_scale(scheme) || has_format(scheme, "fp8_block")) &&
        matches(family->reordered_rows, module))
        return REORDERED_ROWS;
    return is_packed(scheme) && matches(family->read_unpacked, module) ? READ_UNPACKED : NO_REASON;
}

static Reason stack_reason(const Rules *rules, const Scheme *scheme) {
    const Family *family = &rules->output->model->family;
    if (has_trait(family, GPT_OSS_EXPERTS))
        return EXPERTS_LAYOUT;
    if (!family->split_experts || splitting_engines(rules, scheme))
        return UNKNOWN_EXPERTS;
    return rules->output->activations == ACTIVATIONS_NONE ? EXPERTS_ACTIVATIONS : EXPERTS_FORMAT;
}

static Reason shape_reason(const Rules *rules, const Weight *weight, const Scheme *scheme) {
    const mxcvt_format format = scheme_format(scheme);
    if (format.block_rows == 1 && format.block_cols != MXCVT_WHOLE_AXIS)
        return block_reason(weight, format.block_cols);
    const bool needs_tiles =
        has_format(scheme, "fp8_block") && has_dynamic_activations(rules, scheme, false);
    return needs_tiles && !has_whole_tiles(rules->output->model, weight, scheme) ? RAGGED_TILES
                                                                                 : NO_REASON;
}

/* DeepSeek and GLM number the blocks that predict further tokens on from the model's own. */
static bool predicts_further_tokens(const Model *model, const char *module) {
    const char *number = first_number(module);
    const size_t blocks = model_count(model, "num_hidden_layers");
    return number && blocks > 0 && strtoul(number, NULL, 10) >= blocks &&
           model_count(model, "num_nextn_predict_layers") > 0;
}

static Reason in_hf_engines(const Rules *rules, const Weight *weight, const Scheme *scheme,
                            bool included) {
    const Model *model = rules->output->model;
    const char *module = weight->module;
    if (weight->shape.rank == 3 && (strstr(module, "experts") || strstr(weight->name, "moe.")))
        return stack_reason(rules, scheme);
    Reason reason;
    if ((reason = linear_reason(weight, scheme, false)) || (reason = role_reason(model, module)) ||
        (reason = loader_reason(rules, module, scheme)) ||
        (!included && (reason = default_reason(model, module))))
        return reason;
    if (!included && !same_format(weight->encoded->scheme, scheme) && weight->rows < TILE &&
        matches(model->family.few_rows, module))
        return FEW_ROWS;
    if ((reason = shape_reason(rules, weight, scheme)) ||
        rules->output->layout != &modelopt_layout || !has_format(scheme, "nvfp4"))
        return reason;
    return matches(model->family.unquantized_in_modelopt, module) ||
                   (!included && predicts_further_tokens(model, module))
               ? BUILT_UNQUANTIZED_IN_LAYOUT
               : NO_REASON;
}

static Reason in_gpt_oss(const Weight *weight, const Scheme *scheme) {
    const Reason reason = type_reason(weight, scheme, true);
    if (reason || weight->shape.rank != 3 || !stack_form(weight))
        return reason ? reason : NOT_EXPERTS;
    return block_reason(transposed(weight), scheme_format(scheme).block_cols);
}

/* ---- The others ---- */

static Reason in_mlx(const Model *model, const Weight *weight, const Scheme *scheme,
                     bool included) {
    const char *module = weight->module;
    const bool is_stack = form_named(model->family.mlx_experts, weight->name) ||
                          strstr(weight->name, ".switch_mlp."),
               is_table = equal(leaf_of(module), "embed_tokens"); /* which MLX can index as codes */
    Reason reason;
    if ((reason = linear_reason(weight, scheme, is_stack)) ||
        (!is_table && (reason = role_reason(model, module))))
        return reason;
    if (!model->is_mlx_own && matches(model->family.unquantized_in_mlx, module))
        return MLX_CHANGES;
    if (expert_number(module))
        return UNKNOWN_EXPERTS;
    reason = included ? NO_REASON : default_reason(model, module);
    return reason ? reason : block_reason(weight, scheme_format(scheme).block_cols);
}

static Reason in_llama_cpp(const Output *output, const Weight *weight, const Scheme *scheme,
                           bool included) {
    const Family *names = &output->model->catalog->gguf;
    if (has_format(scheme, "nvfp4") && equal(weight->name, "token_embd.weight") &&
        !find_named(output->source->tensors, "output.weight", ""))
        return TIED_EMBEDDING;
    const bool may_stack = weight->shape.rank == 3 && (included || strstr(weight->name, "_exps."));
    Reason reason = linear_reason(weight, scheme, may_stack);
    if (reason || matches(names->unquantized, weight->module))
        return reason ? reason : LLAMA_CPP_UNQUANTIZED;
    included |= has_format(scheme, Q8_0) && is_embedding_or_head(names, weight->module);
    reason = included ? NO_REASON : name_reason(names, weight->module, true);
    return reason ? reason : block_reason(weight, gguf_dtype_for(scheme->format)->block);
}

static Reason in_comfyui(const Output *output, const Weight *weight, const Scheme *scheme,
                         bool included) {
    const Family *names = &output->model->catalog->comfyui;
    const char *module = weight->module;
    const Reason reason = linear_reason(weight, scheme, false),
                 role = find_role(&output->model->family, module);
    const bool outside = output->model->has_blocks && !first_number(module);
    if (reason || (role && !(included && may_be_linear(role))))
        return reason ? reason : role;
    if (matches(names->unquantized, module))
        return COMFYUI_UNQUANTIZED;
    if (outside && !included)
        return OUTSIDE_BLOCKS;
    if ((is_packed(scheme) || weight->rows % scheme->padding || weight->cols % scheme->padding) &&
        (outside || matches(names->read_unpacked, module)))
        return COMFYUI_DETECTS;
    /* The model's own parameter would be taken for the scale of the activations. */
    const Stored *input_scale = find_named(output->source->tensors, module, ".input_scale");
    return input_scale && !input_scale->claimed ? OWN_INPUT_SCALE : NO_REASON;
}

Reason why_unquantized(const Rules *rules, const Weight *weight, const Scheme *scheme,
                       bool included) {
    const Output *output = rules->output;
    if (output->layout->splits_stacks)
        return in_hf_engines(rules, weight, scheme, included);
    if (output->layout == &gpt_oss_layout)
        return in_gpt_oss(weight, scheme);
    if (output->layout == &mlx_layout)
        return in_mlx(output->model, weight, scheme, included);
    if (output->layout == &gguf_layout)
        return in_llama_cpp(output, weight, scheme, included);
    if (output->layout == &comfyui_layout)
        return in_comfyui(output, weight, scheme, included);
    /* Only mxcvt reads its own layout, so no name can make it wrong. Roles are merely delicate. */
    const Reason reason = type_reason(weight, scheme, included || strstr(weight->name, "experts"));
    return reason || included ? reason : find_role(&output->model->family, weight->module);
}
