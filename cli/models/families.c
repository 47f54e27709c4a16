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

#define FORM(stack, part) {stack ".weight", "experts", {part ".weight"}, ""}
#define FORMS(stack, gate, up, down) \
    {FORM(stack ".gate_proj", gate), FORM(stack ".up_proj", up), FORM(stack ".down_proj", down), {0}}
static const StackForm
    switch_mlp[] = FORMS("switch_mlp", "gate_proj", "up_proj", "down_proj"),
    switch_mlp_of_w[] = FORMS("switch_mlp", "w1", "w3", "w2"),
    switch_glu[] = FORMS("experts.switch_glu", "gate_proj", "up_proj", "down_proj"),
    just_experts[] = FORMS("experts", "gate_proj", "up_proj", "down_proj"),
    switch_fc[] = {FORM("switch_mlp.fc1", "up_proj"), FORM("switch_mlp.fc2", "down_proj"), {0}};

const char fused_qkv[] = "qkv_proj qkv query_key_value c_attn wqkv Wqkv W_pack";
const char fused_gate_and_up[] = "gate_up_proj input_linear w13 Wi";
const char replicated_projections[] = "q_a_proj kv_a_proj_with_mqa wq_a wkv_a_with_mqa wkv";
const char down_projections[] = "down_proj w2 fc2 dense_4h_to_h";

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
        "in_proj_qkvz=in_proj_qkv+in_proj_z in_proj_ba=in_proj_b+in_proj_a down_proj=w2",
    .outputs = "o_proj out_proj dense wo Wo down_proj fc2 dense_4h_to_h",
    .containers =
        "model language_model llm thinker transformer backbone encoder decoder layers layer h "
        "blocks block attn self_attn attention self_attention self mixer mlp ffn feed_forward "
        "moe block_sparse_moe",
    /* Attention's indexers, multi-token prediction, and weights that a kernel reads directly. */
    .wide = ".indexer.wk$ .weights_proj$ .eh_proj$ .shared_head. .wo_a$ .self_attn.linear_gate$",
    .unpacked = ".kv_b_proj$ .wkv_b$", /* SGLang folds it into the attention */
    .small = ".in_proj_a$ .in_proj_b$ .in_proj_ba$ .altup.",
    .towers =
        ".speech_ .sound_ .image_ _vision_ _visual _audio_ .talker. .token2wav. .code2wav. "
        ".qformer. .resampler.",
    .mlx_wide = ".kv_b_proj$",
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

/* From src/llama-quant.cpp and src/models/ of llama.cpp. */
const Family in_llama_cpp = {
    .projections =
        "attn_q attn_k attn_v attn_qkv attn_output attn_o attn_gate attn_q_a attn_q_b "
        "attn_kv_a_mqa attn_kv_b cross_attn_q cross_attn_k cross_attn_v cross_attn_o "
        "ffn_gate ffn_up ffn_down ffn_gate_shexp ffn_up_shexp ffn_down_shexp "
        "ffn_gate_exps ffn_up_exps ffn_down_exps ffn_gate_up_exps ssm_in ssm_out in_proj out_proj "
        "time_mix_key time_mix_value time_mix_receptance time_mix_gate time_mix_output "
        "channel_mix_key channel_mix_value channel_mix_receptance",
    .towers = "^.v. ^.a. ^.mm. ^.resampler.",
    /* Routers, and what is added or convolved instead of multiplied. */
    .wide =
        "_norm .ffn_gate_inp .ffn_router .engram_gate$ altup laurel per_layer_model_proj "
        "position_embd pos_embd token_types patch_embd patch_merger rel_pos .attn_rel_b conv1d "
        "conv2d .conv$ _conv$ conv_dw .time_mix_first$ .time_mix_lerp .time_mix_w .time_mix_v0$ "
        ".time_mix_a0$ .indexer .hc_ codebook",
};

/* Build 9222 loads the scales of the other architectures too, and ignores them. */
const char scaling_architectures[] = "llama qwen3 qwen3moe qwen35 qwen35moe";
const char scaled_leaves[] =
    "attn_q attn_k attn_v attn_qkv attn_output ffn_gate ffn_up ffn_down "
    "ffn_gate_exps ffn_up_exps ffn_down_exps";

