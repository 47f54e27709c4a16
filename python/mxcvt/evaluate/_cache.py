"""Rounding a model's KV cache, if its config has an engine do so."""

import contextlib
import re
from collections.abc import Iterable
from typing import Any

from torch import Tensor, nn

from .._language.attention import intercepting_cache
from .._language.checkpoint import Checkpoint
from .._language.weights import renamer
from .._library import Error
from ._configs import cache_is_fp8, shards
from ._rounding import E4M3

# After the name of an attention module. kv_scale is one scale for both.
SCALE = re.compile(r"(.+?)\.(?:(?:\w+_proj\.)?(k|v|kv)_scale|([kv])_proj\.output_scale)")

Scales = dict[str, dict[str, Tensor]]  # by the attention module in the checkpoint, then k and v


def read_cache(checkpoint: Checkpoint, config: Any) -> Scales | None:
    """None if the cache is not quantized."""
    is_fp8 = cache_is_fp8(checkpoint)
    if is_fp8 is None:
        return None
    if not is_fp8 or getattr(config.get_text_config(), "kv_lora_rank", None):
        raise Error(
            f"{checkpoint.name}: mxcvt rounds a KV cache only to FP8 under stored scales, and not "
            "in latent attention; to score the weights alone, dequantize it first"
        )
    scales: Scales = {}
    for file in shards(checkpoint.path):
        for match in filter(None, map(SCALE.fullmatch, file.keys())):
            scale = file.get_tensor(match[0]).float().reshape(-1, 1, 1)  # perhaps for each head
            scales.setdefault(match[1], {}).update(dict.fromkeys(match[2] or match[3], scale))
    return scales


class RoundingCache(contextlib.ExitStack):
    """As in the engines, attention that has no scales gets 1."""

    def __init__(self, scales: Scales | None, model: Any, names: Iterable[str]) -> None:
        """`names` are those of the checkpoint's weights."""
        super().__init__()
        self.by_module: dict[nn.Module, dict[str, Tensor]] = {}
        self.scales, self.rounded = scales, set[nn.Module]()
        if scales is None:
            return
        # transformers may rename a module, and tells that only by its weights.
        rename, modules = renamer(model), dict(model.named_modules())
        for name in names:
            if found := scales.get(name.rsplit(".", 2)[0]):
                module = modules.get(rename(name).rsplit(".", 2)[0])
                self.by_module |= {module: found} if module else {}
        self.enter_context(intercepting_cache(self._round))

    def _round(self, module: nn.Module, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        def nearest(x: Tensor, kind: str) -> Tensor:
            scale = self.by_module.get(module, {}).get(kind, x.new_ones(())).to(x.device)
            return E4M3.nearest(x / scale) * scale

        self.rounded.add(module)
        return nearest(keys, "k"), nearest(values, "v")

    def is_complete(self) -> bool:
        """Whether it has rounded anything, and with the checkpoint's scales if it has some."""
        if self.scales is None:
            return True
        return bool(self.rounded & self.by_module.keys() if self.scales else self.rounded)
