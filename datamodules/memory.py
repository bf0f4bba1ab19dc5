"""Keeping what a loader has decoded and shrunk, since every epoch asks for it again."""

from collections.abc import Callable, Hashable
from typing import Any

from numpy.typing import NDArray
from torch.utils.data import get_worker_info

_MOST_BYTES = 1 << 30  # for all of a device's workers
Arrays = tuple[NDArray[Any], ...]


class Memory:
    """Keeps the first that fit. Examples come in random order, so replacing them would gain nothing."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, Arrays] = {}
        self._bytes = 0

    def recall(self, key: Hashable, make: Callable[[], Arrays]) -> Arrays:
        """The caller must not change the arrays."""
        if key in self._kept:
            return self._kept[key]
        arrays, worker = make(), get_worker_info()
        size = sum(array.nbytes for array in arrays)
        if self._bytes + size <= _MOST_BYTES // (worker.num_workers if worker else 1):
            self._kept[key], self._bytes = arrays, self._bytes + size
        return arrays
