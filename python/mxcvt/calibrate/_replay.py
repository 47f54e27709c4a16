"""Skipping the blocks that an interrupted run finished.

The model's forward() starts from the top again. The last finished block returns what it returned
before, from the disk. Those before it return NaN, so that a model which uses their outputs for
anything else fails, and is not calibrated on wrong values.
"""

import collections
import contextlib
import functools
import math
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from accelerate.utils import recursively_apply
from torch import Tensor

from .._language.architecture import is_block
from .._language.runners import ByBlock
from . import _file


def _poisoned(x: Tensor) -> Tensor:
    """It takes the memory of one element."""
    one = torch.tensor(math.nan, dtype=x.dtype) if x.is_floating_point() else torch.tensor(-(2**62))
    return one.expand(x.shape)


def _tensors_in(*values: Any) -> list[int]:
    found: list[int] = []
    recursively_apply(lambda x: found.append(id(x)), values)
    return found


def _is_plain(value: Any) -> bool:
    """Whether torch.load() takes it back without running code."""
    if type(value) in (tuple, list, dict):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return value is None or isinstance(value, Tensor | int | float)


class Replay(contextlib.ExitStack):
    def __init__(self, runner: ByBlock, folder: Path, finished: list[str]) -> None:
        super().__init__()
        self.runner, self.folder = runner, folder / "outputs"
        self.is_possible = True  # until a block does more than return its outputs
        self.blocks = [name for name, part in runner.parts.items() if is_block(runner.model, part)]
        # By the batch, and then by the block.
        self.poisoned: dict[int, dict[str, Any]] = collections.defaultdict(dict)
        runner.skipped = set(finished)
        for name in self.blocks:
            block = runner.parts[name]
            forward: Callable[..., Any] = (
                functools.partial(self._replay, name, finished[-1])
                if name in finished
                else functools.partial(self._record, name, block.forward)
            )
            self.enter_context(mock.patch.object(block, "forward", forward))
        self.unplayed: dict[int, dict[str, Any]] = {}

    def _path(self, block: str) -> Path:
        return self.folder / str(self.blocks.index(block))

    def _record(self, name: str, forward: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        before, earlier = _tensors_in(args, kwargs), self.poisoned[self.runner.batch]
        output = forward(*args, **kwargs)
        # Some blocks leave keys and values in a dict, for later ones to share.
        is_pure = _tensors_in(args, kwargs) == before
        self.is_possible &= is_pure and name not in earlier and _is_plain(output)
        if self.is_possible:
            self._path(name).mkdir(parents=True, exist_ok=True)
            with _file.replacing(self._path(name) / str(self.runner.batch)) as file:
                torch.save(earlier | {name: output}, file)
            earlier[name] = recursively_apply(_poisoned, output)
        return output

    def _replay(self, name: str, last: str, /, *args: Any, **kwargs: Any) -> Any:
        batch = self.runner.batch
        if batch not in self.unplayed:
            path = self._path(last) / str(batch)
            self.unplayed[batch] = torch.load(path, map_location="cpu", weights_only=True)
        output = self.unplayed[batch].pop(name)
        self.poisoned[batch][name] = recursively_apply(_poisoned, output)
        return recursively_apply(lambda x: x.to(self.runner.device, copy=True), output)

    def can_skip(self, part: str) -> bool:
        """Whether a later run could start after this part, which all batches have just passed."""
        return (
            self.is_possible
            and part in self.blocks
            and all(part in each for each in self.poisoned.values())
        )

    def forget_all_but(self, block: str) -> None:
        for path in self.folder.iterdir():
            if path != self._path(block):
                shutil.rmtree(path)
