"""A tiny random model of each of transformers' architectures that has a language head.

usage: tiny.py FOLDER [--aligned] [NAME...] saves them there. NAME+variant is another form of a
model type. --aligned gives experts, latent attention and Mamba whole tiles of 128, as large models
have.
"""

import copy
import json
import re
import sys
from pathlib import Path

import torch
import transformers
from children import Outcome, brief_cause, each_in_a_child
from safetensors.torch import load_file, save_file
from transformers.models.auto import modeling_auto
from transformers.models.llama import modeling_llama  # noqa: F401  once, instead of in each child

HEADS = "IMAGE_TEXT_TO_TEXT MULTIMODAL_LM SPEECH_SEQ_2_SEQ SEQ_TO_SEQ_CAUSAL_LM MASKED_LM CAUSAL_LM"
CLASSES = [getattr(modeling_auto, f"MODEL_FOR_{head}_MAPPING_NAMES") for head in HEADS.split()]
VARIANTS = ["gemma4+moe", "gemma4_text+moe", "qwen3_5_moe+stacked", "qwen3_vl_moe+transposed"]
NAMES = sorted({*VARIANTS, *(kind for classes in CLASSES for kind in classes)})

LAYERS, VOCABULARY, MOST_PARAMETERS = 4, 256, 40e6
SIZES = [
    (256, """intermediate_size ffn_dim n_inner d_ff encoder_ffn_dim decoder_ffn_dim ffn_hidden_size
        hidden_dim intermediate_size_mlp dense_intermediate_size mlp_dim vocab_size dff n_positions
        vocab_size_per_layer_input prefix_dense_intermediate_size max_position_embeddings"""),
    (128, """hidden_size d_model n_embd dim embed_dim embedding_size word_embed_proj_dim emb_dim
        out_hidden_size projection_dim output_dim vision_output_dim projector_input_dim lru_width
        projector_output_dim attention_hidden_size text_hidden_size mm_hidden_size mm_embed_dim
        output_proj_dims pooler_hidden_size input_embedding_size output_embedding_size block_dim
        conv_dim projector_hidden_size mamba_d_ssm"""),
    (96, """moe_intermediate_size shared_expert_intermediate_size shared_intermediate_size
        expert_ffn_hidden_size moe_shared_expert_intermediate_size share_expert_dim
        moe_shared_intermediate_size"""),
    (64, "q_lora_rank kv_lora_rank o_lora_rank index_head_dim"),
    (32, """head_dim d_kv v_head_dim qk_nope_head_dim qk_rope_head_dim linear_key_head_dim
        linear_value_head_dim hidden_size_per_layer_input global_head_dim kv_channels swa_head_dim
        swa_v_head_dim linear_head_dim"""),
    (16, "state_size ssm_state_size mamba_d_state chunk_size mamba_chunk_size rotary_dim"),
    (4, """num_attention_heads num_key_value_heads n_head n_heads num_heads encoder_attention_heads
        decoder_attention_heads num_kv_heads attention_heads linear_num_key_heads index_n_heads
        linear_num_value_heads num_experts num_local_experts n_routed_experts moe_num_experts
        linear_num_heads num_experts_per_tok moe_topk moe_k top_k_experts moe_top_k zero_expert_num
        experts_per_token num_experts_per_token swa_num_key_value_heads swa_num_attention_heads"""),
    (1, "n_group topk_group n_groups mamba_n_groups first_k_dense_replace num_dense_layers"),
    (0, "num_kv_shared_layers"),
]  # fmt: skip
SIZE_OF = {key: size for size, keys in SIZES for key in keys.split()}
DEPTH = re.compile(
    r"(conf_)?num_(hidden_|decoder_|encoder_|global_)?layers|n_layers?|(en|de)coder_layers|depth"
    r"|num_blocks"
)
LANGUAGE_MODELS = ("text_config", "thinker_config", "llm_config", "language_config")

MAMBA = {"mamba_n_heads": 8, "mamba_d_head": 32}
ROPE = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [4, 6, 6]}
HALF_ROPE = ROPE | {"mrope_section": [2, 3, 3], "partial_rotary_factor": 0.5}
# The language model's settings that must agree with the sizes above, or that vLLM expects.
SETTINGS = {
    "mamba falcon_mamba": {"time_step_rank": 32},
    "mamba2": {"num_heads": 8},
    "bamba": MAMBA | {"attn_layer_indices": [1]},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1, "mamba_dt_rank": 32},
    "falcon_h1": {"mamba_n_heads": 4, "mamba_d_head": 32},
    "granitemoehybrid": MAMBA | {"layer_types": ["mamba", "attention"] * 2},
    "nemotron_h": {"mamba_num_heads": 8, "mamba_head_dim": 32},
    "zamba2": {"attention_head_dim": 64, "attention_hidden_size": 256, "mamba_headdim": 32,
               "hybrid_layer_ids": [1], "layers_block_type": ["mamba", "hybrid", "mamba", "mamba"]},
    "olmo_hybrid": {"linear_allow_neg_eigval": False},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"] * 2},
    "gemma3n_text": {"laurel_rank": 32},
    "nemotron": {"num_key_value_heads": 4, "head_dim": 32},
    "gemma4+moe gemma4_text+moe": {"enable_moe_block": True, "num_experts": 4, "top_k_experts": 4,
                                   "moe_intermediate_size": 96},
    "llama4 llama4_text": {"moe_layers": [0, 1, 2, 3]},
    "deepseek_v3 sarvam_mla": {"topk_method": "noaux_tc", "scoring_func": "sigmoid"},
    "qwen3_vl_moe": {"norm_topk_prob": True},
    "minimax_m2": {"rotary_dim": 32, "scoring_func": "sigmoid", "use_routing_bias": True},
    "deepseek_v2": {"num_experts_per_tok": 4},
    "deepseek_v4": {"head_dim": 64, "num_key_value_heads": 1, "o_groups": 2,
                    "partial_rotary_factor": 0.5},
    "dots1": {"n_routed_experts": 4, "num_experts_per_tok": 4, "n_shared_experts": 1},
    "hunyuan_v1_dense hunyuan_v1_moe ministral glm4_moe": {"head_dim": 32},
    "mistral4": {"head_dim": 64},
    "mllama": {"cross_attention_layers": [1]},
    "gpt_neo": {"attention_types": [[["global", "local"], 2]]},
    "qwen2_vl qwen2_5_vl qwen3_vl qwen3_vl_moe": {"rope_parameters": ROPE},
    "glm4v glm4v_moe glm46v": {"rope_parameters": HALF_ROPE},
    "dbrx": {"attn_config": {"kv_n_heads": 4, "rope_theta": 1e4, "clip_qkv": 8.0}},
}  # fmt: skip


