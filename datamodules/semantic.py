"""Images with class maps, for training and for validation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxseg.datamodules.augmentation import training_transform
from boxseg.datamodules.memory import Memory
from boxseg.io.images import read_sample, resize_image, resize_indices
from boxseg.structures.masks import ClassImage
from boxseg.structures.recipe import DataSettings, NetworkSettings
from boxseg.structures.records import Pixels, Sample


@dataclass(frozen=True)
class Target:
    """A class map on disk, read in the model's indices with -1 for ignore."""

    read: Callable[[], ClassImage]
    table: NDArray[np.int32]
    path: Path
    amend: Callable[[NDArray[np.int32]], NDArray[np.int32]] | None = None

    def __call__(self, shape: tuple[int, ...] | None = None) -> NDArray[np.int32]:
        """At its own size, or at `shape`."""
        indices = self.read()
        if self.amend:
            return resize_indices(self.amend(self.table.take(indices)), shape or indices.shape)
        return self.table.take(resize_indices(indices, shape or indices.shape))


def _network_input(sample: Sample, network: NetworkSettings) -> Pixels:
    return resize_image(read_sample(sample), network.input_shape(sample.shape))


class TrainingCrops:
    """Maps (index, seed) to an augmented image (S, S, 3) and its target (S, S)."""

    def __init__(self, examples: Sequence[tuple[Sample, Target]], network: NetworkSettings, data: DataSettings) -> None:
        self.examples, self.network, self.transform = examples, network, training_transform(data)
        self._memory = Memory()

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, key: tuple[int, int]) -> tuple[Pixels, NDArray[np.int32]]:
        index, seed = key
        image, mask = self._memory.recall(index, partial(self._read, *self.examples[index]))
        self.transform.set_random_seed(seed)
        result = self.transform(image=image, mask=mask)
        return np.array(result["image"]), np.array(result["mask"], np.int32)

    def _read(self, sample: Sample, target: Target) -> tuple[Pixels, NDArray[Any]]:
        image = _network_input(sample, self.network)
        mask = target(image.shape)
        return image, mask.astype(np.int16) if mask.max() < 1 << 15 else mask


class ValidationImages:
    """Whole images, each with its named targets at full size."""

    def __init__(self, examples: Sequence[tuple[Sample, dict[str, Target]]], network: NetworkSettings) -> None:
        self.examples, self.network = examples, network

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, index: int) -> dict[str, Any]:
        sample, targets = self.examples[index]
        return {"image": np.array(_network_input(sample, self.network))} | {k: read() for k, read in targets.items()}
