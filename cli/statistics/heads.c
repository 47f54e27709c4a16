/* llama.cpp's converter reorders the value heads of some models' linear attention, and with them
 * the columns of its output projection. No other projection's columns change. */
#include "statistics.h"

#include "models/gguf_names.h"

static size_t gguf_setting(const Model *model, const char *key) {
    return count_at(model->gguf_settings, text("%s.ssm.%s", model->type, key));
}

bool find_head_order(const Model *model, const Weight *weight, HeadOrder *order) {
    const bool is_gguf = model->gguf_settings;
    *order = (HeadOrder){0};
    if (!ends_with(weight->name, is_gguf ? ".ssm_out.weight" : ".linear_attn.out_proj.weight") ||
        has_item(gguf_list(model->catalog, "unchanged_heads"), model->type))
        return true;
    if (!has_item(gguf_list(model->catalog, "reordered_heads"), model->type))
        return false;
    const size_t keys = is_gguf ? gguf_setting(model, "group_count")
                                : model_count(model, "linear_num_key_heads"),
                 values = is_gguf ? gguf_setting(model, "time_step_rank")
                                  : model_count(model, "linear_num_value_heads");
    if (keys == 0 || values == 0 || values % keys != 0 || weight->cols % values != 0)
        return false;
    /* The original has each key head's value heads together. GGUF has the first of each, and then
     * the second. */
    const size_t each = values / keys, width = weight->cols / values;
    *order = is_gguf ? (HeadOrder){each, keys, width} : (HeadOrder){keys, each, width};
    return true;
}
