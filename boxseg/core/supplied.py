"""Checking the images and boxes that callers pass in memory."""

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from boxseg.core.errors import BoxsegError
from boxseg.core.images import as_rgb
from boxseg.core.records import Boxes, Pixels, fit_box


def supplied_image(image: ArrayLike | Image.Image) -> Pixels:
    if isinstance(image, Image.Image) and not image.mode.startswith(("I", "F")):
        image = image.convert("RGB")
    return as_rgb(np.asarray(image))


def supplied_boxes(boxes: ArrayLike, shape: tuple[int, ...]) -> Boxes:
    """(N, 4) corners in order and inside an image of that `shape`."""
    try:
        corners = np.atleast_2d(np.asarray(boxes, np.float64))
    except (TypeError, ValueError) as error:
        raise BoxsegError(f"boxes must be (N, 4) numbers, x0, y0, x1, y1: {error}") from error
    if not corners.size:
        return np.zeros((0, 4))
    if corners.shape[1:] != (4,) or not np.isfinite(corners).all():
        raise BoxsegError(f"boxes must be (N, 4) finite numbers, x0, y0, x1, y1; their shape is {corners.shape}")
    if corners.max() <= 1 < min(shape[:2]) and (corners % 1).any():
        raise BoxsegError("boxes must be in pixels, but all their coordinates lie between 0 and 1")
    fitted = [fit_box(row, shape) for row in corners.round(6).tolist()]
    if faults := [f"box {k} {cause}" for k, (_, cause) in enumerate(fitted, 1) if cause]:
        raise BoxsegError("; ".join(faults))
    return np.array([box for box, _ in fitted])
