"""`grabcut`: OpenCV's GrabCut (Rother et al., 2004), the baseline."""

from typing import Any

import cv2
import numpy as np

from boxseg.labelgen.base import Generator
from boxseg.structures.masks import BoxMask, inscribed_ellipse
from boxseg.structures.records import Pixels
from boxseg.structures.scene import Scene
from boxseg.structures.windows import Mask, Window

ROUNDS = 5
MARGIN = 0.4  # share of the box's size on each side that is the background sample


def opencv_grabcut(image: Pixels, window: Window, seed: int = 0) -> Mask:
    """OpenCV's own answer for a window; it is often empty."""
    context = window.grown(MARGIN, image.shape)
    inside = window.within(context).slices
    state = np.full(context.shape, cv2.GC_BGD, np.uint8)
    state[inside] = cv2.GC_PR_FGD
    if context == window:  # a box of the whole image leaves no background, so its rim stands in
        state[[0, -1]] = state[:, [0, -1]] = cv2.GC_PR_BGD
    if not 0 < np.count_nonzero(state & 1) < state.size:
        return np.zeros(window.shape, bool)
    cv2.setRNGSeed(seed % (1 << 31))
    pixels = np.ascontiguousarray(image[context.slices])
    cv2.grabCut(pixels, state, (0, 0, 0, 0), np.zeros((1, 65)), np.zeros((1, 65)), ROUNDS, cv2.GC_INIT_WITH_MASK)
    return np.asarray(state[inside] & 1, bool)


class GrabCut(Generator):
    """OpenCV's GrabCut, started from the box."""

    forkable = True
    holds_gil = False

    def setup(self, device: str | None, seed: int) -> None:
        self.seed = seed

    def mask(self, scene: Scene, window: Window) -> BoxMask:
        foreground = opencv_grabcut(scene.image, window, self.seed)
        return BoxMask(window, foreground if foreground.any() else inscribed_ellipse(window.shape))

    def settings(self) -> dict[str, Any]:
        return {"rounds": ROUNDS, "margin": MARGIN}
