"""Makes PyPI's build of SGLang, which is for CUDA, load a model on a CPU as if it were an H100.

What is real: the parsing of configs, the choice of the model's class and of schemes, the fusing of
shared experts, the parameters, the weight loaders, and what prepares weights for the kernels. The
packages of kernels and of serving are mocks, so no model runs. This replaces SGLang's internals, so
it holds for the one version that scripts/test installs.
"""

import importlib.abc
import importlib.machinery
import os
import re
import sys
import types
from typing import NamedTuple
from unittest import mock

os.environ |= {"HF_HUB_OFFLINE": "1", "TORCHDYNAMO_DISABLE": "1"}

# These look for the packages below, and must find that they are missing.
import compressed_tensors  # noqa: F401
import torch
import torch._dynamo
from torch.overrides import TorchFunctionMode
from transformers import modeling_utils  # noqa: F401

# ---- Missing packages ----

ABSENT = """IPython aiohttp blake3 cuda cutlass deep_ep deep_gemm dill fastapi flashinfer jsonschema
    meteorjson openai openai_harmony partial_json_parser prometheus_client pynvml referencing scipy
    sentencepiece setproctitle sgl_kernel starlette tiktoken timm torchaudio torchvision triton
    tvm_ffi uvicorn uvloop xgrammar xxhash zmq"""


