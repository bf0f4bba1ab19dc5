"""A division of an image into segments."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from boxseg.structures.windows import Window

Segments = NDArray[np.int32]


@dataclass(frozen=True)
class Partition:
    segments: Segments
    """(H, W): each pixel's segment, numbered from 0 without gaps."""
    detections: NDArray[np.int64]
    """For each segment, the index of the detection that explains it, or −1 if it is unknown."""

    @classmethod
    def of_labels(cls, labels: Segments, leaves: Segments, detections: int) -> "Partition":
        """From the label of each of the (H, W) `leaves`. Those below `detections` are known."""
        used, numbers = np.unique(labels, return_inverse=True)
        return cls(numbers.astype(np.int32)[leaves], np.where(used < detections, used, -1).astype(np.int64))

    @cached_property
    def areas(self) -> list[int]:
        return [int(area) for area in np.bincount(self.segments.ravel())]

    @cached_property
    def windows(self) -> list[Window]:
        from scipy import ndimage

        return [Window(x.start, y.start, x.stop, y.stop) for y, x in ndimage.find_objects(self.segments + 1)]


def segment_ids(count: int) -> NDArray[np.uint32]:
    """Distinct ids, none of them 0, that look different as colours. An odd factor permutes the 24-bit numbers."""
    return (np.arange(1, count + 1, dtype=np.uint64) * 0x9E3779 % (1 << 24)).astype(np.uint32)
