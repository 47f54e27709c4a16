"""What torch must be told about this package, which does not import it."""

import functools
import importlib.abc
import importlib.machinery
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


def untraced(function: Callable[P, R]) -> Callable[P, R]:
    """Makes torch.compile run it as it is. Traced, it could lose an array whose address it took."""
    disabled: list[Callable[P, R]] = []

    @functools.wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        if "torch._dynamo" not in sys.modules:
            return function(*arguments, **keywords)
        if not disabled:
            disabled.append(sys.modules["torch"].compiler.disable(function))
        return disabled[0](*arguments, **keywords)

    return call


class _AfterTorch(importlib.abc.MetaPathFinder):
    """Leaves the finding to the other finders, and goes away once torch has been imported."""

    def __init__(self, action: Callable[[ModuleType], None]) -> None:
        self.action = action

    def find_spec(
        self, name: str, path: Any, target: Any = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name != "torch":
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (f.find_spec(name, path, target) for f in later if hasattr(f, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec and spec.loader:
            loader, execute = spec.loader, spec.loader.exec_module

            def execute_and_act(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name and self in sys.meta_path:  # a loader may serve others
                    sys.meta_path.remove(self)
                    self.action(module)

            loader.exec_module = execute_and_act  # type: ignore[method-assign]
        return spec


def allow_in_torch_load(*classes: type | tuple[type, str]) -> None:
    """By default torch.load takes only the classes that it was told of.

    A program may import this package, then torch, and load a file with no call of ours between.
    Only an import hook can run there, unless we import torch for users who have no need of it.
    """

    def allow(torch: ModuleType) -> None:
        if hasattr(torch.serialization, "add_safe_globals"):  # before that, it took any
            torch.serialization.add_safe_globals(list(classes))

    if torch := sys.modules.get("torch"):
        allow(torch)
    else:
        sys.meta_path.insert(0, _AfterTorch(allow))
