"""The folder of a calibration that runs block by block, from which --resume goes on."""

import contextlib
import json
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import torch
from torch import Tensor

from .._language.runners import ByBlock
from .._library import Error
from . import _file
from ._file import Collection
from ._replay import Replay

STATE = "state.json"


def folder_for(stats: Path) -> Path:
    return stats.with_name(f"{stats.name}.mxcvt-partial")


def _can_resume(stats: Path) -> bool:
    return (folder_for(stats) / STATE).is_file()


class Unfinished:
    """The folder has the passages, each finished block's statistics, and the last one's outputs."""

    def __init__(self, folder: Path, settings: dict[str, Any], passages: list[Tensor]) -> None:
        """It goes on from what the folder holds. `settings` are all that the result depends on."""
        self.folder, self.settings, self.passages = folder, settings, passages
        self.pieces: list[str] = []  # the files of statistics
        self.weights = 0  # that those have statistics for
        self.starved: dict[str, int] = {}
        self.skippable: list[str] = []  # blocks
        if (folder / STATE).is_file():
            self._restore(json.loads((folder / STATE).read_bytes()))
        else:  # a chat template may hold today's date, so they cannot be made again
            with _file.replacing(folder / "passages") as file:
                torch.save(passages, file)

    def _restore(self, state: dict[str, Any]) -> None:
        if changed := [key for key, x in self.settings.items() if state["settings"].get(key) != x]:
            raise Error(
                f"the interrupted run had another {changed[0]}; repeat its command to go on, or "
                "give --force in place of --resume to start again"
            )
        self.pieces, self.weights = state["pieces"], state["weights"]
        self.starved, self.skippable = state["starved"], state["skippable"]
        self.passages = torch.load(self.folder / "passages", weights_only=True)
        print(f"resuming after {self.skippable[-1]}", file=sys.stderr)

    @contextlib.contextmanager
    def following(self, runner: ByBlock) -> Iterator[None]:
        was_resumed = bool(self.skippable)
        with Replay(runner, self.folder, self.skippable) as self._replay:
            try:
                yield
            except (Error, KeyError, IndexError) as error:
                if not was_resumed:
                    raise
                raise Error(
                    f"{error}; the model may need more of its earlier blocks than --resume keeps, "
                    "so start again with --force in its place"
                ) from None

    def finish(self, part: str, found: Collection) -> None:
        if found or found.cache_ranges:
            self.pieces.append(f"{len(self.pieces)}.safetensors")
            with _file.replacing(self.folder / self.pieces[-1]) as file:
                file.write(_file.serialize(found))
        self.weights += len(found)
        self.starved |= found.starved
        if self._replay.can_skip(part):
            self.skippable.append(part)
            keys = "settings", "pieces", "weights", "starved", "skippable"
            with _file.replacing(self.folder / STATE) as file:
                file.write(json.dumps({key: getattr(self, key) for key in keys}).encode())
            self._replay.forget_all_but(part)

    def save(self, stats: Path, source: dict[str, Any]) -> None:
        joined = self.folder / "joined"
        _file.join(joined, [self.folder / piece for piece in self.pieces], source)
        joined.replace(stats)
        (self.folder / STATE).unlink(missing_ok=True)


@contextlib.contextmanager
def staging(stats: Path) -> Iterator[Path]:
    """The folder is this process's alone. It stays only if there is something to go on from."""
    folder = folder_for(stats)
    folder.mkdir(exist_ok=True)
    try:
        lock = filelock.FileLock(folder / "lock").acquire(timeout=0)
    except filelock.Timeout:
        raise Error(f"{stats}: another mxcvt calibrate is writing this") from None
    try:
        with lock:
            yield folder
    finally:
        if _can_resume(stats):
            print(
                f"the finished blocks are in {folder}; to go on, run the command again with "
                "--resume",
                file=sys.stderr,
            )
        else:
            shutil.rmtree(folder, ignore_errors=True)


def settle_earlier_run(stats: Path, resume: bool, force: bool) -> bool:
    """Whether this run goes on from an interrupted one. If not, what that one left is removed."""
    folder = folder_for(stats)
    if _can_resume(stats) and resume:
        return True
    if _can_resume(stats) and not force:
        raise Error(
            f"{folder}: holds an unfinished run; add --resume to go on with it, or --force to "
            "start again"
        )
    if resume:
        print("there is no interrupted run to go on from, so this one starts anew", file=sys.stderr)
    if folder.exists():
        with staging(stats):
            (folder / STATE).unlink(missing_ok=True)
    return False
