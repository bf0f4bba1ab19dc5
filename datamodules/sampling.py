"""The order of training examples, as a function of the seed and the step alone."""

from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

_DRAW_BITS = 32


def draw_number(seed: int) -> int:
    """How many examples of the run, on all ranks, come before the one with this seed."""
    return seed % (1 << _DRAW_BITS)


class StepBatches:
    """Yields one rank's share of each global batch, as (index, seed) keys.

    Neither resuming nor another number of ranks changes which crops a step sees.
    """

    def __init__(
        self,
        examples: int,
        batch_size: int,
        steps: int,
        seed: int,
        rank: int,
        ranks: int,
        done: Callable[[], int],
    ) -> None:
        self.batch_size, self.steps, self.seed, self.rank, self.ranks = batch_size, steps, seed, rank, ranks
        self.examples, self.done = examples, done

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[list[tuple[int, int]]]:
        @lru_cache(maxsize=1)
        def order(epoch: int) -> NDArray[np.int64]:
            return np.random.default_rng([self.seed, epoch]).permutation(self.examples)

        for step in range(self.done(), self.steps):
            draws = range(step * self.batch_size + self.rank, (step + 1) * self.batch_size, self.ranks)
            yield [(int(order(k // self.examples)[k % self.examples]), (self.seed << _DRAW_BITS) + k) for k in draws]
