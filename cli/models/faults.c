#include "faults.h"

#define FP4 "nvfp4 mxfp4"
#define LISTS "modelopt fp8"
#define BEAM "it is known to load this model only in fp8_channel, with dynamic activations"

/* clang-format off */
const Fault faults[] = {
    {"afmoe deepseek xversemoe", SGLANG, "it multiplies by this model's experts without their scales",
     .is_silent = true, .quantized = ".experts."},
    {"beam", SGLANG, BEAM, .formats = FP4 " mxfp8 fp8_tensor fp8_block"},
    {"beam", SGLANG, BEAM, .if_weight_only = true},
    {"falconh1", SGLANG, "it cannot tell one layer's attention from another's",
     .is_silent = true, .quantized = ".self_attn.", .unquantized = ".self_attn."},
    {"gemma4unifiedassistant whisper", SGLANG, "it expects a tensor scale for projections that this model lacks",
     .formats = "nvfp4"},
    {"glm4moe glm4vmoe", SGLANG,
     "it stops at this model's packed shared experts whenever it does not fuse them, as under expert "
     "parallelism; it loads nvfp4 in --layout modelopt",
     .layouts = "compressed-tensors", .formats = FP4, .quantized = ".shared_experts."},
    {"glm4vmoe glmasr hrmtext hyv3 mistral3 mixtral modernbert opt qwen25vl qwen2audio", SGLANG,
     "it does not find this model's layers in this layout's list of formats; mix them in compressed-tensors",
     .is_silent = true, .layouts = "modelopt", .if_mixed = true},
    {"gptbigcode", SGLANG, "it takes the scales of c_attn for those of q, k and v in turn; use fp8_tensor",
     .is_silent = true, .formats = FP4 " mxfp8 fp8_channel fp8_block", .quantized = ".c_attn$"},
    {"gptj", SGLANG, "it takes this model's head for quantized", .is_silent = true, .layouts = "modelopt"},
    {"hrmtext modernbert", SGLANG, "it has other names for this model's attention than the config can list",
     .is_silent = true, .layouts = LISTS, .unquantized = ".attn."},
    {"hyv4", SGLANG, "it loads this model only in fp8_block, in --layout fp8",
     .layouts = "compressed-tensors modelopt"},
    {"hyv4", SGLANG, "it loads this model only in fp8_block, in --layout fp8", .formats = "fp8_tensor"},
    {"lfm2vl", SGLANG, "it builds some of this model's layers without a name that the config could list",
     .layouts = LISTS},
    {"persimmon", SGLANG, "it builds this model's layers without names, so it takes the head for quantized",
     .is_silent = true},
    {"mimov2 mimov2flash", SGLANG, "it expects the tiles of qkv_proj to start again for each KV head",
     .quantized = ".self_attn.qkv_proj$"},
    {"mimov2 mimov2flash mimov2omni", VLLM,
     "it sorts the rows of this model's fused qkv_proj only in fp8_block, in --layout fp8",
     .is_silent = true, .is_inherited = true, .unquantized = ".self_attn.qkv_proj$"},
    {"zamba2", VLLM, "it has other numbers for this model's layers, so all must be quantized alike",
     .is_silent = true, .if_layers_differ = true},
    {0},
};
