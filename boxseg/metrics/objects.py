"""Scores of single objects' masks."""

import math
from typing import NamedTuple

import numpy as np

from boxseg.structures.masks import BoxMask, box_ious
from boxseg.structures.records import Boxes
from boxseg.structures.windows import Mask


class ObjectScore(NamedTuple):
    iou: float
    precision: float
    """Of the sure foreground; NaN where there is none."""
    ignored: float
    """Share of the box that is unsure."""


def mask_iou(mask: BoxMask, true: BoxMask, void: Mask | None) -> float:
    """Void pixels are left out, and unsure ones count as background."""
    inside = mask.window.slices
    foreground = mask.foreground if void is None else mask.foreground & ~void[inside]
    both = mask.window.joined(true.window)
    placed = np.zeros(both.shape, bool)
    placed[true.window.within(both).slices] = true.foreground
    shared = foreground & placed[mask.window.within(both).slices]
    hits, area, size = (int(np.count_nonzero(each)) for each in (shared, foreground, true.foreground))
    return hits / max(1, area + size - hits)


def boundary_iou(mask: BoxMask, true: BoxMask, void: Mask | None, shape: tuple[int, int]) -> float:
    """Cheng et al. (2021): the IoU of the masks' parts within 2% of the image's diagonal of their outlines."""
    import cv2

    depth = max(1, round(0.02 * math.hypot(*shape)))

    def rim(whole: BoxMask) -> BoxMask:
        kernel = np.ones((2 * depth + 1,) * 2, np.uint8)
        core = cv2.erode(whole.foreground.astype(np.uint8), kernel, borderType=cv2.BORDER_CONSTANT, borderValue=0)
        return BoxMask(whole.window, whole.foreground & (core == 0))

    return mask_iou(rim(mask), rim(true), void)


def match_boxes(true: Boxes, labelled: Boxes) -> dict[int, int]:
    """Which labelled box is which true one. Ids cannot say: they depend on the format and the split."""
    if true.shape == labelled.shape and (abs(true - labelled) <= 0.01).all():
        return {index: index for index in range(len(true))}
    from scipy.optimize import linear_sum_assignment

    overlaps = box_ious(true, labelled)
    pairs = zip(*linear_sum_assignment(overlaps, maximize=True), strict=True)
    return {int(row): int(column) for row, column in pairs if overlaps[row, column] >= 0.5}
