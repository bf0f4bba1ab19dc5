"""`boxseg.segment` and `boxseg.segment_instances`: masks for images in memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from boxseg.api.command import command, generator_options

if TYPE_CHECKING:
    from boxseg.io.supplied import ImageLike
    from boxseg.labelgen.registry import Method


@command
def segment(
    image: ImageLike | Sequence[ImageLike], boxes: Any, method: str | Method | None = None, **options: Any
) -> Any:
    """One mask for each box.

    It takes the same arguments as `segment_instances`, and gives only the masks.

    Args:
        image: A path, a PIL image, an array or a tensor, in RGB order; or a batch of them.
        boxes: (N, 4) of `x0, y0, x1, y1` in pixels from 0, with the far edge exclusive; or supervision's `Detections`.
            For a batch, one of those for each image.
        method: As for `label`; by default box-sam.
        options: `clicks`, `device`, `seed`, and the arguments of the method's generator, such as `model` or `plain`.

    Returns:
        (N, H, W) booleans: the sure foreground. For a batch, a list of such arrays.

    Example:
        >>> boxseg.segment(skimage.data.coffee(), [[76, 17, 482, 390]]).shape
        (1, 400, 600)
    """
    found = segment_instances(image, boxes, method, **options)
    return [instances.masks for instances in found] if isinstance(found, list) else found.masks


@command
def segment_instances(
    image: ImageLike | Sequence[ImageLike],
    boxes: Any,
    method: str | Method | None = None,
    *,
    clicks: Any = None,
    bands: Sequence[int] | None = None,
    levels: Sequence[float] | None = None,
    page: int | None = None,
    device: str | None = None,
    seed: int = 0,
    **options: Any,
) -> Any:
    """One mask for each box, with its quality.

    boxseg's own networks stay loaded from one call to the next.

    Args:
        image: A path, a PIL image, an array or a tensor, in RGB order. Its channels come first or last, and its values
            are uint8, or floats from 0 to 1. A batch is a list of those, or an array or a tensor of four dimensions.
        boxes: (N, 4) of `x0, y0, x1, y1` in pixels from 0, with the far edge exclusive; or supervision's `Detections`.
            For a batch, one of those for each image.
        method: As for `label`; by default box-sam.
        clicks: For box-sam, one list for each box: `(x, y, 1)` is on the object, and `(x, y, 0)` is not. For a batch,
            such lists, or None, for each image.
        options: The arguments of the method's generator, such as `model` or `plain`.

    Returns:
        `Instances`, with `masks` of (N, H, W) booleans and `quality` of (N,). For a batch, a list of them.

    Example:
        >>> instances = boxseg.segment_instances("street.jpg", [[120, 80, 340, 210]])
        >>> detections = instances.to_supervision()
    """
    from boxseg.engine.in_memory import segment_images
    from boxseg.structures.rendering import Rendering

    return segment_images(
        image,
        boxes,
        clicks=clicks,
        method=method,
        options=generator_options(options),
        rendering=Rendering.of(bands, levels, page),
        device=device,
        seed=seed,
    )
