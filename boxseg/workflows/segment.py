"""Masks for an image in memory."""

from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from boxseg.core.errors import BoxsegError
from boxseg.core.images import as_rgb
from boxseg.core.masks import Mask
from boxseg.core.records import Box
from boxseg.datamodules.formats.listing import Entry, Problems, usable_boxes
from boxseg.labelgen.base import Options, Scene
from boxseg.labelgen.registry import create_generator
from boxseg.workflows.threads import map_threads

_generator = lru_cache(maxsize=4)(create_generator)


def segment(image: ArrayLike | Image.Image, boxes: ArrayLike, method: str = "grabcut+", **options: Any) -> Mask:
    """One mask for each box.

    Args:
        image: A PIL image, or an (H, W), (H, W, 3) or (H, W, 4) array in RGB order.
        boxes: (N, 4) of `x0, y0, x1, y1` in pixels, 0-based, far edge exclusive.
        method: As for `label`.
        options: `device`, `seed`, `plain` and the other options of `label` that concern the method.

    Returns:
        (N, H, W) booleans: the sure foreground.
    """
    if isinstance(image, Image.Image) and not image.mode.startswith(("I", "F")):
        image = image.convert("RGB")
    pixels = as_rgb(np.asarray(image))
    height, width = pixels.shape[:2]
    try:
        corners = np.atleast_2d(np.asarray(boxes, np.float64))
    except (TypeError, ValueError) as error:
        raise BoxsegError(f"boxes must be (N, 4) numbers, x0, y0, x1, y1: {error}") from error
    if not corners.size:
        return np.zeros((0, height, width), bool)
    if corners.shape[1:] != (4,) or not np.isfinite(corners).all():
        raise BoxsegError(f"boxes must be (N, 4) finite numbers, x0, y0, x1, y1; their shape is {corners.shape}")
    if corners.max() <= 1 < min(height, width) and (corners % 1).any():
        raise BoxsegError("boxes must be in pixels, but all their coordinates lie between 0 and 1")
    problems = Problems()
    entry = Entry(Path("the image"), "boxes", [Box(tuple(row), 1) for row in corners])
    usable = [box.corners for box in usable_boxes(entry, (height, width), count(), problems)]
    if len(usable) < len(corners):
        raise BoxsegError("; ".join(problem.cause for problem in problems if problem.severity != "note"))
    generator = _generator(method, Options(**options))
    # On a worker thread, as in `label`, so that both give the same masks.
    (masks,) = map_threads(lambda scene: generator([scene])[0], [Scene(pixels, np.array(usable))])
    return np.stack([mask.full((height, width)) for mask in masks])
