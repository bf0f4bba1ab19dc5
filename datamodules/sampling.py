"""The order of training examples, as a function of the seed and the step alone."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Self

import numpy as np
from numpy.typing import NDArray
from torch.utils.data import DistributedSampler

_DRAW_BITS = 32


class Draw(int):
    """An example's index that also carries the seed of its augmentation. Any data set can take it as an index."""

    seed: int

    @classmethod
    def of(cls, index: int, seed: int) -> Self:
        draw = cls(index)
        draw.seed = seed
        return draw


def draw_number(seed: int) -> int:
    """How many examples of the run, on all ranks, come before the one with this seed."""
    return seed % (1 << _DRAW_BITS)


class DrawSampler(DistributedSampler[int]):
    """Yields one rank's share of each global batch of an epoch.

    Neither resuming nor another number of ranks changes which crops a step sees. It is a `DistributedSampler` so
    that Lightning does not put another in its place.

    Args:
        examples: The length of the data set.
        batch_size: Over all ranks.
        batches: In an epoch. Where they hold more examples than there are, the data set is shuffled again.
        done: Gives the number of batches that have been trained on. By default, each pass is the next epoch.
    """

    def __init__(
        self,
        examples: int,
        *,
        batch_size: int,
        batches: int,
        seed: int,
        rank: int = 0,
        ranks: int = 1,
        done: Callable[[], int] | None = None,
    ) -> None:
        super().__init__(range(examples), num_replicas=ranks, rank=rank, seed=seed)  # type: ignore[arg-type]
        self.examples, self.batch_size, self.batches, self.done = examples, batch_size, batches, done
        self._passes = 0

    def __len__(self) -> int:
        return self.batches * self.batch_size // self.num_replicas

    def __iter__(self) -> Iterator[int]:
        @lru_cache(maxsize=1)
        def order(shuffle: int) -> NDArray[np.int64]:
            return np.random.default_rng([self.seed, shuffle]).permutation(self.examples)

        first = self.done() if self.done else self._passes * self.batches
        self._passes += 1
        epoch_length = self.batches * self.batch_size
        start = first * self.batch_size
        for number in range(start + self.rank, start + epoch_length, self.num_replicas):
            epoch, place = divmod(number, epoch_length)
            repeat, position = divmod(place, self.examples)
            yield Draw.of(int(order(epoch + repeat)[position]), seed=(self.seed << _DRAW_BITS) + number)
