"""Bringing a coarse mask to the image's resolution, along the image's own edges."""

import cv2
import numpy as np
from numpy.typing import NDArray

from boxseg.io.images import resize_image
from boxseg.structures.jit import kernel
from boxseg.structures.records import Pixels
from boxseg.structures.windows import Mask, Window

_SHARP = 1.5  # pixels in a cell, below which interpolation is as good as any outline
_REACH = 4  # pixels; the band round the outline is half as wide on each side
_COLOUR = 12.0  # of 255: a neighbour this different counts a quarter
_INERTIA = 0.2


@kernel
def _snap(image: Pixels, level: NDArray[np.uint8], blurred: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Each pixel near the outline takes the side of the neighbours of like colour that are clear of the outline."""
    height, width = level.shape
    out = level.copy()
    for y in range(height):
        for x in range(width):
            if blurred[y, x] < 4 or blurred[y, x] > 251:
                continue
            votes = total = np.float32(0)
            for v in range(y - _REACH, y + _REACH + 1, 2):
                for u in range(x - _REACH, x + _REACH + 1, 2):
                    if 0 <= v < height and 0 <= u < width:
                        distance = np.float32(0)
                        for c in range(3):
                            distance += (np.float32(image[v, u, c]) - np.float32(image[y, x, c])) ** 2
                        weight = np.float32(1) / (np.float32(1) + distance * np.float32(_COLOUR**-2)) ** 2
                        side = np.float32(blurred[v, u]) * np.float32(1 / 127.5) - np.float32(1)
                        votes += weight * side * abs(side)
                        total += weight
            lean = votes / total + _INERTIA * (level[y, x] / 127.5 - 1)
            out[y, x] = min(max(127.5 + 1000 * lean, 0), 255)
    return out


def full_resolution(level: NDArray[np.uint8], image: Pixels, window: Window) -> Mask:
    """The mask of a window of `image`, from a coarse map in 0..255 that covers the window.

    The resolution doubles in steps. Each step decides only a band round the outline, so the work beyond
    resizing follows the outline's length.
    """
    cell = np.divide(window.shape, level.shape)
    if cell.max() <= _SHARP:
        return resize_image(level, window.shape) > 127
    # The context shows the background where the object meets the box.
    context = window.grown(_REACH / min(level.shape), image.shape)
    pyramid = [np.ascontiguousarray(image[context.slices])]
    while cell.max() > 2 * _SHARP:
        shape = np.where(cell > _SHARP, np.floor_divide(pyramid[-1].shape[:2], 2), pyramid[-1].shape[:2])
        cell *= shape / pyramid[-1].shape[:2]
        pyramid.append(resize_image(pyramid[-1], (shape[0], shape[1])))
    inner = window.within(context)
    top, left = np.divide(pyramid[-1].shape[:2], context.shape) * (inner.y0, inner.x0) + cell / 2 - 0.5
    level = np.asarray(
        cv2.warpAffine(level, np.array([[cell[1], 0, left], [0, cell[0], top]]), pyramid[-1].shape[1::-1])
    )
    for layer in reversed(pyramid):
        level = resize_image(level, layer.shape[:2])
        level = np.asarray(cv2.medianBlur(_snap(layer, level, cv2.blur(level, (_REACH + 1,) * 2)), 3))
    return level[inner.slices] > 127
