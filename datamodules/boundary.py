"""Images with partitions into regions, from which the boundary network learns."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from boxseg.datamodules.augmentation import apply_transform
from boxseg.datamodules.examples import Examples, TrainingExamples
from boxseg.datamodules.formats.bsds import read_annotations
from boxseg.datamodules.labelled import LabelledImages
from boxseg.io.images import read_image, read_sample, resize_image
from boxseg.store.objects import read_mask
from boxseg.structures.examples import IGNORE, ExampleSettings
from boxseg.structures.records import Pixels, Sample
from boxseg.structures.windows import Window

_ANNOTATORS = 5  # partitions per crop; fewer are repeated
_UNKNOWN = -1
Partitioned = tuple[Pixels, NDArray[np.int16]]
"""An image (H, W, 3) and its partitions (A, H, W) into numbered regions, negative where unknown."""


@lru_cache(maxsize=500)  # all of BSDS500
def true_partitions(sample: Sample) -> Partitioned:
    assert sample.object_mask
    return read_image(sample.path), read_annotations(sample.object_mask, "Segmentation")


def weak_partitions(sample: Sample, labelled: Sample) -> Partitioned:
    """Each object of a label folder is a region, and so is the background. Crowds and rejected masks are unknown."""
    regions = np.zeros(sample.shape, np.int16)
    for box in labelled.boxes:
        if box.crowd:
            regions[Window.of(box.corners, sample.shape).slices] = _UNKNOWN
    masks = [read_mask(labelled, box) for box in sorted(labelled.objects, key=lambda box: -box.area)]
    for mask in masks:
        if mask.unsure is not None:
            regions[mask.window.slices][mask.unsure] = _UNKNOWN
    for number, mask in enumerate(masks, 1):
        mask.paint(regions, number)
    return read_sample(sample), regions[None]


def _partitions(images: LabelledImages, sample: Sample) -> Callable[[], Partitioned]:
    if images.is_supervised(sample):
        return partial(true_partitions, sample)
    return partial(weak_partitions, sample, images.require(sample))


class BoundaryCrops(TrainingExamples):
    """Each example is a crop (3, S, S) and its partitions (5, S, S).

    Scale and aspect vary as widely as they do when GrabCut+ stretches a box to a square.
    """

    def __init__(self, sets: Sequence[LabelledImages], settings: ExampleSettings) -> None:
        super().__init__(sets, settings)
        self.items = [_partitions(images, sample) for images in sets for sample in images.dataset.samples]

    def example(self, index: int, seed: int) -> tuple[Tensor, Tensor]:
        rng = np.random.default_rng(seed)
        image, partitions = self.items[index]()
        image, regions = self._crop(image, partitions, rng)
        if self.settings.transform is None:
            image, regions = _augment(image, regions, rng)
        else:  # 255 is what a transform pads a mask with, so no region may have that number
            shifted = np.where(regions < 0, IGNORE, regions + IGNORE + 1)
            image, shifted = apply_transform(self.settings.transform, image, shifted, seed)
            regions = np.where(np.asarray(shifted) > IGNORE, np.asarray(shifted) - IGNORE - 1, _UNKNOWN)
        return self.image_tensor(image), torch.from_numpy(np.ascontiguousarray(regions.transpose(2, 0, 1)))

    def _crop(self, image: Pixels, partitions: NDArray[np.int16], rng: np.random.Generator) -> Partitioned:
        """The partitions come back as (S, S, 5)."""
        size = self.settings.data.crop_size
        assert size
        extent = size * np.exp(rng.normal(0.05, 0.4) + rng.normal(0, 0.18, 2))
        height, width = np.minimum(np.maximum(extent, 16), image.shape[:2]).astype(int)
        top, left = rng.integers(0, np.array(image.shape[:2]) - (height, width) + 1)
        rows, columns = slice(top, top + height), slice(left, left + width)
        chosen = np.resize(rng.permutation(len(partitions)), _ANNOTATORS)
        regions = [
            cv2.resize(partitions[k, rows, columns], (size, size), interpolation=cv2.INTER_NEAREST_EXACT)
            for k in chosen
        ]
        return resize_image(image[rows, columns], (size, size)), np.dstack(regions).astype(np.int16)


def _augment(image: Pixels, regions: NDArray[np.int16], rng: np.random.Generator) -> Partitioned:
    if rng.random() < 0.5:
        image, regions = image[:, ::-1], regions[:, ::-1]
    if rng.random() < 0.25:
        turns = int(rng.integers(1, 4))
        image, regions = np.rot90(image, turns), np.rot90(regions, turns)
    gain = np.exp(rng.normal(-0.05, 0.2) + rng.normal(0, 0.06, 3))
    return np.ascontiguousarray(np.clip(image * gain + rng.normal(0, 8), 0, 255), np.uint8), regions


class BoundaryImages(Examples):
    """Whole images at their own size, with their partitions (A, H, W)."""

    def __init__(self, sets: Sequence[LabelledImages], settings: ExampleSettings) -> None:
        super().__init__(sets, settings)
        self.items = [(images, sample) for images in sets for sample in images.dataset.samples]

    def __getitem__(self, index: int) -> dict[str, Any]:
        images, sample = self.items[index]
        if not images.labels and not images.is_supervised(sample):
            return {"name": sample.name, "image": self.image_tensor(read_sample(sample))}
        image, partitions = _partitions(images, sample)()
        name = "truth" if images.is_supervised(sample) else "labels"
        return {
            "name": sample.name,
            "image": self.image_tensor(image),
            name: torch.from_numpy(partitions.astype(np.int16)),
        }
