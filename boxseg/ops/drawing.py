"""From the logits on a crop to a mask that looks drawn: at the image's resolution, on its edges, without specks."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from boxseg.ops.crop_frame import POSITIVE, CropScores
from boxseg.ops.edge_fit import fit_to_edges
from boxseg.structures.records import Clicks, Pixels
from boxseg.structures.windows import Mask, Window

GENEROSITY = 3.0
"""Logits in favour of the object, times 1 − quality. The less sure a mask is, the lower lies the threshold that gives
the best expected IoU, and the more widely people draw. `experiments/fit_box_sam.py` fits it."""
_COARSE = 2.5  # image pixels to a crop pixel, above which the outline is fitted to the image's edges
_SPECK = 0.01  # of the mask's area; a smaller part is dropped
_PINHOLE = 0.003  # of the mask's area; a smaller hole is filled
_CLICK_RADIUS = 0.02  # of the crop: the disc that a click turns where the network does not follow it
_CLICK_LOGIT = 2.0  # the least that a clicked place gets


def draw_mask(scores: CropScores, image: Pixels, window: Window, clicks: Clicks) -> Mask:
    """The mask of a `window` of the image. The pixel under each click is what the click says."""
    scores = replace(scores, logits=scores.logits + np.float32(GENEROSITY * (1 - scores.quality)))
    scores = _following(scores, clicks)
    is_coarse = scores.frame.step.max() > _COARSE
    foreground = fit_to_edges(scores, image, window) if is_coarse else scores.over(window) > 0
    pixels = np.floor(clicks[:, :2]).astype(int) - window[:2]
    inside = ((pixels >= 0) & (pixels < window.shape[::-1])).all(1)
    foreground[pixels[inside, 1], pixels[inside, 0]] = clicks[inside, 2] == POSITIVE
    return tidy(foreground, spared=pixels[inside])


def _following(scores: CropScores, clicks: Clicks) -> CropScores:
    """With a bump at each click that the logits contradict."""
    logits, size = scores.logits, scores.frame.size
    centres = (np.arange(size) + 0.5) / size
    for x, y, kind in scores.frame.prompt(clicks)[2:]:
        if 0 <= x < 1 and 0 <= y < 1:
            sign = 1 if kind == POSITIVE else -1
            shortfall = max(0, _CLICK_LOGIT - sign * logits[int(y * size), int(x * size)])
            bump = np.exp(-((centres[:, None] - y) ** 2 + (centres - x) ** 2) / (2 * _CLICK_RADIUS**2))
            logits = logits + (sign * shortfall * bump).astype(np.float32)
    return replace(scores, logits=logits)


def tidy(mask: Mask, spared: NDArray[Any]) -> Mask:
    """`mask`, changed in place to have no specks and no pinholes. The (N, 2) `spared` pixels keep theirs."""
    canvas = mask.view(np.uint8)
    contours, links = cv2.findContours(canvas, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    if len(contours) < 2:
        return mask
    is_hole = links[0, :, 3] >= 0
    # A contour runs through the centres of the object's pixels: inside a part's edge, and outside a hole's.
    rims = np.array([cv2.arcLength(contour, closed=True) / 2 for contour in contours])
    areas = np.array([cv2.contourArea(contour) for contour in contours]) + np.where(is_hole, -rims, rims) + 1
    total = np.count_nonzero(mask)
    small = np.where(is_hole, areas < max(_PINHOLE * total, 3), areas < min(max(_SPECK * total, 3), areas.max()))
    for index in sorted(np.flatnonzero(small).tolist(), key=lambda k: areas[k]):  # one may lie in another, which wins
        if all(cv2.pointPolygonTest(contours[index], point, measureDist=False) < 0 for point in spared.tolist()):
            cv2.drawContours(canvas, [contours[index]], 0, color=int(is_hole[index]), thickness=cv2.FILLED)
    return mask
