"""Reaching the keys and values that a model of transformers would put in its KV cache."""

import contextlib
import sys
from collections.abc import Callable
from typing import Any
from unittest import mock

from torch import Tensor, nn

# It takes an attention module, its keys after rotation and its values, and gives those to use.
Interceptor = Callable[[nn.Module, Tensor, Tensor], tuple[Tensor, Tensor]]


def intercepting_cache(intercept: Interceptor) -> contextlib.AbstractContextManager[Any]:
    """Modules have no hook at that point, but nearly all ask one registry for their kernel."""
    # Nothing is imported, since other models are calibrated without transformers.
    registry: Any = getattr(
        sys.modules.get("transformers.modeling_utils"), "AttentionInterface", None
    )
    if not hasattr(registry, "get_interface"):
        return contextlib.nullcontext()
    original = registry.get_interface

    def get_interface(*names: Any, **defaults: Any) -> Callable[..., Any]:
        kernel = original(*names, **defaults)

        def attend(*args: Any, **kwargs: Any) -> Any:
            if len(args) >= 4:  # the module, queries, keys and values
                args = (*args[:2], *intercept(args[0], *args[2:4]), *args[4:])
            return kernel(*args, **kwargs)

        return attend

    return mock.patch.object(registry, "get_interface", get_interface)