class AnyClass(type):
    def __getattr__(cls, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return mock.MagicMock()


class Anything(metaclass=AnyClass):
    """A base class, an annotation or a constant, whichever the importer expects."""

    def __init__(self, value=None, *_, **__):
        self.value = value

    def __init_subclass__(cls, **_):
        pass

    def __class_getitem__(cls, _):
        return cls

    @classmethod
    def __get_pydantic_core_schema__(cls, *_):
        return {"type": "any"}


class AbsentPackages(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name, *_):
        is_absent = name.partition(".")[0] in ABSENT.split()
        return importlib.machinery.ModuleSpec(name, self, is_package=True) if is_absent else None

    def exec_module(self, module):
        def member(name):
            if name.startswith("__"):
                raise AttributeError(name)
            if name in ("jit", "autotune", "heuristics"):  # decorators, with or without arguments
                return lambda f=None, *_, **__: f if callable(f) else lambda g: g
            is_class = name[0].isupper() or name == "constexpr"
            setattr(module, name, AnyClass(name, (Anything,), {}) if is_class else mock.MagicMock())
            return getattr(module, name)

        module.__getattr__, module.__version__ = member, "99.0.0"


# ---- The GPU ----


def sglang_is_asking():
    return sys._getframe(1).f_globals["__name__"].startswith("sglang")


class OnTheCpu(TorchFunctionMode):
    def __torch_function__(self, function, _, args=(), kwargs=None):
        def moved(x):
            is_gpu = isinstance(x, str | torch.device) and str(x).startswith("cuda")
            return "cpu" if is_gpu else x

        kwargs = {key: moved(value) for key, value in (kwargs or {}).items()}
        if "device" in kwargs and type(kwargs["device"]) is int:
            kwargs["device"] = "cpu"
        if function is torch.Tensor.cuda:
            return args[0]
        if re.search("(normal|uniform)_$", getattr(function, "__name__", "")):
            # So that a parameter shows if nothing was loaded into it.
            return (args[0] if args else kwargs["tensor"]).detach().fill_(torch.nan)
        return function(*map(moved, args), **kwargs)


GPU = types.SimpleNamespace(
    name="H100", major=9, minor=0, multi_processor_count=132, total_memory=80 << 30
)


def pretend_to_have_a_gpu():
    answers = {
        "get_device_capability": (GPU.major, GPU.minor),
        "get_device_properties": GPU,
        "get_device_name": GPU.name,
        "mem_get_info": (GPU.total_memory,) * 2,
        "device_count": 1,
        "current_device": 0,
        "max_memory_allocated": 0,
        "set_device": None,
        "synchronize": None,
        "empty_cache": None,
    }
    for name, answer in answers.items():
        setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    driver = importlib.import_module("triton").runtime.driver.active
    driver.get_current_target().backend = "cuda"
    torch.cuda.Stream = torch.cuda.Event = Anything
    torch.cuda.is_available, torch.version.cuda = sglang_is_asking, "13.0"


sys.meta_path.append(AbsentPackages())
sys.modules["transformers"].AutoImageProcessor = mock.MagicMock()
sys.modules["transformers"].AutoVideoProcessor = mock.MagicMock()
pretend_to_have_a_gpu()

from sglang.srt.configs.device_config import DeviceConfig
from sglang.srt.configs.load_config import LoadConfig
from sglang.srt.configs.model_config import ModelConfig
from sglang.srt.layers import logits_processor
from sglang.srt.layers.moe import initialize_moe_config
from sglang.srt.layers.quantization import (
    fp4_utils,
    marlin_utils,
    marlin_utils_fp4,
    marlin_utils_fp8,
)
from sglang.srt.model_loader import loader
from sglang.srt.models.registry import ModelRegistry
from sglang.srt.runtime_context import get_context, get_model, get_parallel

ModelRegistry.get_supported_archs()  # once, instead of in each child

# ---- Kernels ----


def repack_for_marlin(b_q_weight, perm, size_k, size_n, num_bits):
    """Only the checks of gptq_marlin_repack.cuh, and the tiles of gptq_marlin.cuh."""
    if size_n % 64 or size_k % 64 or (size_n % 128 and size_k % 128):
        raise RuntimeError(f"Marlin has no tile for {size_n} x {size_k}")
    return b_q_weight.reshape(size_k // 16, -1)


@torch.library.impl("sglang::per_tensor_quant_fp8", "CPU")
def quantize_to_fp8(x, codes, scale, is_static=False):
    if not is_static:
        scale.copy_(x.abs().max().float() / 448)
    codes.copy_((x.float() / scale).clamp(-448, 448))


logits_processor.LogitsProcessor.__init__ = lambda self, *_, **__: torch.nn.Module.__init__(self)
for module in (marlin_utils, marlin_utils_fp4, marlin_utils_fp8):
    module.gptq_marlin_repack = repack_for_marlin

# ---- Weights ----

FP4 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def spread(scales, widths):
    """A scale for each row, from one for each of the matrices that were fused."""
    widths = widths if len(scales) == len(widths) else [sum(widths) // len(scales)] * len(scales)
    return scales.float().repeat_interleave(torch.tensor(widths))[:, None]


def decode(codes, scales, tensor_scales, widths):
    values = codes.float()
    if codes.dtype == torch.uint8:
        values = FP4[torch.stack((codes & 15, codes >> 4), -1).flatten(1).long()]
    if scales.dim() < 2:
        return values * spread(scales.reshape(-1), widths)
    factors = torch.exp2(scales.float() - 127) if scales.dtype == torch.uint8 else scales.float()
    if scales.dtype == torch.float8_e4m3fn:  # Marlin reads a subnormal scale as zero
        factors = factors * (factors >= 2**-6) * spread(tensor_scales.reshape(-1), widths)
    if len(scales) < len(codes):
        factors = factors.repeat_interleave(128, 0).repeat_interleave(128, 1)
        return values * factors[: len(codes), : codes.shape[1]]
    return values * factors.repeat_interleave(values.shape[1] // scales.shape[1], 1)


def decoded_parameters(module):
    """The module's own parameters by name, and which of them were quantized."""
    found, quantized = dict(module.named_parameters(recurse=False)), []
    for name in ("weight", "w13_weight", "w2_weight"):
        codes = found.get(f"{name}_packed", found.get(name))
        scales = found.get(f"{name}_scale_inv", found.get(f"{name}_scale"))
        if codes is None or scales is None or codes.itemsize > 1:
            continue
        divisors = found.get(f"{name}_global_scale", torch.ones(len(codes)))
        parts = codes, scales, found.get(f"{name}_scale_2", 1 / divisors)
        if codes.dim() == 2:
            found[name] = decode(*parts, getattr(module, "logical_widths", [len(codes)]))
        else:
            each = zip(*parts, strict=True)
            found[name] = torch.stack([decode(*expert, [codes.shape[1]]) for expert in each])
        quantized.append(name)
    # Latent attention multiplies by these parts of kv_b_proj, and not by the layer.
    for name in ("w_kc", "w_vc"):
        if isinstance(part := getattr(module, name, None), torch.Tensor):
            scale = getattr(module, "w_scale", None)
            found[name] = part.float() * (1 if scale is None else scale)
    return found, quantized


class Loaded(NamedTuple):
    weights: dict[str, torch.Tensor]
    quantized: set[str]
    fuses_shared_experts: bool


def set_up(rank, size, **settings):
    alone, all_gpus = (
        types.SimpleNamespace(rank=r, rank_in_group=r, world_size=n, device_group=None)
        for r, n in ((0, 1), (rank, size))
    )
    alone.is_first_rank = alone.is_last_rank = True
    get_context().override_server_args(tp_size=size, **settings).install()
    groups = dict.fromkeys(("tp", "attn_tp", "moe_tp"), all_gpus) | {"pp": alone, "moe_ep": alone}
    get_parallel().override_permanently(
        **{f"{kind}_group": group for kind, group in groups.items()},
        **{f"{kind}_rank": group.rank for kind, group in groups.items()},
    )
    fp4_utils.initialize_fp4_gemm_config()
    initialize_moe_config()


def load(folder, fuse, tensor_parallel=1, dtype="auto", **settings):
    """As the last of so many GPUs would hold the model. `fuse` forces or forbids the fusing of
    shared experts, since SGLang itself decides by sizes that no tiny model has."""
    set_up(
        tensor_parallel - 1,
        tensor_parallel,
        enforce_shared_experts_fusion=fuse,
        disable_shared_experts_fusion=not fuse,
        **settings,
    )
    how, cpu = LoadConfig(), DeviceConfig("cpu")
    config = ModelConfig(str(folder), trust_remote_code=False, dtype=dtype, model_impl="sglang")
    shared = loader.resolve_model_shared_experts(config, how)
    reader = loader.DefaultModelLoader(how)
    with (
        OnTheCpu(),
        get_model().override(shared_experts=shared),
        loader.set_default_torch_dtype(config.dtype),
    ):
        model = reader.construct_model(model_config=config, device_config=cpu)
        reader.load_weights_only(model, reader._get_all_weights(config, model), cpu.device)
        loaded = Loaded({}, set(), shared.num_fused_shared_experts > 0)
        for path, module in model.named_modules():
            found, quantized = decoded_parameters(module)
            loaded.weights.update({f"{path}.{n}": x.detach().float() for n, x in found.items()})
            loaded.quantized.update(f"{path}.{name}" for name in quantized)
        if loaded.quantized:
            reader.postprocess_weights(model, cpu.device)
    return loaded
