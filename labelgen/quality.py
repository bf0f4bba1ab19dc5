"""A quality score for the masks of methods that have none of their own."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from boxseg.structures.masks import BoxMask
from boxseg.structures.records import Pixels
from boxseg.structures.windows import Window

_SIDE, _CONTEXT_SIDE = 32, 48  # pixels to which the box, and the box with its ring, are sampled
_RING = 0.25  # of the box's size, on each side
_SMOOTHING = 0.003  # added to each colour's share, so that a rare one proves little
_TRUST = 0.7  # the power of the colours' odds
_LEVELS = 6  # of each channel in the histograms
_STEPS = (np.arange(256) * _LEVELS // 256).astype(np.uint8)
_PLACE_VALUES = _LEVELS ** np.arange(3.0)[None]
_PRIOR_ODDS = np.exp(1.2 - 2 * np.add.outer(*[np.linspace(-1, 1, _SIDE) ** 2] * 2))
"""The odds of foreground at each place in the box, which fall from its centre."""


def _sampled(pixels: NDArray[np.uint8], side: int) -> NDArray[Any]:
    return cv2.resize(pixels, (side, side), interpolation=cv2.INTER_NEAREST)


def _binned(pixels: Pixels) -> NDArray[Any]:
    return cv2.transform(cv2.LUT(pixels, _STEPS), _PLACE_VALUES)


def colours_for(image: Pixels, boxes: int) -> NDArray[np.uint8]:
    """What `with_quality` is quickest with: the image or, for many boxes, the histogram bin of each of its pixels."""
    sampled = boxes * (_SIDE**2 + _CONTEXT_SIDE**2)
    return _binned(image) if sampled > image.shape[0] * image.shape[1] else image


def _bins(colours: NDArray[np.uint8], side: int) -> NDArray[Any]:
    """(side, side): the histogram bin of each sampled pixel's colour."""
    sampled = _sampled(colours, side)
    return sampled if colours.ndim == 2 else _binned(sampled)


def _histogram(bins: NDArray[Any]) -> NDArray[np.int64]:
    return np.bincount(bins.ravel(), minlength=_LEVELS**3)


def _colour_odds(window: Window, image: Pixels) -> NDArray[np.float64] | float:
    """For each sampled pixel of the box, how much commoner its colour is inside the box than in a ring round it."""
    context = window.grown(_RING, image.shape)
    inside, around = _bins(image[window.slices], _SIDE), _bins(image[context.slices], _CONTEXT_SIDE)
    height, width = context.shape
    edges = zip(window.within(context), (width, height, width, height), strict=True)
    cells = Window(*[math.ceil(edge * _CONTEXT_SIDE / side) for edge, side in edges])  # the box within `around`
    ring_size = around.size - cells.area
    if not ring_size:
        return 1.0
    in_box = _histogram(inside) / inside.size
    in_ring = (_histogram(around) - _histogram(around[cells.slices])) / ring_size
    return (((in_box + _SMOOTHING) / (in_ring + _SMOOTHING)) ** _TRUST).take(inside)


def with_quality(mask: BoxMask, image: Pixels) -> BoxMask:
    """The mask with its expected IoU, if pixels are foreground as their colour and their place in the box suggest."""
    odds = _PRIOR_ODDS * _colour_odds(mask.window, image)
    likely = odds / (1 + odds)
    chosen = _sampled(mask.whole.view(np.uint8), _SIDE)
    quality = float((likely * chosen).sum() / np.maximum(likely, chosen).sum())
    return BoxMask(mask.window, mask.foreground, mask.unsure, quality, mask.guess)
