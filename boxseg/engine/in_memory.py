"""Masks for images and boxes that a caller holds in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from boxseg.engine.kept import kept
from boxseg.io.supplied import is_batch, is_detections, supplied_scene
from boxseg.io.threads import map_threads
from boxseg.labelgen.checked import CheckedGenerator
from boxseg.labelgen.registry import Method, create_generator, implied_method
from boxseg.structures.errors import BoxsegError
from boxseg.structures.instances import Instances
from boxseg.structures.masks import BoxMask
from boxseg.structures.rendering import Rendering
from boxseg.structures.scene import Scene


def for_each_image(name: str, values: Any, images: int) -> list[Any]:
    """The argument `name` of a call with a batch of so many `images`. None stands for None for each."""
    if values is None:
        return [None] * images
    is_list = isinstance(values, list | tuple) or getattr(values, "ndim", 0) > 0
    if not is_list or len(values) != images:
        raise BoxsegError(f"for a batch of {images} images, {name} must be a list with one item for each image")
    return list(values)


def instances_of(scene: Scene, masks: Sequence[BoxMask], boxes: Any) -> Instances:
    """`boxes` is what the caller gave for the scene. If that is supervision's `Detections`, its columns are kept."""
    instances = Instances(scene.boxes, scene.stacked(masks), class_names=tuple(scene.classes) or None)
    if is_detections(boxes):
        return replace(instances, scores=boxes.confidence, class_ids=boxes.class_id, detections=boxes)
    return instances


def _with_doubts(instances: Instances, scene: Scene, masks: Sequence[BoxMask]) -> Instances:
    """With each mask's quality and unsure part."""
    instances = replace(instances, quality=np.array([mask.quality for mask in masks], np.float64))
    if all(mask.unsure is None for mask in masks):
        return instances
    unsure = (np.zeros_like(mask.foreground) if mask.unsure is None else mask.unsure for mask in masks)
    return replace(instances, unsure=scene.stacked(map(BoxMask, (mask.window for mask in masks), unsure)))


def _load_generator(
    method: Method | None, options: Mapping[str, Any], device: str | None, seed: int
) -> CheckedGenerator:
    return create_generator(implied_method(options) if method is None else method, options, device=device, seed=seed)


def segment_images(
    image: Any,
    boxes: Any,
    *,
    clicks: Any,
    method: Method | None,
    options: Mapping[str, Any],
    rendering: Rendering,
    device: str | None,
    seed: int,
) -> Instances | list[Instances]:
    """The work of `boxseg.segment_instances`: a list for a batch of images, and otherwise one result."""
    if is_batch(image):
        columns = for_each_image("boxes", boxes, len(image)), for_each_image("clicks", clicks, len(image))
        items = list(zip(image, *columns, strict=True))
    else:
        items = [(image, boxes, clicks)]
    generator = kept(_load_generator, method, options, device, seed, method=method)

    def checked(item: tuple[Any, Any, Any]) -> Scene:
        try:
            return supplied_scene(*item, rendering)
        except BoxsegError as error:
            if not is_batch(image):
                raise
            number = next(number for number, each in enumerate(items, 1) if each is item)
            raise BoxsegError(f"image {number} of the batch: {error}") from error

    def segment(group: Sequence[tuple[Any, Any, Any]]) -> list[Instances]:
        scenes = [checked(item) for item in group]
        return [
            _with_doubts(instances_of(scene, masks, given), scene, masks)
            for scene, masks, (_, given, _) in zip(scenes, generator(scenes), group, strict=True)
        ]

    # On worker threads, as in `label`, so that both give the same masks. Groups of images fill a GPU's batches.
    groups = [items[start : start + generator.batch] for start in range(0, len(items), generator.batch)]
    results = [instances for group in map_threads(segment, groups) for instances in group]
    return results if is_batch(image) else results[0]
