"""Masks for an image in memory."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from boxseg.core.supplied import supplied_boxes, supplied_image
from boxseg.core.threads import map_threads
from boxseg.core.windows import Mask
from boxseg.labelgen.base import Options, Scene
from boxseg.labelgen.registry import create_generator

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
    pixels = supplied_image(image)
    corners = supplied_boxes(boxes, pixels.shape)
    generator = _generator(method, Options(**options))
    # On a worker thread, as in `label`, so that both give the same masks.
    (masks,) = map_threads(lambda scene: generator([scene])[0], [Scene(pixels, corners)])
    return np.array([mask.full(pixels.shape) for mask in masks], bool).reshape(-1, *pixels.shape[:2])
