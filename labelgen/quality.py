"""A quality score for the masks of methods that have none of their own."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from boxseg.structures.masks import BoxMask
from boxseg.structures.records import Pixels
from boxseg.structures.windows import Window

_SIDE, _CONTEXT_SIDE = 32, 48
_LEVELS = 6  # of each channel in the histograms
_STEPS = (np.arange(256) * _LEVELS // 256).astype(np.uint8)
_PLACE_VALUES = _LEVELS ** np.arange(3.0)[None]
_PRIOR_ODDS = np.exp(1.2 - 2 * np.add.outer(*[np.linspace(-1, 1, _SIDE) ** 2] * 2))


def _sampled(pixels: NDArray[np.uint8], side: int) -> NDArray[Any]:
    return cv2.resize(pixels, (side, side), interpolation=cv2.INTER_NEAREST)


def _bins(pixels: Pixels, side: int) -> NDArray[Any]:
    return cv2.transform(cv2.LUT(_sampled(pixels, side), _STEPS), _PLACE_VALUES)


def _histogram(bins: NDArray[Any]) -> NDArray[np.int64]:
    return np.bincount(bins.ravel(), minlength=_LEVELS**3)


def with_quality(mask: BoxMask, image: Pixels) -> BoxMask:
    """The mask's expected IoU, if pixels are foreground as their colour and their place in the box suggest."""
    context = mask.window.grown(0.25, image.shape)
    inside, whole = _bins(image[mask.window.slices], _SIDE), _bins(image[context.slices], _CONTEXT_SIDE)
    sides = context.shape[::-1] * 2
    cells = Window(
        *(-(-edge * _CONTEXT_SIDE // side) for edge, side in zip(mask.window.within(context), sides, strict=True))
    )
    ring, odds = _histogram(whole) - _histogram(whole[cells.slices]), _PRIOR_ODDS
    if outside := whole.size - cells.shape[0] * cells.shape[1]:
        odds = odds * (((_histogram(inside) / inside.size + 0.003) / (ring / outside + 0.003)) ** 0.7).take(inside)
    likely, chosen = odds / (1 + odds), _sampled(mask.whole.view(np.uint8), _SIDE)
    return replace(mask, quality=float((likely * chosen).sum() / np.maximum(likely, chosen).sum()))