def shrunk(settings, layers=LAYERS):
    depths = (v for key, v in settings.items() if DEPTH.fullmatch(key) and type(v) is int)
    depth = next(depths, 0)

    def small(key, value):
        if key == "per_layer_config":
            return {}
        if isinstance(value, dict) and key.endswith("config"):
            return shrunk(value, LAYERS if key in LANGUAGE_MODELS else 1)
        if isinstance(value, list) and len(value) == depth > layers:
            kinds = [v for i, v in enumerate(value) if v not in value[:i]]
            each = ([value[0]] * layers + kinds)[-layers:]
            return [SIZE_OF.get(key, v) if type(v) is int else v for v in each]
        if type(value) is not int or value <= 0:
            return value
        if re.search("token_(id|index)$|^pad_index$", key) and value >= VOCABULARY:
            return VOCABULARY - 1 - sum(map(ord, key)) % 40
        return min(value, layers) if DEPTH.fullmatch(key) else SIZE_OF.get(key, value)

    return {key: small(key, value) for key, value in settings.items()}


def build(name):
    kind = name.partition("+")[0]
    listed = next(classes[kind] for classes in CLASSES if kind in classes)
    cls = getattr(transformers, listed if isinstance(listed, str) else listed[0])
    usual = transformers.AutoConfig.for_model(kind)
    settings = shrunk(usual.to_dict())
    text = settings.get("text_config") or settings
    if "kv_lora_rank" in text:
        text |= {k: v for k, v in (("head_dim", 32), ("qk_head_dim", 64)) if k in text}
    for names, special in SETTINGS.items():
        if {name, kind} & set(names.split()):
            text |= special

    config = type(usual).from_dict(settings)
    with torch.device("meta"):
        count = sum(p.numel() for p in cls(copy.deepcopy(config)).parameters())
    if count > MOST_PARAMETERS:
        raise MemoryError(f"{count} parameters")
    torch.manual_seed(0)
    model = cls(config).to(torch.bfloat16).eval()
    for parameter in model.parameters():  # so that a matrix can be known by its values
        if parameter.ndim >= 2 and parameter.is_floating_point():
            parameter.data.normal_(0, 0.03)
    return model


def save(model, name, folder):
    variant = name.partition("+")[2]
    model.save_pretrained(folder, save_original_format=variant not in ("stacked", "transposed"))
    file = Path(folder, "model.safetensors")
    if name == "olmo_hybrid":  # the only names for its norms that vLLM knows
        norms = {"attention_layer_norm": "input", "feedforward_layer_norm": "post_attention"}
        stored = load_file(file)
        for old, new in norms.items():
            stored = {k.replace(old, f"{new}_layernorm"): v for k, v in stored.items()}
        save_file(stored, file, {"format": "pt"})
    if variant == "transposed":  # as it was published
        stored = {
            k: v.mT.contiguous() if ".experts." in k else v for k, v in load_file(file).items()
        }
        save_file(stored, file, {"format": "pt"})


NEW_MODEL = "qwen3_5_moe+stacked"  # which docs/models.md calls Acme


def rename(folder):
    """Makes a saved model one of a type that nobody knows."""
    config = json.loads((folder / "config.json").read_text())
    config |= {"model_type": "acme", "architectures": ["AcmeForCausalLM"]}
    config.get("text_config", {})["model_type"] = "acme_text"
    (folder / "config.json").write_text(json.dumps(config))


if __name__ == "__main__":
    root, names = Path(sys.argv[1]).resolve(), [n for n in sys.argv[2:] if n != "--aligned"]
    if "--aligned" in sys.argv:
        SIZE_OF |= {key: {96: 256, 64: 128}.get(size, size) for key, size in SIZE_OF.items()}
        SIZE_OF |= dict.fromkeys(("state_size", "ssm_state_size", "mamba_d_state"), 128)

    def make(name):
        try:
            save(build(name), name, root / name)
        except Exception as error:
            return Outcome("skip", brief_cause(error))
        return Outcome("ok")

    each_in_a_child(make, names or NAMES, quiet=True)
