"""From the tool's arguments to its file."""

import argparse
from pathlib import Path
from typing import Any, NamedTuple

from .._hub import public_name
from .._language import loading
from .._language.checkpoint import Checkpoint, UnreadableError
from .._language.runners import ByBlock, Runner, Whole
from .._language.setup import Setup
from .._language.tensors import Tensors, files_of
from .._library import VERSION, Error
from . import _resume
from ._file import Collection
from ._read import read_by_block, read_passages
from ._sketch import LEAST_TOKENS, bytes_by_input


class Summary(NamedTuple):
    weights: int
    tokens: int
    shortfalls: list[str]


def _source(setup: Setup) -> dict[str, Any]:
    arguments = setup.arguments
    return {
        "model": public_name(arguments.model),
        "data": arguments.text and public_name(arguments.text),
        "column": setup.column and setup.column.encode(errors="replace").decode(),
        "tokens": sum(map(len, setup.passages)),
        "length": setup.length,
        "seed": arguments.seed,
    }


def _stamps(*paths: Path) -> list[list[int]]:
    return [[path.stat().st_size, path.stat().st_mtime_ns] for path in paths if path.is_file()]


def _settings(setup: Setup, checkpoint: Checkpoint) -> dict[str, Any]:
    """Each has the name that a message gives it."""
    given, folder = vars(setup.arguments), checkpoint.path
    return {
        "version of mxcvt": VERSION,
        "model": _stamps(*files_of(folder), *sorted(folder.glob("*.json"))),
        "--text": [public_name(given["text"]), _stamps(Path(given["text"]))],
        **{f"--{flag}": given[flag] for flag in ("column", "tokens", "length", "seed", "rank")},
    }


def _check_some(weights: int) -> None:
    if not weights:
        raise Error(f"no layer has seen {LEAST_TOKENS} tokens; give it more --text or --tokens")


def _in_memory(setup: Setup, runner: Runner) -> Summary:
    setup.write_text(runner.model)
    found = read_passages(runner, setup.passages, setup.arguments.rank)
    _check_some(len(found))
    found.source = _source(setup)
    found.save(setup.arguments.stats)
    return Summary(len(found), found.source["tokens"], found.shortfalls())


def _by_block(setup: Setup, runner: ByBlock, checkpoint: Checkpoint) -> Summary:
    arguments = setup.arguments
    with _resume.staging(arguments.stats) as folder:
        unfinished = _resume.Unfinished(folder, _settings(setup, checkpoint), setup.passages)
        setup.passages = unfinished.passages
        read_by_block(runner, arguments.rank, unfinished)
        _check_some(unfinished.weights)
        unfinished.save(arguments.stats, source := _source(setup))
    lacking = Collection()
    lacking.starved = unfinished.starved
    return Summary(unfinished.weights, source["tokens"], lacking.shortfalls())


def _calibrate(setup: Setup) -> Summary:
    try:
        checkpoint = Checkpoint(setup.arguments.model)
    except UnreadableError as error:
        if setup.by_block:
            raise Error(f"it does not fit, and cannot be read block by block: {error}") from None
        return _in_memory(
            setup, Whole(loading.load_as_stored(setup.architecture, setup.device_map()))
        )
    runner = setup.load(setup.architecture, Tensors(checkpoint), None)
    if isinstance(runner, ByBlock):
        return _by_block(setup, runner, checkpoint)
    return _in_memory(setup, runner)


def calibrate(arguments: argparse.Namespace) -> Summary:
    setup = Setup(arguments.model, arguments, arguments.seed)
    setup.read_text()
    setup.fit(None, bytes_by_input(arguments.rank), has_logits=False)
    if _resume.settle_earlier_run(arguments.stats, arguments.resume, arguments.force):
        if not arguments.text:
            raise Error("the interrupted run had --text; repeat its command to go on")
        setup.by_block = True  # even if more memory is free now
    try:
        return _calibrate(setup)
    except loading.UnusableError as error:
        way_out = "load the model yourself, and run it inside mxcvt.calibrate.collect()"
        raise Error(f"{arguments.model}: {error}; {way_out}") from None
