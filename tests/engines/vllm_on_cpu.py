"""Makes PyPI's build of vLLM, which is for CUDA, run on a CPU.

What is real: the parsing of configs, the choice of schemes (as on an H100), the parameters, the
weight loaders, the fusing, the models and the engine. Attention and the matrix kernels have
stand-ins, which decode with vLLM's own helpers and keep activations wide. These replace vLLM's
internals, so they hold for the one version in requirements.txt.
"""

import importlib
import importlib.machinery
import os
import re
import sys
import tempfile
import types
from pathlib import Path
from unittest import mock

os.environ |= {
    "VLLM_TARGET_DEVICE": "cpu",
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    "VLLM_CPU_KVCACHE_SPACE": "1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "VLLM_LOGGING_LEVEL": "ERROR",
    "TORCHDYNAMO_DISABLE": "1",
    # It talks to nothing outside this machine.
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_OFFLINE": "1",
}

import torch
import vllm
import vllm.v1.worker.cpu_worker
from torch.nn import functional
from vllm import _cpu_ops, distributed, triton_utils
from vllm.config import set_current_vllm_config
from vllm.model_executor.kernels import linear as linear_kernels
from vllm.model_executor.layers import utils as layer_utils
from vllm.model_executor.layers.fused_moe import unquantized_fused_moe_method
from vllm.model_executor.layers.quantization.utils import mxfp8_utils, nvfp4_emulation_utils
from vllm.model_executor.layers.quantization.utils.quant_utils import kMxfp4Dynamic
from vllm.model_executor.model_loader import get_model
from vllm.model_executor.models import registry
from vllm.platforms import current_platform
from vllm.utils.argparse_utils import FlexibleArgumentParser
from vllm.v1.attention.backends.cpu_attn import CPUAttentionBackend

SETTINGS = {
    "enforce_eager": True,
    "max_model_len": 128,
    "max_num_batched_tokens": 128,
    "max_num_seqs": 1,
    "enable_prefix_caching": False,
    "distributed_executor_backend": "uni",
    "compilation_config": {"custom_ops": ["none"]},
}

# ---- Weights ----


def decode(codes, scales, tensor_scale=None, tiled=False):
    if codes.dtype == torch.uint8 and scales.dtype == torch.float8_e4m3fn:
        return nvfp4_emulation_utils.dequantize_to_dtype(
            codes, scales, tensor_scale, torch.float32, swizzle=False
        )
    if codes.dtype == torch.uint8 and codes.shape[1] == 24 * scales.shape[1]:
        words = codes.unflatten(1, (-1, 3)).int() << torch.tensor([0, 8, 16])
        six = (words.sum(2, keepdim=True) >> torch.tensor([0, 6, 12, 18])).flatten(1) & 63
        steps = torch.where(six & 24 > 0, (8 + (six & 7)) * 2.0 ** ((six >> 3 & 3) - 1), six & 7)
        factors = torch.exp2(scales.float() - 127).repeat_interleave(32, 1)
        return torch.where(six & 32 > 0, -steps, steps) / 8 * factors
    if codes.dtype == torch.uint8:
        factors = torch.exp2(scales.float() - 127).repeat_interleave(32, 1)
        return nvfp4_emulation_utils.break_fp4_bytes(codes, torch.float32) * factors
    if scales.dtype == torch.uint8:
        return mxfp8_utils.dequant_mxfp8_to_bf16(codes, scales)
    if tiled:
        factors = scales.float().repeat_interleave(128, 0).repeat_interleave(128, 1)
        return codes.float() * factors[: len(codes), : codes.shape[1]]
    return codes.float() * scales.float().reshape(-1, 1)


class LinearKernel:
    def __init__(self, *_, **__):
        self.config = types.SimpleNamespace()

    def input_quant_key(self):
        return None

    def process_weights_after_loading(self, layer):
        codes = layer.weight.t() if getattr(layer, "processed_weight_dims", None) else layer.weight
        tensor_scale = getattr(layer, "weight_global_scale", None)
        tiled = bool(getattr(layer, "weight_block_size", None))
        scales = getattr(layer, "weight_scale_inv", None)
        scales = layer.weight_scale if scales is None else scales
        layer.decoded_weight = decode(codes, scales, tensor_scale, tiled).bfloat16()

    def apply_weights(self, layer, x, bias=None):
        return functional.linear(x, layer.decoded_weight.to(x.dtype), bias)