const Family families[] = {
    {"gpt2 gptsw3 openaigpt imagegpt decisiontransformer clvp", .traits = CONV1D},
    {"gptoss", .traits = OWN_MXFP4 | STACKS | STACKS_TRANSPOSED | STACKS_INTERLEAVED},
    {"llama4 llama4text", .splits = TRANSFORMERS,
     .wide = ".q_proj$ .k_proj$", /* SGLang reorders their rows, and not their scales */
     .traits = EXPERTS_AS_LINEARS | STACKS | STACKS_TRANSPOSED},
    {"qwen3vlmoe qwen3vlmoetext", .traits = STACKS | STACKS_TRANSPOSED},
    {"qwen35moe qwen35moetext", .traits = STACKS},
    {"ergo", .wide = ".feed_forward."}, /* transformers gives its wide shared experts those names */
    {"ergo", .traits = NO_FP8_CONVERSION},
    {"ctrl", .traits = DECODE_FIRST},
    {"mimov2 mimov2flash mimov2omni", .chunked = ".self_attn.qkv_proj$"},
    /* SGLang joins these in a class that is no Linear. */
    {"bailingmoev3 glm5next kimik3 kimik31 kimilinear", .joined = "fused_fg_b_proj=f_b_proj+g_b_proj"},
    /* As scripts/test sglang finds them: prefixes that differ from the modules' names, */
    {"opt", .joined = "o_proj=out_proj"},
    {"modernbert", .joined = "qkv_proj=Wqkv gate_up_proj=Wi out_proj=Wo down_proj=Wo"},
    /* layers that it builds wide, */
    {"qwen3next", .wide_in_modelopt = ".self_attn.q_proj$"},
    /* and weights that a loader reshapes, which their scales do not survive. */
    {"hyv4", .wide = ".indexer."},
    {"minicpm3", .wide = ".kv_b_proj$"},
    /* As scripts/test vllm finds them. */
    {"olmohybrid", .joined = "in_proj_ba.a_proj=a_proj in_proj_ba.b_proj=b_proj"},
    {"bert camembert data2vectext ernie falconh1 gemma3n gemma3ntext minicpm3 modernbertdecoder "
     "paddleocrvl paligemma phimoe roberta robertaprelayernorm rocbert whisper xlmroberta "
     "xlmrobertaxl xmod zamba2", .traits = RENAMED},
    /* vLLM builds their heads without a name. */
    {"cohereasr exaonemoe molmo2 nemotronparse qwen3omnimoe", .traits = RENAMED},
    /* From the models of mlx-lm 0.32. */
    {"deepseek deepseekv2 deepseekv3 deepseekv32 kimik2 glm4moe glm4moelite glmmoedsa ernie45moe "
     "exaonemoe granitemoe granitemoehybrid hunyuan jamba laguna longcatflash mellum mimov2flash "
     "mistral4 olmoe qwen2moe qwen3moe qwen3next qwen35moe qwen3vlmoe solaropen bailingmoe "
     "bailingmoelinear bailinghybrid", .mlx_stacks = switch_mlp},
    {"mixtral phimoe minimax minimaxm2 kimilinear lfm2moe", .mlx_stacks = switch_mlp_of_w},
    {"gemma4 gemma4text", .mlx_stacks = switch_glu},
    {"afmoe dots1 llama4", .mlx_stacks = just_experts},
    {"nemotronh", .mlx_stacks = switch_fc},
    {"falconh1", .mlx_wide = "^."},
    {"lfm2moe", .mlx_wide = ".feed_forward.w1$ .feed_forward.w2$ .feed_forward.w3$"},
    /* Without any experts that are apart, it takes the norms for shifted already. */
    {"qwen3next", .mlx_wide = "^.model.layers.0.mlp.experts."},
    {"granitemoehybrid", .mlx_wide = ".shared_mlp."},
    {"baichuanm1 bailingmoe bailingmoelinear", .mlx_wide = ".lm_head$"},
    /* As scripts/test mlx finds them. */
    {"afmoe cohere cohere2 dots1 ernie45 gemma gemma2 gemma3text glm glm4 glm4moe "
     "granite helium hunyuanv1dense internlm3 iquestcoder llama mellum minimaxm2 ministral3 "
     "mistral mixtral nemotron olmo2 olmo3 olmoe phi phi3 qwen2 qwen2moe qwen3 qwen3moe seedoss "
     "smollm3 stablelm starcoder2",
     .traits = IN_MLX | MLX_ALIKE},
    {"dbrx deepseekv3 ernie45moe falconmamba gemma3 gemma4 gemma4text gptj granitemoe jamba laguna "
     "lfm2moe llava mamba minimaxm3vl mistral4 qwen25vl qwen2vl qwen35 qwen35moe qwen3next qwen3vl",
     .traits = IN_MLX},
#include "derived.inc"
    {0},
};
