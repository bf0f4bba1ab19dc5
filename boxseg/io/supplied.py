"""Checking the images, boxes and clicks that callers pass in memory."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from boxseg.io.images import as_raster
from boxseg.structures import limits
from boxseg.structures.errors import BoxsegError
from boxseg.structures.records import Boxes, Clicks, Pixels, fit_box
from boxseg.structures.rendering import Raster, Rendering, render


def supplied_image(image: ArrayLike | Image.Image, rendering: Rendering | None = None) -> Pixels:
    """`rendering` is a model's. An array may have as many bands as that needs."""
    rendering = rendering or Rendering()
    values = image if isinstance(image, Image.Image) else np.asarray(image)
    if rendering.bands and isinstance(values, np.ndarray) and values.ndim == 3:
        return render(Raster(values), rendering)
    return render(as_raster(values), rendering)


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


def supplied_clicks(clicks: Sequence[ArrayLike] | None, boxes: int, shape: tuple[int, ...]) -> list[Clicks]:
    """The clicks of each of so many `boxes` in an image of that `shape`; an empty list if there is no click at all."""
    if clicks is None:
        return []
    form = "clicks must be one list for each box, each of (x, y, 1) on the object or (x, y, 0) beside it"
    try:
        lists = [np.asarray(own, np.float64) for own in clicks]
    except (TypeError, ValueError) as error:
        raise BoxsegError(f"{form}: {error}") from error
    lists = [own if own.size else np.zeros((0, 3)) for own in lists]
    if len(lists) != boxes or any(own.shape[1:] != (3,) or not np.isin(own[:, 2], (0, 1)).all() for own in lists):
        raise BoxsegError(form)
    for x, y, _ in (click for own in lists for click in own):
        if not (0 <= x < shape[1] and 0 <= y < shape[0]):
            raise BoxsegError(f"the click at {x:g}, {y:g} lies outside the {shape[1]}×{shape[0]} image")
    if (most := max(map(len, lists), default=0)) > limits.CLICKS_PER_BOX:
        raise BoxsegError(f"a box has {most:,} clicks; the limit is {limits.CLICKS_PER_BOX}")
    return lists if most else []
