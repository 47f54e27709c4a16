/* The written part of the table. scripts/derive-families reads it, and derives the rest. */
#include "families.h"

/* clang-format off */

const Role roles[] = {
    {".embed_out$", "an output head", HEAD},
    {"embed _emb$ .emb$ .wte$ .wpe$ .shared$ .relative_attention_bias$", "an embedding", NO_LINEAR},
    {".lm_head ^.output$ ^.head$ ^.proj_out$ ^.output_projection$", "an output head", HEAD},
    {".predictions.decoder$ .vocab_projector$", "an output head", HEAD},
    {".score$ .classifier", "an output head", TASK_HEAD},
    {"norm$", "a norm", NO_LINEAR},
    {"bias$", "a bias", NO_LINEAR},
    {".a_log$", "a decay rate", NO_LINEAR},
    {".gate$ .gate.wg$ .router _router$ .shared_expert_gate$ experts_gate$", "a router", NO_LINEAR},
    {".vision .visual. .audio .multi_modal_projector. .mm_projector", "a vision or audio tower", TOWER},
    {0},
};

const StackForm stack_forms[] = {
    {"experts.gate_up_proj", "experts", {"gate_proj.weight", "up_proj.weight"}, "experts.down_proj"},
    {"experts.down_proj", "experts", {"down_proj.weight"}, "experts.gate_up_proj"},
    {"experts.gate_up_proj_bias", "experts", {"gate_proj.bias", "up_proj.bias"}, 0},
    {"experts.down_proj_bias", "experts", {"down_proj.bias"}, 0},
    {"moe.input_linear.weight", "moe.experts", {"gate_proj.weight", "up_proj.weight"}, "moe.output_linear.weight"},
    {"moe.output_linear.weight", "moe.experts", {"down_proj.weight"}, "moe.input_linear.weight"},
    {0},
};

const Family every_family = {
    .projections =
        "q_proj k_proj v_proj o_proj qkv_proj out_proj query key value dense query_key_value "
        "wq wk wv wo wqkv Wqkv Wo Wi to_q to_k to_v q_a_proj q_b_proj kv_a_proj_with_mqa kv_b_proj "
        "gate_proj up_proj down_proj gate_up_proj w1 w2 w3 fc1 fc2 dense_h_to_4h dense_4h_to_h "
        "in_proj in_proj_qkv in_proj_z in_proj_b in_proj_a in_proj_qkvz in_proj_ba",
    .joined =
        "qkv_proj=q_proj+k_proj+v_proj qkv_proj=query+key+value wqkv=wq+wk+wv "
        "to_qkv=to_q+to_k+to_v gate_up_proj=gate_proj+up_proj gate_up_proj=w1+w3 w13=w1+w3 "
        "fused_qkv_a_proj=q_a_proj+kv_a_proj_with_mqa fused_qkv_a_proj=wq_a+wkv_a_with_mqa "
        "fused_qkv_a_proj_with_mqa=q_a_proj+kv_a_proj_with_mqa fused_wqa_wkv=wq_a+wkv "
        "in_proj_qkvz=in_proj_qkv+in_proj_z in_proj_ba=in_proj_b+in_proj_a",
    .outputs = "o_proj out_proj dense wo Wo down_proj fc2 dense_4h_to_h",
    .containers =
        "model language_model llm thinker transformer backbone encoder decoder layers layer h "
        "blocks block attn self_attn attention self_attention self mixer mlp ffn feed_forward "
        "moe block_sparse_moe",
    /* Attention's indexers, multi-token prediction, and weights that a kernel reads directly. */
    .wide = ".indexer.wk$ .weights_proj$ .eh_proj$ .shared_head. .wo_a$ .self_attn.linear_gate$",
    .unpacked = ".kv_b_proj$ .wkv_b$", /* SGLang folds it into the attention */
    .towers =
        ".speech_ .sound_ .image_ _vision_ _visual _audio_ .talker. .token2wav. .code2wav. "
        ".qformer. .resampler.",
};

/* From comfy/model_detection.py, sd.py and supported_models.py of ComfyUI 0.29 and 0.33. */
const Family in_comfyui = {
    .wide =
        /* Text encoders that get no quantized layers. */
        ".text_model. .resblocks. .bert. .mixer.wqkv$ .mt5xl. .pile_t5xl. .t5base. .umt5base. "
        /* Autoencoders. */
        ".first_stage_model. .vae. coder.mid_block. coder.up_blocks. coder.down_blocks. "
        "^.decoder.blocks. ^.encoder.blocks. "
        /* Built from torch's own Linear, or cut up while loading. */
        "_block.mlp.w .pixel_blocks. "
        /* Inputs and modulation that only look like blocks. */
        ".distilled_guidance_layer. .gate_modules.",
    /* It tells models apart by the width of these, and of others outside the blocks. */
    .unpacked =
        ".transformer_blocks.0.attn2.to_k$ .layers.0.self_attn.to_qkv$ blocks.0.norm1.linear$ "
        ".down_blocks.1.0.channelwise.0$",
    /* diffusers' names: Flux and its kin, AuraFlow, SD3 and PixArt, Z-Image, UNets, and Wan. */
    .foreign =
        ".single_transformer_blocks. .joint_transformer_blocks. .pos_embed.proj$ "
        ".noise_refiner.0.attention.to_k$ ^.down_blocks.0.resnets. ^.blocks.0.ffn.net.0.proj$",
};

const Family families[] = {
    {"gpt2 gptsw3 openaigpt imagegpt decisiontransformer clvp", .traits = CONV1D},
    {"gptoss", .traits = OWN_MXFP4 | STACKS | STACKS_TRANSPOSED | STACKS_INTERLEAVED},
    {"llama4 llama4text", .splits = TRANSFORMERS,
     .wide = ".q_proj$ .k_proj$", /* SGLang reorders their rows, and not their scales */
     .traits = EXPERTS_AS_LINEARS | STACKS | STACKS_TRANSPOSED},
    {"qwen3vlmoe qwen3vlmoetext", .traits = STACKS | STACKS_TRANSPOSED},
    {"qwen35moe qwen35moetext", .traits = STACKS},
    {"ergo", .wide = ".feed_forward."}, /* transformers gives its wide shared experts those names */
    {"ctrl", .traits = DECODE_FIRST},
#include "derived.inc"
    {0},
};
