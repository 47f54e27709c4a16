"""Watching the products of a running model."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from .._hub import public_name
from .._language.attention import intercepting_cache
from .._library import MAX_RANK, Error
from .._statistics import DEFAULT_RANK
from . import _file
from ._file import CacheRange, Collection
from ._sketch import LEAST_TOKENS, Sketch


class _Inputs:
    """Each weight's sketch. Siblings share the first one's, for as long as they read the same."""

    def __init__(self, rank: int) -> None:
        self.rank = rank
        self.sketches: dict[str, Sketch] = {}
        self.followers: set[str] = set()
        self.signs: dict[str, list[str]] = {}
        self.latest: Sketch | None = None

    @torch.no_grad()
    def observe(self, name: str, x: Tensor, weight: Tensor) -> None:
        """The weight is [out, in]."""
        if x.numel() == 0:
            return
        x = torch.cat(x.unbind()) if x.is_nested else x
        x = x.detach().reshape(-1, x.shape[-1]).float()
        sums = x.square().sum(0)
        if not sums.isfinite().all():
            raise Error(f"the inputs of {name} are not finite; try a wider dtype")
        if name not in self.sketches:
            self.signs[name] = _file.signs_of(weight, len(sums))
            self._start(name, sums)
        if name in self.followers and not self.sketches[name].has_just_seen(sums):
            self.followers.remove(name)
            self.sketches[name] = self.sketches[name].fork()
        if name not in self.followers:
            self.latest = self.sketches[name]
            self.latest.add(x, sums)

    def _start(self, name: str, sums: Tensor) -> None:
        if self.latest and self.latest.has_seen_only(sums):
            self.followers.add(name)
            self.sketches[name] = self.latest
        else:
            self.sketches[name] = Sketch(len(sums), self.rank, sums.device)

    def summarize(self, collection: Collection, expected: list[str]) -> None:
        """It then forgets those weights."""
        summary = functools.cache(Sketch.statistics)
        for name in expected:
            sketch = self.sketches.pop(name, None)
            self.followers.discard(name)
            if sketch and sketch.tokens >= LEAST_TOKENS:
                collection[name], collection.signs[name] = summary(sketch), self.signs.pop(name)
            if name not in collection or (self.rank and collection[name].factors is None):
                collection.starved[name] = sketch.tokens if sketch else 0


class _Experts(TorchFunctionMode):
    """A stack of experts has no module for each. So their products are found among torch's calls,
    by the addresses of their weights."""

    PRODUCTS = ("linear", "matmul", "mm", "bmm", "grouped_mm", "_grouped_mm", "grouped_mm_fallback")

    def __init__(self, model: nn.Module, inputs: _Inputs) -> None:
        super().__init__()
        self.inputs = inputs
        self.stacks = {
            f"{prefix}.{name}".removeprefix("."): (module, name)
            for prefix, module in model.named_modules()
            if not isinstance(module, nn.Conv1d | nn.ConvTranspose1d)
            for name, stack in module.named_parameters(recurse=False)
            if stack.ndim == 3 and min(stack.shape) > 1
        }

    def names(self) -> list[str]:
        return [
            f"{name}[{index}]"
            for name, place in self.stacks.items()
            for index in range(len(getattr(*place)))
        ]

    def _stack_at(self, address: int) -> tuple[str, Tensor] | None:
        """An offloaded stack is in memory only while its module runs, and elsewhere each time."""
        for name, place in self.stacks.items():
            stack = getattr(*place)
            if not stack.is_meta and 0 <= address - stack.data_ptr() < stack.nbytes:
                return name, stack
        return None

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs, kind = kwargs or {}, getattr(func, "__name__", "")
        if kind in self.PRODUCTS and len(args) > 1 and args[1].ndim > 1:
            weight = args[1] if kind == "linear" else args[1].mT
            if found := self._stack_at(weight.data_ptr()):
                self._observe(*found, args[0], weight, kwargs.get("offs"))
        return func(*args, **kwargs)

    def _observe(
        self, name: str, stack: Tensor, x: Tensor, weight: Tensor, ends: Tensor | None
    ) -> None:
        pairs: Iterable[tuple[Tensor, Tensor]] = ((x, weight),)
        if ends is not None:
            pairs = zip(x.tensor_split(ends.tolist()), weight, strict=False)
        elif weight.ndim > 2:
            pairs = zip(x if x.ndim == 3 else [x] * len(weight), weight, strict=False)
        pitch = stack.stride(0) * stack.itemsize
        for tokens, matrix in pairs:
            index, rest = divmod(matrix.data_ptr() - stack.data_ptr(), pitch)
            if matrix.ndim == 2 and rest == 0:
                self.inputs.observe(f"{name}[{index}]", tokens, matrix)


def _watch(inputs: _Inputs, name: str, module: Any, args: Any, kwargs: Any) -> None:
    weight = module.weight.T if name.endswith(".T") else module.weight
    inputs.observe(name, (*args, *kwargs.values())[0], weight)


def _linear_layers(model: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    for prefix, module in model.named_modules():
        name = f"{prefix}.weight".removeprefix(".")
        if type(module).__name__ == "Conv1D":  # transformers' Linear with a transposed weight
            yield f"{name}.T", module
        elif isinstance(module, nn.Linear):
            yield name, module


class Collector(contextlib.ExitStack):
    """Watches a model's linear layers, experts and attention, until it is closed."""

    def __init__(self, model: nn.Module, rank: int) -> None:
        super().__init__()
        if not 0 <= rank <= MAX_RANK:
            raise Error(f"rank must be from 0 to {MAX_RANK}, not {rank}")
        self._inputs, self._paths = _Inputs(rank), {m: path for path, m in model.named_modules()}
        self._cache_ranges: dict[str, CacheRange] = {}
        experts = _Experts(model, self._inputs)
        self._hooks = {
            name: module.register_forward_pre_hook(
                functools.partial(_watch, self._inputs, name), with_kwargs=True
            )
            for name, module in _linear_layers(model)
        }
        self._expected = [*self._hooks, *experts.names()]
        for hook in self._hooks.values():
            self.enter_context(hook)
        self.enter_context(intercepting_cache(self._watch_cache))
        if experts.stacks:
            self.enter_context(experts)

    def _watch_cache(
        self, module: nn.Module, keys: Tensor, values: Tensor
    ) -> tuple[Tensor, Tensor]:
        has_cache = getattr(module, "is_causal", True)  # unlike an encoder
        if (path := self._paths.get(module)) and has_cache and keys.numel():
            seen = (float(x.detach().abs().max()) for x in (keys, values))
            self._cache_ranges[path] = CacheRange(
                *map(max, seen, self._cache_ranges.get(path, (0, 0)))
            )
        return keys, values

    def take(self, collection: Collection, part: str = "") -> Collection:
        """Moves what is known of one module, or of all that are left, into the collection."""
        prefix = part and f"{part}."
        taken = [name for name in self._expected if name.startswith(prefix)]
        self._expected = [name for name in self._expected if not name.startswith(prefix)]
        self._inputs.summarize(collection, taken)
        for path in [path for path in self._cache_ranges if f"{path}.".startswith(prefix)]:
            collection.cache_ranges[path] = self._cache_ranges.pop(path)
        if any(name.startswith(prefix) for name in self._inputs.sketches):
            raise Error(f"{part} runs more than once, so all of the model must be in memory")
        return collection

    def ignore(self, part: str) -> None:
        self.take(Collection(), part)
        for name, hook in self._hooks.items():
            if name.startswith(f"{part}."):
                hook.remove()


@contextlib.contextmanager
def collect(model: nn.Module, rank: int = DEFAULT_RANK) -> Iterator[Collection]:
    """Watches the model's linear layers and experts, on any device, while the block runs it.

    The collection is filled when the block ends. A rank of 0 keeps only each input's importance.
    """
    collection = Collection()
    if name := getattr(model, "name_or_path", None):
        collection.source["model"] = public_name(name)
    with Collector(model, rank) as collector:
        yield collection
    collector.take(collection)
