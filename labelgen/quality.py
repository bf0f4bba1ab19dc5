"""A quality score for the masks of methods that have none of their own."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from boxseg.core.masks import BoxMask
from boxseg.core.records import Pixels

_SIDE = 32
_LEVELS = 6  # of each channel in the histograms
_RADII = np.add.outer(*[np.linspace(-1, 1, _SIDE) ** 2] * 2)


def _bins(pixels: Pixels, side: int) -> NDArray[np.int64]:
    levels = cv2.resize(pixels, (side, side), interpolation=cv2.INTER_NEAREST).astype(np.int64) * _LEVELS // 256
    return levels @ _LEVELS ** np.arange(3)


def with_quality(mask: BoxMask, image: Pixels) -> BoxMask:
    """The mask's expected IoU, if pixels are foreground as their colour and their place in the box suggest."""
    context = mask.window.grown(0.25, image.shape)
    inside, whole = _bins(image[mask.window.slices], _SIDE), _bins(image[context.slices], 3 * _SIDE // 2)
    ring = np.ones(context.shape, np.uint8)
    ring[mask.window.within(context).slices] = 0
    outside = whole[cv2.resize(ring, whole.shape, interpolation=cv2.INTER_NEAREST) > 0]
    within, around = (
        np.bincount(bins.ravel(), minlength=_LEVELS**3) / max(1, bins.size) + 0.003 for bins in (inside, outside)
    )
    odds = np.exp(1.2 - 2 * _RADII) * (within / around)[inside] ** (0.7 if outside.size else 0)
    likely = odds / (1 + odds)
    chosen = cv2.resize(mask.whole.view(np.uint8), (_SIDE, _SIDE), interpolation=cv2.INTER_NEAREST)
    return replace(mask, quality=float((likely * chosen).sum() / np.maximum(likely, chosen).sum()))