def decode_experts(method, layer):
    for name in ("w13_weight", "w2_weight"):
        codes = getattr(layer, f"{name}_packed", getattr(layer, name, None))
        scales = getattr(layer, f"{name}_scale_inv", getattr(layer, f"{name}_scale", None))
        divisors = getattr(layer, f"{name}_global_scale", torch.ones(len(codes)))
        multipliers = getattr(layer, f"{name}_scale_2", 1 / divisors)
        # vLLM applies the gate's tensor scale to the up projection too.
        tensor_scales = multipliers.reshape(len(codes), -1)[:, 0]
        if scales.dim() < 3:
            scales = scales.reshape(len(scales), -1)
            scales = scales.repeat_interleave(codes.shape[1] // scales.shape[1], 1)
        tiled = getattr(method, "block_quant", False)
        each = [decode(*parts, tiled) for parts in zip(codes, scales, tensor_scales, strict=True)]
        setattr(layer, f"decoded_{name}", torch.stack(each).bfloat16())


def no_backend(*_, **__):
    return mock.MagicMock(), mock.MagicMock()


def replace_weight_kernels():
    def module(name):
        return importlib.import_module(f"vllm.model_executor.layers.quantization.{name}")

    def supports(capability, error=True, match_exact=False):
        return capability == 90 if match_exact else capability <= 90

    config = module("compressed_tensors.compressed_tensors").CompressedTensorsConfig
    config._check_scheme_supported = staticmethod(supports)
    both = ["w4a4_nvfp4", "w4a4_mxfp4", "w8a8_mxfp8", "w8a8_fp8"]
    schemes = "compressed_tensors.schemes.compressed_tensors_"
    vendors = [module("modelopt"), module("fp8")]
    for scheme in [*(module(schemes + n) for n in [*both, "w8a16_fp8", "w6a8_mxfp6"]), *vendors]:
        for key in dir(scheme):
            if key.startswith("init_") and key.endswith("_kernel"):
                setattr(scheme, key, LinearKernel)
    moe = "compressed_tensors.compressed_tensors_moe.compressed_tensors_moe_"
    for methods in [*(module(moe + name) for name in both), module("mxfp4"), *vendors]:
        for key in dir(methods):
            if key.startswith("select_") and key.endswith("_backend"):
                setattr(methods, key, no_backend)
            if re.match("CompressedTensorsW|GptOssMxfp4MoE|Fp8MoEMethod|ModelOpt.*MoE", key):
                getattr(methods, key).process_weights_after_loading = decode_experts

    wide = unquantized_fused_moe_method
    wide.select_unquantized_moe_backend = no_backend
    wide.UnquantizedFusedMoEMethod.process_weights_after_loading = lambda *_: None
    layer_utils.dispatch_cpu_unquantized_gemm = lambda layer, *_, **__: setattr(
        layer, "cpu_linear", functional.linear
    )
    torch.ops._C.static_scaled_fp8_quant = lambda out, x, scale, *_: out.copy_(
        (x.float() / scale).clamp(-448, 448)
    )


# ---- Generating ----


def fill_cache(keys, values, key_cache, value_cache, slots, *_, **__):
    used, size = slots >= 0, key_cache.shape[2]
    for cache, new in ((key_cache, keys), (value_cache, values)):
        cache[slots[used] // size, :, slots[used] % size] = new[: len(slots)][used]


def attend(query, key_cache, value_cache, output, query_start_loc, seq_lens, scale, **others):
    for request, length in enumerate(seq_lens.tolist()):
        first, end = query_start_loc[request : request + 2].tolist()
        blocks = others["block_table"][request, : -(-length // key_cache.shape[2])].long()
        keys, values = (
            cache[blocks].transpose(0, 1).flatten(1, 2)[:, :length].float()
            for cache in (key_cache, value_cache)
        )
        causal = torch.ones(end - first, length, dtype=torch.bool).tril(length - (end - first))
        queries = query[first:end].transpose(0, 1).float()
        output[first:end] = functional.scaled_dot_product_attention(
            queries, keys, values, causal, scale=scale, enable_gqa=True
        ).transpose(0, 1)


class Runner:
    """The model runner's compiled helpers, for one greedy request."""

    @staticmethod
    def gather_block_table_cpu(table, out, requests, *_):
        out[: len(requests)] = table[requests]

    @staticmethod
    def compute_slot_mapping_cpu(table, slots, requests, starts, positions, size, _, padding):
        used = positions[: starts[1]]
        slots.fill_(padding)
        slots[: len(used)] = table[requests[0], used // size] * size + used % size

    @staticmethod
    def prepare_prefill_inputs_cpu(ids, _, requests, starts, tokens, prompt_lengths, done):
        request = requests[0]
        if done[request] < prompt_lengths[request]:
            ids[: starts[1]] = tokens[request, done[request] : done[request] + starts[1]]

    @staticmethod
    def prepare_pos_seq_lens_cpu(requests, starts, done, positions, lengths):
        positions[: starts[1]] = torch.arange(starts[1]) + done[requests[0]]
        lengths[0] = done[requests[0]] + starts[1]

    @staticmethod
    def combine_sampled_and_draft_tokens_cpu(ids, requests, last, starts, lengths, prompts, *_):
        if lengths[0] > prompts[requests[0]]:
            ids[starts[1] - 1] = last[requests[0]].item()
        return starts[1:2].long() - 1

    @staticmethod
    def gumbel_sample_cpu(logits, *_):
        return logits.argmax(-1)

    @staticmethod
    def post_update_cpu(requests, done, last, _, sampled, counts, __, starts, tokens, totals):
        request = requests[0]
        done[request] += starts[1]
        if counts[0]:
            last[request] = tokens[request, totals[request]] = sampled[0, 0].item()
            totals[request] += 1


def replace_runner():
    torch.ops._C.init_cpu_memory_env = lambda *_: None
    torch.ops._C.gelu_new = None  # GPT-2 looks it up, though it is told to use no custom op
    for name in dir(Runner):
        if name.endswith("_cpu"):
            setattr(torch.ops._C, name, getattr(Runner, name))
    _cpu_ops.cpu_attn_get_scheduler_metadata = lambda **_: None
    _cpu_ops.cpu_attn_reshape_and_cache = fill_cache
    _cpu_ops.cpu_attention_with_kv_cache = attend
    # Its own kernel for an FP8 cache needs AVX-512.
    CPUAttentionBackend.supports_kv_cache_dtype = classmethod(lambda *_: True)

    platform = type(current_platform)
    check = platform.check_and_update_config

    def check_as_with_triton(_, config):
        with mock.patch.object(triton_utils, "HAS_TRITON", True):
            check(config)

    platform.check_and_update_config = classmethod(check_as_with_triton)
    platform.uses_standalone_cpu_model_runner = classmethod(lambda _: True)
    registry._run_in_subprocess = lambda function: function()
    # Multimodal models import it, and it has no build for this torch.
    for part in ("", ".transforms", ".transforms.functional", ".transforms.v2"):
        for name in (f"torchvision{part}", "torchvision.transforms.v2.functional"):
            spec = importlib.machinery.ModuleSpec(name, None)
            sys.modules.setdefault(name, mock.MagicMock(__spec__=spec))


replace_weight_kernels()
replace_runner()

# ---- What the checks use ----


def loaded_model(folder, flags=()):
    """`flags` are as `vllm serve` takes them."""
    settings = SETTINGS.copy()
    if flags:
        given = vllm.EngineArgs.add_cli_args(FlexibleArgumentParser()).parse_args(flags)
        settings |= {
            k: getattr(given, k) for k in ("dtype", "quantization_config", "kv_cache_dtype")
        }
    arguments = vllm.EngineArgs(
        str(folder), skip_tokenizer_init=True, language_model_only=True, **settings
    )
    config = arguments.create_engine_config()
    with set_current_vllm_config(config):
        is_weight_only = linear_kernels._resolve_linear_activation_key(kMxfp4Dynamic) is None
        assert is_weight_only == any("linear.activation" in flag for flag in flags)
        store = Path(tempfile.mkdtemp(dir=Path.cwd()), "store").as_uri()
        distributed.init_distributed_environment(1, 0, store, 0, "gloo")
        distributed.ensure_model_parallel_initialized(1, 1)
        return get_model(vllm_config=config)


def loaded_weights(folder, flags=()):
    """Each matrix as vLLM's model holds it after loading, the names of the quantized ones, and the
    values that its scales of activations have."""
    model = loaded_model(folder, flags)
    weights, quantized = {}, set()
    for path, module in model.named_modules():
        for name in ("weight", "w13_weight", "w2_weight"):
            weight = getattr(module, f"decoded_{name}", getattr(module, name, None))
            if isinstance(weight, torch.Tensor) and weight.dim() > 1:
                weights[f"{path}.{name}"] = weight.float()
            if hasattr(module, f"decoded_{name}"):
                quantized.add(f"{path}.{name}")
    input_scales = {
        value
        for name, scales in model.named_parameters()
        if re.search("input_(global_)?scale$", name)
        for value in scales.flatten().nan_to_num(0).tolist()
    }
    return weights, quantized, input_scales


def generate(folder, prompt, tokens):
    greedy = vllm.SamplingParams(temperature=0, max_tokens=tokens)
    llm = vllm.LLM(str(folder), **SETTINGS)
    return llm.generate([prompt], greedy, use_tqdm=False)[0].outputs[0].text
