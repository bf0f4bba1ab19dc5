"""Training crops for the boundary network."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from boxseg.datamodules.formats.bsds import read_annotations
from boxseg.io.images import read_image, read_sample, resize_image
from boxseg.store.objects import read_mask
from boxseg.structures.records import Pixels, Sample

_ANNOTATORS = 5  # partitions per crop; fewer are repeated
Example = tuple[Pixels, NDArray[np.int16]]
"""An image (H, W, 3) and its partitions (A, H, W) into numbered regions, negative where unknown."""


@lru_cache(maxsize=500)  # all of BSDS500
def true_partitions(sample: Sample) -> Example:
    assert sample.object_mask
    return read_image(sample.path), read_annotations(sample.object_mask, "Segmentation")


def weak_partitions(sample: Sample, labelled: Sample) -> Example:
    """Each object of a label folder is a region, and so is the background."""
    regions = np.zeros((1, *sample.shape), np.int16)
    masks = [read_mask(labelled, box) for box in sorted(labelled.objects, key=lambda box: -box.area)]
    for mask in masks:
        if mask.unsure is not None:
            regions[0][mask.window.slices][mask.unsure] = -1
    for number, mask in enumerate(masks, 1):
        mask.paint(regions[0], number)
    return read_sample(sample), regions


class BoundaryCrops:
    """Maps (index, seed) to a crop (S, S, 3) and its partitions (5, S, S).

    Scale and aspect vary as widely as they do when GrabCut+ stretches a box to a square.
    """

    def __init__(self, examples: Sequence[Callable[[], Example]], size: int) -> None:
        self.examples, self.size = examples, size

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, key: tuple[int, int]) -> Example:
        index, seed = key
        rng = np.random.default_rng(seed)
        image, partitions = self.examples[index]()
        extent = self.size * np.exp(rng.normal(0.05, 0.4) + rng.normal(0, 0.18, 2))
        height, width = np.minimum(np.maximum(extent, 16), image.shape[:2]).astype(int)
        top, left = rng.integers(0, np.array(image.shape[:2]) - (height, width) + 1)
        rows, columns = slice(top, top + height), slice(left, left + width)
        shape = (self.size, self.size)
        image = resize_image(image[rows, columns], shape)
        chosen = np.resize(rng.permutation(len(partitions)), _ANNOTATORS)
        regions = np.dstack(
            [cv2.resize(partitions[k, rows, columns], shape, interpolation=cv2.INTER_NEAREST_EXACT) for k in chosen]
        )
        if rng.random() < 0.5:
            image, regions = image[:, ::-1], regions[:, ::-1]
        if rng.random() < 0.25:
            turns = int(rng.integers(1, 4))
            image, regions = np.rot90(image, turns), np.rot90(regions, turns)
        gain = np.exp(rng.normal(-0.05, 0.2) + rng.normal(0, 0.06, 3))
        image = np.clip(image * gain + rng.normal(0, 8), 0, 255).astype(np.uint8)
        return np.ascontiguousarray(image), np.ascontiguousarray(regions.transpose(2, 0, 1))
