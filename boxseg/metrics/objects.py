"""Scores of single objects' masks."""

import math
from typing import NamedTuple

import numpy as np

from boxseg.structures.masks import BoxMask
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
    shared = foreground & true.over(mask.window)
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
