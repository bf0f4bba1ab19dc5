"""Masks as polygons that rasterise back to nearly the same pixels."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_mask

from boxseg.structures.windows import Mask, Window

Polygon = NDArray[np.float64]
"""(N, 2) of x and y, where a pixel's centre is at one half."""
_SLACKS = (4.0, 2.5, 1.6, 1.1, 0.8, 0.6, 0.45, 0.3)
"""Pixels by which an outline may move. At the last, it passes no pixel's centre."""
_LOSS = 0.01  # the share of a mask's pixels that simplifying its outlines may turn


def _corners(contour: NDArray[Any]) -> NDArray[Any]:
    """A contour of the mask at double size gives the pixels' corners."""
    corners = (contour[:, 0] + 1) // 2
    return np.asarray(corners[(corners != np.roll(corners, 1, 0)).any(1)])


def _simplified(corners: NDArray[Any], slack: float) -> Polygon:
    """Cutting the corners off smooths the stairs, and Douglas and Peucker's method then drops points."""
    middles = ((corners + np.roll(corners, -1, 0)) / 2).astype(np.float32)
    simple = cv2.approxPolyDP(middles[:, None], min(slack, max(len(corners) / 100, _SLACKS[-1])), closed=True)[:, 0]
    return np.asarray(simple if len(simple) > 3 else corners if len(corners) <= 8 else middles, np.float64)


def join(polygons: Sequence[Polygon]) -> Polygon:
    """One polygon, in which each of the others hangs from the first by a cut of no width."""
    first, *others = polygons
    if not others:
        return first
    from scipy.spatial import KDTree  # it takes longer to import than most data sets take to convert

    tree, hung = KDTree(first), []
    for other in others:
        distances, nearest = tree.query(other)
        start = int(distances.argmin())
        hung.append((int(nearest[start]), np.roll(other, -start, 0)))
    pieces, done = [], 0
    for at, other in sorted(hung, key=lambda pair: pair[0]):
        pieces += [first[done : at + 1], other, other[:1]]
        done = at
    return np.concatenate([*pieces, first[done:]])


def to_polygons(mask: Mask, window: Window) -> list[Polygon]:
    """One polygon for each connected part, largest first, with its holes cut out, and with few points."""
    double = mask.repeat(2, 0).repeat(2, 1).view(np.uint8)
    contours, links = cv2.findContours(double, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    outlines = [_corners(contour) for contour in contours]
    parts = {k: [outline] for k, outline in enumerate(outlines) if links[0, k, 3] < 0}
    for k, outline in enumerate(outlines):
        if k not in parts:
            parts[int(links[0, k, 3])].append(outline)
    if not parts:
        return []
    true = coco_mask.encode(np.asfortranarray(mask))
    # An outline moves by about a quarter of its slack on average, so much larger slacks need not be tried.
    hopeful = 8 * _LOSS * np.count_nonzero(mask) / sum(map(len, outlines))
    for slack in [each for each in _SLACKS if each <= hopeful] or _SLACKS[-1:]:
        polygons = [join([_simplified(outline, slack) for outline in part]) for part in parts.values()]
        drawn = coco_mask.merge(coco_mask.frPyObjects([polygon.ravel().tolist() for polygon in polygons], *mask.shape))
        if coco_mask.iou([drawn], [true], [0])[0, 0] >= 1 - _LOSS:
            break
    return sorted((polygon + window[:2] for polygon in polygons), key=len, reverse=True)
