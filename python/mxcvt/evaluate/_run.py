"""Running the original and then each other checkpoint, as an engine would."""

import argparse
import contextlib
import gc
from collections.abc import Iterator
from typing import Any

import torch

from .._language.architecture import Architecture
from .._language.checkpoint import Checkpoint
from .._language.loading import UnusableError
from .._language.runners import Runner
from .._language.setup import Setup
from .._language.tensors import Tensors
from .._library import Error
from .._tool import shown
from ._cache import RoundingCache, read_cache
from ._configs import reader_for
from ._divergence import Reference
from ._report import Result
from ._rounding import Rounding, RoundingInputs

DTYPE = torch.float32  # because 16-bit arithmetic has a divergence of its own
# Added to --seed, so that a model is not judged on the text that it was calibrated on.
SEED_OFFSET = 1 << 31


class _Model:
    """A checkpoint, and what its config has an engine round. Making one reads no weights."""

    def __init__(self, checkpoint: Checkpoint, setup: Setup, is_original: bool) -> None:
        self.checkpoint, self.setup, self.tensors = checkpoint, setup, Tensors(checkpoint)
        self.architecture = setup.architecture
        if checkpoint.has_config and not is_original:
            self.architecture = Architecture(checkpoint.name, setup.arguments.trust_remote_code)
        if not self.architecture.predicts_text:
            raise Error(
                f"{checkpoint.name} does not predict the next token of a text; "
                "mxcvt compare gives the error of its weights"
            )
        rounding_of = reader_for(checkpoint)
        self.roundings: dict[str, Rounding] = {
            name: rounding
            for name, source in self.tensors.sources.items()
            if (rounding := rounding_of(source))
        }
        self.cache = read_cache(checkpoint, self.architecture.config)

    @contextlib.contextmanager
    def loaded(self) -> Iterator[tuple[Runner, Any]]:
        """The second is a context in which the model rounds as an engine does."""
        inputs = RoundingInputs()

        def add_weights(file: Any) -> None:
            for name in self.roundings.keys() & file.keys():
                inputs.add(file.get_tensor(name), self.roundings[name])

        @contextlib.contextmanager
        def rounding() -> Iterator[None]:
            with inputs, RoundingCache(self.cache, runner.model, self.tensors.shapes) as cache:
                yield
            if (self.roundings and not inputs.has_rounded) or not cache.is_complete():
                what = "activations" if cache.is_complete() else "KV cache"
                raise UnusableError(
                    f"mxcvt cannot round its {what} in transformers' model; to score the weights "
                    "alone, dequantize it first"
                )

        gc.collect()  # the last model
        self.tensors.on_decoded = add_weights
        try:
            runner = self.setup.load(self.architecture, self.tensors, DTYPE)
            yield runner, rounding()
        except UnusableError as error:
            raise Error(f"{self.checkpoint.name} cannot be scored: {error}") from None


def _predict(original: _Model) -> Reference:
    with original.loaded() as (runner, rounding):
        original.setup.write_text(runner.model)
        with rounding:
            return Reference(runner, original.setup.passages, shown(original.checkpoint.name))


def _score(other: _Model, reference: Reference) -> Result:
    name, size = other.checkpoint.name, other.checkpoint.size
    with other.loaded() as (runner, rounding), rounding:
        score = reference.score(runner, shown(name))
    return Result(name, size, bool(other.roundings), other.cache is not None, **score._asdict())


def evaluate(
    original: Checkpoint, others: list[Checkpoint], arguments: argparse.Namespace
) -> Iterator[Result]:
    """One model is in memory at a time."""
    setup = Setup(original.name, arguments, arguments.seed + SEED_OFFSET)
    first, *rest = (_Model(each, setup, each is original) for each in (original, *others))
    setup.read_text()
    setup.fit(DTYPE, bytes_by_input=0, has_logits=True)
    with contextlib.closing(_predict(first)) as reference:
        for other in rest:
            yield _score(other, reference)
