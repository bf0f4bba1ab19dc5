"""A division of an image into segments, and COCO's panoptic PNG that holds one."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from boxseg.core.errors import BoxsegError
from boxseg.core.files import atomic
from boxseg.core.images import open_image
from boxseg.core.windows import Window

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


def write_segments(path: Path, ids: NDArray[np.uint32]) -> None:
    with atomic(path) as temporary:
        image = Image.frombuffer("RGBX", ids.shape[::-1], np.ascontiguousarray(ids, "<u4").tobytes()).convert("RGB")
        image.save(temporary, "PNG", compress_level=1)


def read_segments(path: Path, shape: tuple[int, int]) -> Segments:
    """The (H, W) ids, R + 256·G + 256²·B, in a panoptic PNG; 0 is void."""
    with open_image(path) as image:
        ids: Segments = np.asarray(image.convert("RGBA")).view("<i4")[..., 0] & 0xFFFFFF
    if ids.shape != shape:
        raise BoxsegError(f"{path}: is {ids.shape[1]}×{ids.shape[0]}, but its image is {shape[1]}×{shape[0]}")
    return ids
