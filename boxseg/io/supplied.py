"""Checking the images, boxes and clicks that callers pass in memory."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from boxseg.io.files import PathLike, require_local
from boxseg.io.images import as_raster, read_image
from boxseg.structures import limits
from boxseg.structures.errors import BoxsegError
from boxseg.structures.records import Boxes, Clicks, Pixels, fit_box
from boxseg.structures.rendering import Raster, Rendering, render
from boxseg.structures.scene import Scene
from boxseg.structures.signatures import shortened

ImageLike = PathLike | Image.Image | ArrayLike
"""A file, a PIL image, or an array or a tensor of grey, RGB or RGBA values, with its channels first or last."""
_CHANNELS = (1, 3, 4)
_FEW_BANDS = 16  # an array whose first axis alone is this short has its bands there, as rasterio gives them


def _is_tensor(values: object) -> bool:
    return hasattr(values, "detach") and hasattr(values, "numpy")


def as_array(values: Any, dtype: Any = None) -> NDArray[Any]:
    """`np.asarray`, which also takes torch's tensors: on any device, with gradients, and in half precision."""
    if _is_tensor(values):
        values = (values.float() if values.is_floating_point() and values.element_size() < 4 else values).numpy(
            force=True
        )
    elif isinstance(values, list | tuple) and any(map(_is_tensor, values)):
        values = [as_array(each) for each in values]
    return np.asarray(values, dtype)


def is_batch(images: Any) -> bool:
    """Whether it is a list of images, or an array or a tensor of four dimensions."""
    if isinstance(images, list | tuple):
        return all(
            isinstance(each, str | os.PathLike | Image.Image) or getattr(each, "ndim", 0) >= 2 for each in images
        )
    return bool(getattr(images, "ndim", 0) == 4)


def _has_channels_first(shape: tuple[int, ...], is_tensor: bool, has_bands: bool) -> bool:
    """Where the shape allows both, a tensor has its channels first and an array last, as is usual for each."""
    if len(shape) != 3:
        return False
    if has_bands:
        return shape[0] < shape[2] if is_tensor else shape[0] <= _FEW_BANDS < shape[2]
    return shape[0] in _CHANNELS and (is_tensor or shape[2] not in _CHANNELS)


def supplied_image(image: ImageLike, rendering: Rendering | None = None) -> Pixels:
    """(H, W, 3) uint8 RGB. `rendering` is a model's or the user's; an array may have as many bands as that needs."""
    rendering = rendering or Rendering()
    if isinstance(image, str | os.PathLike):
        return read_image(require_local(image), rendering=rendering)
    if isinstance(image, Image.Image):
        return render(as_raster(image), rendering)
    try:
        values = as_array(image)
    except (TypeError, ValueError) as error:
        raise BoxsegError(f"an image must be a path, a PIL image, an array or a tensor: {error}") from error
    if values.dtype.kind not in "biuf":
        raise BoxsegError(
            f"an image must be a path, a PIL image, or an array or a tensor of numbers, not {shortened(image)}"
        )
    if _has_channels_first(values.shape, _is_tensor(image), bool(rendering.bands)):
        values = values.transpose(1, 2, 0)
    return render(Raster(values) if rendering.bands and values.ndim == 3 else as_raster(values), rendering)


def is_detections(boxes: object) -> bool:
    """Whether it is supervision's `Detections`, which boxseg does not import to tell."""
    return hasattr(boxes, "xyxy") and hasattr(boxes, "class_id")


def supplied_scores(scores: Any, boxes: int) -> list[float]:
    """One from 0 to 1 for each of so many `boxes`. None stands for certain boxes."""
    form = f"scores must be {boxes} numbers from 0 to 1, one for each box"
    try:
        values = np.ones(boxes) if scores is None else as_array(scores, np.float64)
    except (TypeError, ValueError) as error:
        raise BoxsegError(f"{form}: {error}") from error
    if values.shape != (boxes,) or not ((values >= 0) & (values <= 1)).all():
        raise BoxsegError(f"{form}, not {shortened(scores)}")
    return [float(value) for value in values]


def supplied_scene(
    image: ImageLike, boxes: Any, clicks: Sequence[ArrayLike] | None = None, rendering: Rendering | None = None
) -> Scene:
    """A caller's image, boxes and clicks, checked. `boxes` may be supervision's `Detections`."""
    pixels = supplied_image(image, rendering)
    corners = supplied_boxes(boxes.xyxy if is_detections(boxes) else boxes, pixels.shape)
    return Scene(
        pixels,
        corners,
        name=Path(image).stem if isinstance(image, str | os.PathLike) else "image",
        classes=[str(name) for name in boxes.data.get("class_name", ())] if is_detections(boxes) else (),
        clicks=supplied_clicks(clicks, len(corners), pixels.shape),
    )


def supplied_boxes(boxes: ArrayLike, shape: tuple[int, ...]) -> Boxes:
    """(N, 4) corners in order and inside an image of that `shape`."""
    try:
        corners = np.atleast_2d(as_array(boxes, np.float64))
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
        lists = [as_array(own, np.float64) for own in clicks]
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
