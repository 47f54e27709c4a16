"""A checkpoint's tensors as plain values, whatever its layout, and read only when asked for."""

import contextlib
import json
import re
import tempfile
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import safetensors
import torch

from .._command import report_of
from .checkpoint import Checkpoint

FLOATS = {"F32": torch.float32, "F16": torch.float16, "BF16": torch.bfloat16}


def open_file(path: Path) -> Any:
    """It is not mapped, since what was read would stay resident, and a system may refuse to map
    a file that is larger than its memory."""
    return safetensors.safe_open(path, "pt", backend="pread")


def files_of(path: Path) -> list[Path]:
    """A folder may hold a second copy of the weights, which transformers does not load."""
    single, index = path / "model.safetensors", path / "model.safetensors.index.json"
    if not path.is_dir():
        return [path]
    if single.is_file():
        return [single]
    if index.is_file():
        names = json.loads(index.read_bytes())["weight_map"].values()
        return [path / name for name in sorted(set(names))]
    return sorted(path.glob("*.safetensors"))


def _glob_for(name: str) -> str:
    """It takes in the rest of the tensor's block, which may have too many names for a command."""
    return re.sub(r"(\.\d+\.).*", r"\1*", re.sub(r"[][*\\]", "?", name))


class Tensors:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        self.shapes: dict[str, list[int]] = {}
        # What each quantized weight was, as mxcvt dequantize reports it.
        self.sources: dict[str, dict[str, Any]] = {}
        # It gets each file that the command has decoded, before that is loaded.
        self.on_decoded: Callable[[Any], None] = lambda file: None
        self._files: dict[str, Path] = {}
        dtypes = self._list_plain() if checkpoint.layout == "plain" else self._list_quantized()
        self.dtype = next((FLOATS[name] for name in dtypes if name in FLOATS), torch.float32)

    def _list_plain(self) -> list[str]:
        dtypes = []
        for path in files_of(self.checkpoint.path):
            with open_file(path) as file:
                for name in file.keys():  # noqa: SIM118, since it is no dict
                    tensor = file.get_slice(name)
                    self._files[name], self.shapes[name] = path, tensor.get_shape()
                    dtypes.append(tensor.get_dtype())
        return dtypes

    def _list_quantized(self) -> list[str]:
        with tempfile.TemporaryDirectory(prefix="mxcvt-") as scratch:
            tensors = self._dequantize(Path(scratch, "none.safetensors"), "--dry-run")["tensors"]
        self.shapes = {tensor["name"]: tensor["shape"] for tensor in tensors}
        self.sources = {tensor["name"]: tensor["source"] for tensor in tensors if tensor["source"]}
        return [tensor["format"] for tensor in tensors]

    def _dequantize(self, out: Path, *flags: str) -> Any:
        return report_of("dequantize", self.checkpoint.path, out, flags=flags)

    def _lazy(self, file: Any, name: str) -> Any:
        """safetensors cannot index a slice that has no elements."""
        return file.get_slice(name) if all(self.shapes[name]) else torch.empty(self.shapes[name])

    @contextlib.contextmanager
    def opened(self, names: Collection[str]) -> Iterator[dict[str, Any]]:
        """Each is a slice of safetensors, which reads its values when it is indexed."""
        with contextlib.ExitStack() as stack:
            if self._files:
                paths = {self._files[name] for name in names}
                files = {path: stack.enter_context(open_file(path)) for path in paths}
                yield {name: self._lazy(files[self._files[name]], name) for name in names}
                return
            scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="mxcvt-"))
            out = Path(scratch, "decoded.safetensors")
            globs = sorted(set(map(_glob_for, names))) if len(names) < len(self.shapes) else []
            self._dequantize(out, *(f"--extract={glob}" for glob in globs))
            file = stack.enter_context(open_file(out))
            self.on_decoded(file)
            yield {name: self._lazy(file, name) for name in names}
