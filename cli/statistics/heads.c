#include "heads.h"

#include "models/names.h"

/* As GGUF spells them, and as a config does. Mamba's have no such heads. */
static const char reordered[] =
    "qwen35 qwen35moe qwen3_5 qwen3_5_text qwen3_5_moe qwen3_5_moe_text";
static const char unchanged[] = "qwen3next qwen3_next mamba mamba2 jamba falcon-h1 granitehybrid "
                                "nemotron_h nemotron_h_moe plamo2";

static size_t gguf_setting(const Model *model, const char *key) {
    return count_at(model->gguf_settings, text("%s.ssm.%s", model->type, key));
}

bool find_head_order(const Model *model, const Weight *weight, HeadOrder *order) {
    const bool is_gguf = model->gguf_settings;
    *order = (HeadOrder){0};
    if (!ends_with(weight->name, is_gguf ? ".ssm_out.weight" : ".linear_attn.out_proj.weight") ||
        (model->type && has_word(unchanged, model->type)))
        return true;
    if (!model->type || !has_word(reordered, model->type))
        return false;
    const size_t keys = is_gguf ? gguf_setting(model, "group_count")
                                : count_of(model_setting(model->config, "linear_num_key_heads")),
                 values = is_gguf
                              ? gguf_setting(model, "time_step_rank")
                              : count_of(model_setting(model->config, "linear_num_value_heads"));
    if (keys == 0 || values == 0 || values % keys != 0 || weight->cols % values != 0)
        return false;
    /* The original has each key head's value heads together. GGUF has the first of each, and then
     * the second. */
    const size_t each = values / keys, width = weight->cols / values;
    *order = is_gguf ? (HeadOrder){each, keys, width} : (HeadOrder){keys, each, width};
    return true;
}
