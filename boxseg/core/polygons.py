"""Masks as polygons that rasterise back to the same pixels."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from boxseg.core.windows import Mask, Window

Polygon = NDArray[np.float64]
"""(N, 2) of x and y, where a pixel's centre is at one half."""
_SLACK = 0.3  # pixels; an outline that moves less than this passes no pixel's centre


def _outline(contour: NDArray[Any]) -> Polygon:
    """A contour of the mask at double size gives the pixels' corners. Cutting those off smooths the stairs."""
    corners = (contour[:, 0] + 1) // 2
    corners = corners[(corners != np.roll(corners, 1, 0)).any(1)]
    middles = ((corners + np.roll(corners, -1, 0)) / 2).astype(np.float32)
    simple = cv2.approxPolyDP(middles[:, None], _SLACK, closed=True)[:, 0]
    return np.asarray(simple if len(simple) > 4 else corners if len(corners) <= 8 else middles, np.float64)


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
    """One polygon for each connected part, largest first, with its holes cut out."""
    double = mask.repeat(2, 0).repeat(2, 1).view(np.uint8)
    contours, links = cv2.findContours(double, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    parts: dict[int, list[Polygon]] = {
        k: [_outline(contour)] for k, contour in enumerate(contours) if links[0, k, 3] < 0
    }
    for k, contour in enumerate(contours):
        if k not in parts:
            parts[int(links[0, k, 3])].append(_outline(contour))
    return sorted((join(part) + window[:2] for part in parts.values()), key=len, reverse=True)
