"""Masks for an image in memory."""

import os
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from boxseg.io.files import PathLike
from boxseg.io.supplied import supplied_boxes, supplied_clicks, supplied_image
from boxseg.io.threads import map_threads
from boxseg.labelgen.base import Generator, Options, Scene
from boxseg.labelgen.registry import check_options, create_generator, implied_method
from boxseg.structures.errors import BoxsegError
from boxseg.structures.windows import Mask


@lru_cache(maxsize=4)
def _generator(method: str | None, options: Options, *changes: int) -> Generator:
    """`changes` only keeps weights that were trained anew in the same place from being taken for the old ones."""
    method = method or implied_method(options)
    if method.startswith("box-sam"):
        check_options(method, options)
    return create_generator(method, options)


def _last_change(weights: PathLike | None) -> int:
    """When a model's file, or one in its folder, was last written."""
    files = [Path(weights), *Path(weights).glob("*.safetensors")] if weights else []
    return max((file.stat().st_mtime_ns for file in files if file.exists()), default=0)


def segment(
    image: ArrayLike | Image.Image,
    boxes: ArrayLike,
    method: str | None = None,
    *,
    clicks: Sequence[ArrayLike] | None = None,
    **options: Any,
) -> Mask:
    """One mask for each box.

    Args:
        image: A PIL image, or an (H, W), (H, W, 3) or (H, W, 4) array in RGB order.
        boxes: (N, 4) of `x0, y0, x1, y1` in pixels, 0-based, far edge exclusive.
        method: As for `label`; by default `box-sam`.
        clicks: For `box-sam`, one list for each box: `(x, y, 1)` is on the object, and `(x, y, 0)` is not.
        options: `device`, `seed`, `plain` and the other options of `label` that concern the method.

    Returns:
        (N, H, W) booleans: the sure foreground.
    """
    pixels = supplied_image(image)
    corners = supplied_boxes(boxes, pixels.shape)
    scene = Scene(pixels, corners, clicks=supplied_clicks(clicks, len(corners), pixels.shape))
    paths = {name: os.fspath(value) for name, value in options.items() if isinstance(value, os.PathLike)}
    chosen = Options(**options | paths)
    generator = _generator(method, chosen, _last_change(chosen.model), _last_change(chosen.boundaries))
    if scene.clicks and not generator.takes_clicks:
        raise BoxsegError(f"{method or 'this method'} takes no clicks; box-sam does")
    # On a worker thread, as in `label`, so that both give the same masks.
    (masks,) = map_threads(lambda scene: generator([scene])[0], [scene])
    return np.array([mask.full(pixels.shape) for mask in masks], bool).reshape(-1, *pixels.shape[:2])
