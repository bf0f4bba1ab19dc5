"""Where a person would click to correct a mask."""

import cv2
import numpy as np
from numpy.random import Generator

from boxseg.ops.crop_frame import NEGATIVE, POSITIVE
from boxseg.structures.windows import Mask


def next_click(found: Mask, true: Mask, labelled: Mask, rng: Generator | None = None) -> tuple[float, float, int]:
    """The x, y and kind of a click at the deepest point of the mask's errors, as in Xu et al. (2016).

    With `rng`, it is at any point that is nearly as deep. A mask with no error gets a click that confirms it.
    """
    errors = [found & ~true & labelled, true & ~found]
    if not (errors[0].any() or errors[1].any()):
        errors = [~true, true]
    depths = np.stack([cv2.distanceTransform(np.pad(e, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1] for e in errors])
    place = rng.choice(np.flatnonzero(depths >= 0.7 * depths.max())) if rng else depths.argmax()
    missed, y, x = np.unravel_index(place, depths.shape)
    return float(x) + 0.5, float(y) + 0.5, POSITIVE if missed else NEGATIVE
