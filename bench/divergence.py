"""The texts on which the benchmarks calibrate, and use mxcvt evaluate's measure."""

from pathlib import Path
from pydoc_data.topics import topics

import torch
import transformers
from pretrained import load_model

from mxcvt._language.architecture import Architecture
from mxcvt._language.loading import load_as_stored
from mxcvt._language.runners import Whole
from mxcvt._language.text import PASSAGE
from mxcvt._language.writing import write_text
from mxcvt.calibrate.__main__ import DEFAULT_TOKENS
from mxcvt.evaluate._divergence import Reference, Score

PASSAGES, TOKENS = 8, 512
# The language reference that Python ships for help(). No model is calibrated on it.
TEXT = "\n".join(topics[topic] for topic in sorted(topics))


def with_own_text(name: str, passages: Path | None = None) -> tuple[Whole, list[torch.Tensor]]:
    """The model and the text that mxcvt calibrate takes. A file keeps the text for later."""
    architecture = Architecture(name)
    model = load_as_stored(architecture, "cpu")
    if passages and passages.exists():
        return Whole(model), torch.load(passages)
    written = write_text(model, architecture.load_tokenizer(), DEFAULT_TOKENS, PASSAGE, seed=0)
    if passages:
        torch.save(written, passages)
    return Whole(model), written


class Judge:
    """It scores its model against what that predicted at first, on evenly spaced passages."""

    def __init__(self, name: str) -> None:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        tokens = torch.tensor(tokenizer(TEXT, verbose=False).input_ids)
        self.model = load_model(name)
        self.reference = Reference(
            Whole(self.model), [part[:TOKENS] for part in tokens.chunk(PASSAGES)]
        )

    def score(self) -> Score:
        return self.reference.score(Whole(self.model))
