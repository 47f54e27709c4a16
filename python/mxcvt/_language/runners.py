"""Running a model on batches of tokens: with all of it in memory, or block by block."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import torch
from greenlet import getcurrent, greenlet
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from .architecture import find_parts, is_block
from .heap import Heap
from .loading import UnusableError
from .progress import BlockProgress, progress_bar
from .weights import Weights

T = TypeVar("T")
# It takes the number of a batch and its tokens, and calls the model.
Task = Callable[[int, Tensor], T]


class Whole:
    def __init__(self, model: Any) -> None:
        self.model = model

    @torch.no_grad()
    def run(self, task: Task[T], batches: list[Tensor], label: str) -> list[T]:
        results, heap = [], Heap()
        with contextlib.ExitStack() as stack:
            bar = stack.enter_context(progress_bar(label, sum(map(torch.numel, batches))))
            for part in find_parts(self.model).values():
                stack.enter_context(part.register_forward_hook(heap.trim_if_grown))
            for number, batch in enumerate(batches):
                results.append(task(number, batch.to(self.model.device)))
                bar.update(batch.numel())
        return results


class _AbsentWeights(TorchFunctionMode):
    """A weight that is not loaded reports the device that it will be on, since a model may move
    its inputs there. Any use of its values is refused, since some functions would return noise."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.device = device

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if not any(isinstance(x, Tensor) and x.is_meta for x in (*args, *kwargs.values())):
            return func(*args, **kwargs)
        if getattr(func, "__self__", None) is Tensor.device:
            return self.device
        if getattr(func, "__name__", "") in ("__get__", "size", "dim"):
            return func(*args, **kwargs)
        raise UnusableError(
            "it uses a block's weights outside that block, so all of it must be in memory"
        )


class ByBlock:
    """Each weight is read once, for all the batches.

    Every batch runs the model's own forward() in a coroutine, which pauses at a part that is not
    loaded. When all have paused, that part takes the place of the last one. So each batch gets
    the very arithmetic that it would get in memory, whatever the model passes between its blocks.
    """

    def __init__(self, weights: Weights) -> None:
        self.model, self.device, self._weights = weights.model, weights.device, weights
        self.parts = find_parts(self.model)
        self.batch = 0  # the number of the one that is running
        self.skipped: set[str] = set()  # parts that are not loaded, since they will not compute
        self.on_finished: Callable[[str], None] = lambda part: None
        self._loaded, self._heap = "", Heap()
        weights.load(weights.names_outside(self.parts.values()))

    def _wait(self, name: str, module: nn.Module, args: Any) -> None:
        if name != self._loaded and name not in self.skipped:
            getcurrent().parent.switch(name)

    def _text_blocks(self) -> dict[str, int]:
        """The weights in each block that text passes, which a vision tower's are not."""
        model = self.model
        text = set((model if model.config.is_encoder_decoder else model.get_decoder()).modules())
        return {
            name: sum(map(torch.numel, part.parameters()))
            for name, part in self.parts.items()
            if part in text and is_block(model, part) and name not in self.skipped
        }

    @contextlib.contextmanager
    def _having(self, name: str) -> Iterator[None]:
        self._heap.trim()
        with self._weights.loaded(self._weights.names_in([self.parts[name]] if name else [])):
            self._loaded = name
            self._heap.trim()
            yield
        self._loaded = ""
        if name:
            self.on_finished(name)

    @torch.no_grad()
    def run(self, task: Task[T], batches: list[Tensor], label: str) -> list[T]:
        results: dict[int, T] = {}

        def run_batch(number: int) -> None:
            results[number] = task(number, batches[number].to(self.device))

        coroutines = [greenlet(functools.partial(run_batch, n)) for n in range(len(batches))]
        waiting = dict.fromkeys(range(len(batches)), "")  # for which part; at first for none
        with contextlib.ExitStack() as stack:
            for path, part in self.parts.items():
                hook = functools.partial(self._wait, path)
                stack.enter_context(part.register_forward_pre_hook(hook, prepend=True))
            for coroutine in coroutines:
                stack.callback(coroutine.throw)  # which unwinds it, if an error left it paused
            progress = BlockProgress(label, self._text_blocks(), sum(map(torch.numel, batches)))
            stack.enter_context(progress.bar)
            while waiting:
                name = next(iter(waiting.values()))
                with self._having(name), _AbsentWeights(self.device):
                    for number in [n for n, wanted in waiting.items() if wanted == name]:
                        self.batch = number
                        waiting[number] = coroutines[number].switch()
                        progress.add(name, batches[number].numel())
                        self._heap.trim_if_grown()
                waiting = {n: wanted for n, wanted in waiting.items() if n not in results}
                progress.log(name)
        return [results[number] for number in range(len(batches))]


Runner = Whole | ByBlock
