"""`boxseg.partition`: `panoptic` for images in memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from boxseg.api.command import PathLike, command

if TYPE_CHECKING:
    from boxseg.io.supplied import ImageLike
    from boxseg.labelgen.registry import Method


@command
def partition(
    image: ImageLike | Sequence[ImageLike],
    boxes: Any = None,
    *,
    scores: Any = None,
    detector: PathLike | None = None,
    min_score: float | None = None,
    masks_from: str | Method | None = None,
    masks_from_options: Mapping[str, Any] | None = None,
    config: PathLike = "default",
    settings: Mapping[str, Any] | None = None,
    device: str | None = None,
    seed: int = 0,
) -> Any:
    """Divide an image into known objects and unknown segments.

    boxseg's own networks stay loaded from one call to the next.

    Args:
        image: An image or a batch, as for `segment`.
        boxes: The known objects, as for `segment`; `[]` for none. Without it, a detector finds them.
        scores: (N,): the confidence in each box, from 0 to 1. By default that of supervision's `Detections`, or else 1.
        min_score: Boxes that score less get no segment. By default 0.3, or 0.5 for a detector's.
        masks_from: The labelling method that first turns all boxes into masks, as for `panoptic`.
        masks_from_options: The arguments of that method's generator.
        config: A recipe of `panoptic`, by its name or its file.
        settings: Changes to that recipe, such as `{"energy.region": 1000}`.

    Returns:
        A `PartitionedImage`, with `segments` of (H, W) numbers. For a batch, a list of them.

    Example:
        >>> result = boxseg.partition(skimage.data.coffee(), [[76, 17, 482, 390]])
        >>> cup = result.instances.masks[0]
    """
    from boxseg.engine.partitions_in_memory import partition_images

    return partition_images(
        image,
        boxes,
        scores=scores,
        detector=detector,
        min_score=min_score,
        masks_from=masks_from,
        options=masks_from_options or {},
        config=config,
        settings=settings or {},
        device=device,
        seed=seed,
    )
