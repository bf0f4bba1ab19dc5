"""Masks of single objects, and class maps made from them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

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

    @classmethod
    def of(cls, mask: Mask) -> "BoxMask":
        """An (H, W) mask in the smallest window that holds it."""
        whole = cls(Window(0, 0, mask.shape[1], mask.shape[0]), mask)
        window = whole.extent or Window(0, 0, 1, 1)
        return cls(window, mask[window.slices].copy())

    @property
    def extent(self) -> Window | None:
        """The smallest window that holds the foreground; None if there is none."""
        rows = np.flatnonzero(self.foreground.any(1)) + self.window.y0
        columns = np.flatnonzero(self.foreground.any(0)) + self.window.x0
        return Window(int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1) if len(rows) else None

    @property
    def claimed(self) -> Mask:
        """The foreground with the unsure part."""
        return self.foreground if self.unsure is None else self.foreground | self.unsure

    @property
    def whole(self) -> Mask:
        """The object as a format with no ignore should get it."""
        return self.claimed if self.guess is None else self.guess

    def paint(self, image: NDArray[Any], value: int) -> None:
        """Set the foreground's pixels in an (H, W) image."""
        np.copyto(image[self.window.slices], value, where=self.foreground)

    def over(self, window: Window) -> Mask:
        """The foreground in another window of the image."""
        mask = np.zeros(window.shape, bool)
        if window.meets(self.window):
            common = window.overlap(self.window)
            mask[common.within(window).slices] = self.foreground[common.within(self.window).slices]
        return mask

    def full(self, shape: tuple[int, ...]) -> Mask:
        """The foreground at the image's size."""
        return self.over(Window(0, 0, shape[1], shape[0]))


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


def pair_boxes(first: ArrayLike, second: ArrayLike, least: float = 0.5) -> dict[int, int]:
    """Which of the `second` boxes is which of the `first`, one to one, where their IoU is at least `least`."""
    first, second = (np.asarray(boxes, np.float64).reshape(-1, 4) for boxes in (first, second))
    if not len(first) or not len(second):
        return {}
    if first.shape == second.shape and (abs(first - second) <= 0.01).all():
        return {index: index for index in range(len(first))}
    from scipy.optimize import linear_sum_assignment

    overlaps = box_ious(first, second)
    pairs = zip(*linear_sum_assignment(overlaps, maximize=True), strict=True)
    return {int(row): int(column) for row, column in pairs if overlaps[row, column] >= least}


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
