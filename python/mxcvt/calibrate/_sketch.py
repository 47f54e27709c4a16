"""A running summary of a stream of inputs, in memory that is linear in their width."""

import copy

import torch
from torch import Tensor

from .._statistics import Statistics

# Below these, what the tokens show is more their own than the layer's.
LEAST_TOKENS, LEAST_TOKENS_FOR_FACTORS = 32, 512
# Mean squares lean towards their mean, as if so many tokens had had just that.
PRIOR_TOKENS = 8
SPARE_DIRECTIONS = 32  # which may yet grow into the leading ones
CHUNK = 4096  # tokens


def bytes_by_input(rank: int) -> int:
    """The most that a sketch and its summary hold for each column, between batches."""
    return 4 * 2 * (rank + SPARE_DIRECTIONS) + 2 * rank


class Sketch:
    """`directions` has the same second moments as the tokens, in the directions that matter most.

    Those are the leading ones of the correlations. In the raw moments, a few huge channels would
    use them all up.
    """

    def __init__(self, cols: int, rank: int, device: torch.device) -> None:
        self.rank, self.tokens, self.amax = rank, 0, 0.0
        self.sums = self.last_sums = torch.zeros(cols, dtype=torch.float32, device=device)
        self.directions = self.sums.new_empty(0, cols)

    def has_just_seen(self, sums: Tensor) -> bool:
        return sums.device == self.sums.device and torch.equal(sums, self.last_sums)

    def has_seen_only(self, sums: Tensor) -> bool:
        return self.has_just_seen(sums) and bool(sums.any()) and torch.equal(sums, self.sums)

    def fork(self) -> "Sketch":
        return copy.copy(self)  # since no tensor is changed in place

    def add(self, x: Tensor, sums: Tensor) -> None:
        """`sums` are those of each column's squares."""
        largest = x.abs().amax(1)
        self.tokens += int(largest.count_nonzero())  # some layers mask the tokens of other experts
        self.amax = max(self.amax, float(largest.max()))
        self.sums, self.last_sums = self.sums + sums, sums
        kept = self.rank + SPARE_DIRECTIONS
        for chunk in torch.split(x, CHUNK) if self.rank else ():
            self.directions = torch.cat((self.directions, chunk))
            if len(self.directions) >= 2 * kept:
                self.directions = self._leading(kept)

    def _leading(self, count: int) -> Tensor:
        """Orthonormal mixtures of the rows, so they never claim more than the tokens had."""
        sizes = self.sums.sqrt().clamp(min=1e-18)
        rows = self.directions / sizes
        found = rows[:count]  # the last result is a good start for subspace iteration
        with torch.autocast(rows.device.type, enabled=False):
            for _ in range(2):
                found = torch.linalg.qr((rows @ found.T).cpu()).Q.to(rows.device).T @ rows
            rotation = torch.linalg.eigh((found @ found.T).cpu().double()).eigenvectors.flip(1)
            found = rotation.float().to(rows.device).T @ found
        return torch.mul(found, sizes)

    def statistics(self) -> Statistics:
        mean_squares, factors = self.sums / self.tokens, None
        if self.tokens < LEAST_TOKENS_FOR_FACTORS:
            share = PRIOR_TOKENS / (PRIOR_TOKENS + self.tokens)
            mean_squares = mean_squares.lerp(mean_squares.mean(), share)
        elif self.rank:
            leading = self._leading(min(len(self.directions), len(self.sums)))[: self.rank]
            factors = (leading.T / self.tokens**0.5).bfloat16().cpu().contiguous()
        return Statistics(mean_squares.cpu(), factors, self.amax, self.tokens)
