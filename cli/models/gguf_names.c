#include "gguf_names.h"

#include "names.h"

/* The modules in a block, and llama.cpp's names for those that read the same. It may have joined or
 * split them. */
typedef struct Translation {
    const char *parents, *leaves, *names;
} Translation;

#define ATTENTION "self_attn attention attn self_attention attention.self attention.output mixer"
#define MLP "mlp feed_forward mixer"
#define EXPERTS                                                                                    \
    "experts mlp.experts feed_forward.experts block_sparse_moe.experts mixer.experts "             \
    "mlp.switch_mlp block_sparse_moe.switch_mlp"
#define SHARED                                                                                     \
    "mlp.shared_expert mlp.shared_experts mlp.shared_mlp feed_forward.shared_expert "              \
    "block_sparse_moe.shared_experts mixer.shared_experts"
#define GATE "gate_proj w1"
#define UP "up_proj w3 gate_up_proj fc1 c_fc dense_h_to_4h"
#define DOWN "down_proj w2 fc2 c_proj dense_4h_to_h"

/* From llama.cpp's tensor_mapping.py. */
static const Translation translations[] = {
    {ATTENTION, "q_proj wq query", "attn_q attn_qkv"},
    {ATTENTION, "k_proj wk key", "attn_k attn_qkv"},
    {ATTENTION, "v_proj wv value", "attn_v attn_qkv"},
    {ATTENTION, "qkv_proj wqkv Wqkv query_key_value", "attn_qkv attn_q"},
    {"linear_attn mamba", "out_proj", "ssm_out"},
    {"mixer", "out_proj", "ssm_out attn_output"},
    {ATTENTION, "o_proj out_proj wo dense", "attn_output"},
    {"self_attn", "gate_proj g_proj", "attn_gate"},
    {ATTENTION, "q_a_proj wq_a", "attn_q_a"},
    {ATTENTION, "q_b_proj wq_b", "attn_q_b"},
    {ATTENTION, "kv_a_proj_with_mqa wkv_a_with_mqa", "attn_kv_a_mqa"},
    {ATTENTION, "kv_b_proj", "attn_kv_b"},
    {"linear_attn", "in_proj_qkv in_proj_z in_proj_qkvz in_proj_a in_proj_b in_proj_ba",
     "attn_qkv ssm_in"},
    {"mixer mamba", "in_proj", "ssm_in"},
    {MLP, GATE, "ffn_gate ffn_up"},
    {MLP, UP, "ffn_up"},
    {MLP, DOWN, "ffn_down"},
    {"intermediate", "dense", "ffn_up"},
    {"output", "dense", "ffn_down"},
    {EXPERTS, GATE, "ffn_gate_exps ffn_gate_up_exps"},
    {EXPERTS, UP, "ffn_up_exps ffn_gate_up_exps"},
    {EXPERTS, DOWN, "ffn_down_exps"},
    {SHARED, GATE, "ffn_gate_shexp"},
    {SHARED, UP, "ffn_up_shexp"},
    {SHARED, DOWN, "ffn_down_shexp"},
};

/* GGUF's modules that read one input. Converters, and their versions, differ in which they join. */
static const char *const siblings[] = {
    "attn_q attn_k attn_v attn_qkv attn_gate",
    "ffn_gate ffn_up",
    "ffn_gate_exps ffn_up_exps ffn_gate_up_exps",
    "ffn_gate_shexp ffn_up_shexp",
};

/* Those of a language model, and not of its towers. */
static const char blocks[] =
    "model.layers. model.language_model.layers. language_model.model.layers. layers. "
    "gpt_neox.layers. transformer.h. backbone.layers. encoder.layer. bert.encoder.layer.";

static const char *translate(const char *module, const char *number) {
    const char *inner = strchr(number, '.') + 1, *expert = expert_number(module),
               *leaf = leaf_of(module), *end = expert && expert > number ? expert : leaf,
               *names = NULL;
    char *prefix = start_of(module, (size_t)(number - module)),
         *parent = start_of(inner, end > inner ? (size_t)(end - inner) - 1 : 0);
    for (size_t i = 0; !names && i < COUNT_OF(translations); i++) {
        const Translation *row = &translations[i];
        if (has_word(blocks, prefix) && has_word(row->parents, parent) &&
            has_word(row->leaves, leaf))
            names = row->names;
    }
    for (size_t i = 0; i < COUNT_OF(siblings); i++) {
        if (equal(prefix, "blk.") && !*parent && has_word(siblings[i], leaf))
            names = siblings[i];
    }
    release(prefix);
    release(parent);
    return names;
}

bool is_block_projection(const char *module) {
    const char *number = first_number(module);
    return number &&
           (translate(module, number) ||
            (starts_with(module, "blk.") && has_word(in_llama_cpp.projections, leaf_of(module))));
}

List gguf_names(const char *module) {
    const char *number = first_number(module);
    List names = {0};
    append(&names, text("%s", equal(module, "lm_head") ? "output" : module));
    if (!number)
        return names;
    List leaves = split_text(translate(module, number), " ");
    FOR_EACH (const char, leaf, leaves)
        append(&names, text("blk.%.*s.%s", (int)strcspn(number, "."), number, leaf));
    release_list(&leaves);
    return names;
}
