"""Showing how far a run has come, and the time that is left."""

import sys
import time
from typing import Any

from tqdm import tqdm


def progress_bar(label: str, total: int) -> Any:
    form = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}, and {remaining} left"
    return tqdm(desc=label, total=total, bar_format=form, smoothing=0, leave=False, disable=None)


class BlockProgress:
    """A run may take hours, so where no terminal shows a bar, each block gets a line."""

    def __init__(self, label: str, weights: dict[str, int], tokens: int) -> None:
        """`weights` has the number in each block, to which its time is proportional."""
        self.label, self.weights = label, weights
        self.done, self.total = 0, sum(weights.values()) * tokens
        self.bar, self.started = progress_bar(label, self.total), time.monotonic()

    def add(self, part: str, tokens: int) -> None:
        amount = min(self.weights.get(part, 0) * tokens, self.total - self.done)
        self.done += amount
        self.bar.update(amount)

    def log(self, part: str) -> None:
        if self.bar.disable and self.weights.get(part):
            share = self.done / self.total
            left = tqdm.format_interval((time.monotonic() - self.started) * (1 / share - 1))
            print(f"{self.label}: {share:.0%}, and {left} left", file=sys.stderr, flush=True)
