"""Masks of single objects, and class maps made from them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxseg.structures.records import Box, Boxes, ClassMap, Sample
from boxseg.structures.windows import Mask, Window

ClassImage = NDArray[Any]
"""(H, W) class indices in the `ClassMap`'s dtype."""


@dataclass(frozen=True)
class BoxMask:
    """One object's mask. The arrays cover its window, not the image."""

    window: Window
    foreground: Mask
    unsure: Mask | None = None
    quality: float | None = None
    """Estimated IoU with the true mask."""
    guess: Mask | None = None
    """The best mask of the whole object, where `foreground` is only its sure part."""

    @property
    def whole(self) -> Mask:
        """The object as a format with no ignore should get it."""
        if self.guess is not None:
            return self.guess
        return self.foreground if self.unsure is None else self.foreground | self.unsure

    def paint(self, image: NDArray[Any], value: int) -> None:
        """Set the foreground's pixels in an (H, W) image."""
        np.copyto(image[self.window.slices], value, where=self.foreground)

    def full(self, shape: tuple[int, ...]) -> Mask:
        """The foreground at the image's size."""
        mask = np.zeros(shape[:2], bool)
        mask[self.window.slices] = self.foreground
        return mask


def inscribed_ellipse(shape: tuple[int, int]) -> Mask:
    """Never empty, which makes it the answer where another method finds nothing."""
    y, x = ((2 * np.arange(side, dtype=np.float32) + 1) / side - 1 for side in shape)
    return np.asarray(x**2 <= 1 - y[:, None] ** 2)


def or_ellipse(mask: BoxMask) -> BoxMask:
    """The mask, or where a network found nothing in the box, an ellipse that reviewers see first."""
    return mask if mask.foreground.any() else BoxMask(mask.window, inscribed_ellipse(mask.window.shape), quality=0.0)


def box_ious(first: Boxes, second: Boxes) -> NDArray[np.float64]:
    """(N, 4) and (M, 4) corners to (N, M) overlaps."""
    a, b = first[:, None], second[None]
    shared = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(-1)
    areas = (a[..., 2:] - a[..., :2]).prod(-1) + (b[..., 2:] - b[..., :2]).prod(-1)
    return np.asarray(shared / np.maximum(areas - shared, 1e-12))


def back_to_front(objects: Iterable[tuple[Box, BoxMask]]) -> list[tuple[Box, BoxMask]]:
    """The order of painting: the smaller box is in front."""
    return sorted(objects, key=lambda pair: -pair[0].area)


def compose(sample: Sample, masks: Sequence[BoxMask], classes: ClassMap) -> ClassImage:
    """The class map of an image's objects. The smaller box is in front, and foreground wins over ignore."""
    semantic = np.zeros(sample.shape, classes.dtype)
    for box in sample.boxes:
        if box.crowd:
            semantic[Window.of(box.corners, sample.shape).slices] = classes.ignore_index
    for mask in masks:
        if mask.unsure is not None:
            semantic[mask.window.slices][mask.unsure] = classes.ignore_index
    for box, mask in back_to_front(zip(sample.objects, masks, strict=True)):
        mask.paint(semantic, box.label)
    return semantic
