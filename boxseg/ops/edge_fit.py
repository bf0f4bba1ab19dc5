"""Fitting the outline of a large object to the image's edges, which the network's crop is too coarse to show.

Near the outline, the crop gives the local colours of the object and of its surroundings. A pixel's colour says which
of the two it is, as in linear discriminant analysis, and may move the outline by about one pixel of the crop. Where the
two look alike it says nothing, and the network's smooth outline stays.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from boxseg.ops.crop_frame import CropScores
from boxseg.structures.records import Pixels
from boxseg.structures.windows import Mask, Window

# In pixels of the crop:
_SMOOTHING = 0.8  # of the logits
_NEIGHBOURHOOD = 2.0  # from which the two colours are taken
_REACH = 2.0  # by which colour may move the outline
_GRAIN = 0.2  # the finest wiggle that the outline follows
_TILE = 16

_NOISE = 60.0  # the least variance of a colour, in levels squared
_TRUST = 0.4  # crop pixels for each nat of evidence
Map = NDArray[Any]


def _blur(values: Map, sigma: float) -> Map:
    return cv2.GaussianBlur(values, (0, 0), sigma)


def _signed_distance(logits: Map) -> Map:
    """To the outline, in crop pixels, positive inside; it holds near the outline only."""
    smooth = _blur(logits, _SMOOTHING)
    slope = cv2.magnitude(*(cv2.Sobel(smooth, -1, dx, 1 - dx, scale=1 / 8) for dx in (0, 1)))
    return np.asarray((smooth / (_blur(slope, _NEIGHBOURHOOD) + 0.05)).clip(-4 * _REACH, 4 * _REACH))


def _local_colour(crop: Map, weights: Map) -> tuple[Map, Map]:
    """The weighted mean colour (S, S, 3) round each pixel, and its variance (S, S)."""
    mass = _blur(weights, _NEIGHBOURHOOD) + 1e-12
    mean = _blur(crop * weights[..., None], _NEIGHBOURHOOD) / mass[..., None]
    squares = _blur(_dot(crop, crop) * weights, _NEIGHBOURHOOD) / mass
    return mean, np.maximum(squares - _dot(mean, mean), 0)


def _dot(first: Map, second: Map) -> Map:
    return cv2.transform(first * second, np.ones((1, first.shape[2]), np.float32))


def _discriminant(crop: Map, distance: Map) -> Map:
    """(S, S, 4): the evidence for the object in a colour c is c · the first three channels + 255 × the fourth."""
    # Pixels on the outline mix both colours, so those that are clear of it count for more.
    inner, inner_variance = _local_colour(crop, (1 + np.tanh(1.5 * (distance - 1))) + 1e-6)
    outer, outer_variance = _local_colour(crop, (1 - np.tanh(1.5 * (distance + 1))) + 1e-6)
    direction = (inner - outer) / ((inner_variance + outer_variance) / 2 + _NOISE)[..., None]
    return np.dstack([direction, -_dot(direction, (inner + outer) / 2) / 255])


def fit_to_edges(scores: CropScores, image: Pixels, window: Window) -> Mask:
    """The mask of a `window` of the image. Only the tiles that the outline passes through are looked at."""
    frame, distance = scores.frame, _signed_distance(scores.logits)
    discriminant = _discriminant(frame.cut(image).astype(np.float32), distance)
    grain = max(0.6, _GRAIN * float(np.sqrt(frame.step.prod())))
    margin = int(np.ceil(3 * grain))
    mask = np.empty(window.shape, bool)
    tile_width, tile_height = np.maximum(np.ceil(_TILE * frame.step), 96).astype(int).tolist()
    for top in range(window.y0, window.y1, tile_height):
        for left in range(window.x0, window.x1, tile_width):
            tile = Window(left, top, min(left + tile_width, window.x1), min(top + tile_height, window.y1))
            coarse = distance[frame.cells_under(tile).slices]
            if coarse.min() > _REACH or coarse.max() < -_REACH:
                mask[tile.within(window).slices] = coarse[0, 0] > 0
                continue
            around = tile.padded(margin, margin, image.shape)
            colours = cv2.cvtColor(image[around.slices], cv2.COLOR_RGB2RGBA)  # its alpha, 255, carries the offset
            evidence = _dot(frame.paste(discriminant, around), colours)
            moved = frame.paste(distance, around) + (_TRUST * evidence).clip(-_REACH, _REACH)
            mask[tile.within(window).slices] = _blur(moved, grain)[tile.within(around).slices] > 0
    return mask
