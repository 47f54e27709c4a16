"""Having transformers load some of a model's weights, for a while."""

import collections
import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from transformers import core_model_loading as core
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.modeling_utils import LoadStateDictConfig

from .loading import UnusableError
from .tensors import Tensors


def renamer(model: Any) -> Callable[[str], str]:
    """The result takes a tensor's name in a checkpoint, and gives that of the model's weight which
    transformers makes from it. If it makes several, it gives the first."""
    conversions, state = get_model_conversion_mapping(model), model.state_dict()
    renamings = [each for each in conversions if isinstance(each, core.WeightRenaming)]
    converters = [each for each in conversions if isinstance(each, core.WeightConverter)]

    def rename(key: str) -> str:
        name, _ = core.rename_source_key(key, renamings, converters, model.base_model_prefix, state)
        return key if name not in state and key in state else name

    return rename


class Weights:
    """Of a model from load_empty()."""

    def __init__(self, model: Any, tensors: Tensors, device: torch.device) -> None:
        self.model, self.tensors, self.device = model, tensors, device
        self._keys: dict[str, list[str]] = collections.defaultdict(list)
        rename = renamer(model)
        for key in tensors.shapes:
            self._keys[rename(key)].append(key)
        state = model.state_dict(keep_vars=True)
        stored = {id(state[name]): name for name in self._keys if name in state}
        # A tied weight is in the checkpoint under just one of its names.
        self._stored_as = {
            name: name if name in self._keys else stored.get(id(tensor), name)
            for name, tensor in state.items()
            if tensor.is_meta
        }
        for name, tensor in [*state.items(), *model.named_buffers(remove_duplicate=False)]:
            if not tensor.is_meta:
                self._set(name, tensor.to(device))

    def _get(self, name: str) -> Tensor:
        module, _, leaf = name.rpartition(".")
        tensor: Tensor = getattr(self.model.get_submodule(module), leaf)
        return tensor

    def _set(self, name: str, tensor: Tensor) -> None:
        module, _, leaf = name.rpartition(".")
        if isinstance(self._get(name), nn.Parameter) and not isinstance(tensor, nn.Parameter):
            tensor = nn.Parameter(tensor, requires_grad=False)
        setattr(self.model.get_submodule(module), leaf, tensor)

    def names_in(self, parts: Iterable[nn.Module]) -> set[str]:
        inside = {module for part in parts for module in part.modules()}
        paths = {
            path
            for path, module in self.model.named_modules(remove_duplicate=False)
            if module in inside
        }
        return {name for name in self._stored_as if name.rpartition(".")[0] in paths}

    def names_outside(self, parts: Iterable[nn.Module]) -> set[str]:
        return self._stored_as.keys() - self.names_in(parts)

    def load(self, names: set[str]) -> None:
        keys = {key for name in names for key in self._keys.get(self._stored_as[name], ())}
        if not keys:
            return
        transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        conversions: Any = get_model_conversion_mapping(self.model)
        how = LoadStateDictConfig(device_map={"": self.device}, weight_mapping=conversions)
        with self.tensors.opened(keys) as values:
            info, _ = core.convert_and_load_state_dict_in_model(self.model, values, how)
        # It records a failure, even a lack of memory, and goes on.
        for name, report in info.conversion_errors.items():
            raise UnusableError(f"transformers cannot make {name}: {' '.join(report.split())}")
        for name in names:
            self._set(name, self._get(self._stored_as[name]))

    @contextlib.contextmanager
    def loaded(self, names: set[str]) -> Iterator[None]:
        touched = names | {self._stored_as[name] for name in names}
        before = {name: self._get(name) for name in touched}
        try:
            self.load(names)
            yield
        finally:
            for name, tensor in before.items():
                self._set(name, tensor)
