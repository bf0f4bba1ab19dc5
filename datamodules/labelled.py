"""A data set together with the masks that its images train on."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from boxseg.store.label_folder import LabelFolder
from boxseg.structures.errors import BoxsegError
from boxseg.structures.records import Dataset, Sample

Amendment = Callable[[Sample, NDArray[np.int32]], NDArray[np.int32]]
"""Changes an image's class map, which is in the model's indices with -1 for ignore."""


@dataclass(frozen=True)
class LabelledImages:
    dataset: Dataset
    labels: LabelFolder | None
    """It may be None if all images are `supervised`."""
    supervised: frozenset[Path] = frozenset()
    """The images that train on their true masks."""
    amend: Amendment | None = None
    """What is done to the class maps of the `labels`."""

    def is_supervised(self, sample: Sample) -> bool:
        return sample.path in self.supervised

    def find(self, sample: Sample) -> Sample | None:
        """The label folder's record of an image. Its boxes are those that count, since people may have edited them."""
        return self.labels.find(sample) if self.labels else None

    def require(self, sample: Sample) -> Sample:
        """`find`, for a task that needs masks for every image."""
        if found := self.find(sample):
            return found
        assert self.labels
        raise BoxsegError(
            f"{self.labels.path}: has no mask for {sample.path}; label all training images, or choose them with --split"
        )
