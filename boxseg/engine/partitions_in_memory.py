"""Partitions of images that a caller holds in memory."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from boxseg.engine.detections import DETECTOR_SCORE, check_min_score
from boxseg.engine.in_memory import for_each_image, instances_of
from boxseg.engine.kept import kept
from boxseg.engine.partitioning import MaskSource, detection_masks, with_detected_masks
from boxseg.engine.recipes import load_panoptic_recipe
from boxseg.inference.detectors import DEFAULT_DETECTOR, Detector, create_detector
from boxseg.inference.panoptic.partitioner import Partitioner
from boxseg.io.files import PathLike
from boxseg.io.supplied import as_array, is_batch, is_detections, supplied_scene, supplied_scores
from boxseg.io.threads import map_threads
from boxseg.labelgen.registry import Method
from boxseg.structures.errors import BoxsegError
from boxseg.structures.instances import PartitionedImage
from boxseg.structures.masks import BoxMask
from boxseg.structures.scene import Scene
from boxseg.viz.partitions import partition_overlay


def _load(
    config: PathLike,
    settings: Mapping[str, Any],
    masks_from: Method | None,
    options: Mapping[str, Any],
    min_score: float,
    device: str | None,
    seed: int,
) -> tuple[Partitioner, MaskSource]:
    recipe = load_panoptic_recipe(os.fspath(config), settings)
    masks = MaskSource.chosen(recipe, masks_from, options).set_up(device, seed)
    return Partitioner(recipe, device, seed, min_score), masks


def _detected(image: Any, detector: Detector, min_score: float) -> Scene:
    pixels = supplied_scene(image, []).image
    found = list(detector(pixels, min_score))
    scene = Scene(
        pixels,
        np.array([box.corners for box in found], np.float64).reshape(-1, 4),
        classes=[detector.classes.titles[box.label] for box in found],
        scores=[box.score or 0.0 for box in found],
    )
    return with_detected_masks(scene, found)


def _given(image: Any, boxes: Any, scores: Any) -> Scene:
    """supervision's `Detections` bring their own scores and masks."""
    scene, masks = supplied_scene(image, boxes), None
    if is_detections(boxes):
        scores, masks = boxes.confidence if scores is None else scores, boxes.mask
    scene = replace(scene, scores=supplied_scores(scores, len(scene.boxes)))
    if masks is None:
        return scene
    masks = as_array(masks, bool)
    if masks.shape[1:] != scene.shape:
        raise BoxsegError(f"the detections' masks have the shape {masks.shape[1:]}, but the image {scene.shape}")
    return replace(scene, masks=[BoxMask.of(mask) if mask.any() else None for mask in masks])


def partition_images(
    image: Any,
    boxes: Any,
    *,
    scores: Any,
    detector: PathLike | None,
    min_score: float | None,
    masks_from: Method | None,
    options: Mapping[str, Any],
    config: PathLike,
    settings: Mapping[str, Any],
    device: str | None,
    seed: int,
) -> PartitionedImage | list[PartitionedImage]:
    """The work of `boxseg.partition`: a list for a batch of images, and otherwise one result."""
    check_min_score(min_score)
    if boxes is not None and (detector or min_score is not None):
        raise BoxsegError("detector and min_score are for images without boxes; give either those or boxes")
    if boxes is None and scores is not None:
        raise BoxsegError("scores are those of boxes, so give the boxes too")
    if is_batch(image):
        columns = for_each_image("boxes", boxes, len(image)), for_each_image("scores", scores, len(image))
        items = list(zip(image, *columns, strict=True))
    else:
        items = [(image, boxes, scores)]
    least = 0.0 if boxes is not None else DETECTOR_SCORE if min_score is None else min_score
    partitioner, with_masks = kept(_load, config, settings, masks_from, options, least, device, seed)
    name = os.fspath(detector or partitioner.recipe.detector or DEFAULT_DETECTOR)
    network = kept(create_detector, name, device) if boxes is None else None

    def divide(item: tuple[Any, Any, Any]) -> PartitionedImage:
        (scene,) = with_masks([_detected(item[0], network, least) if network else _given(*item)])
        (partition,) = partitioner([scene])
        instances = instances_of(scene, detection_masks(scene, partition), item[1])
        names = scene.classes or [str(index) for index in range(len(scene.boxes))]
        return PartitionedImage(
            segments=partition.segments,
            detections=partition.detections,
            instances=replace(instances, scores=np.array(scene.scores, np.float64)),
            overlay=partition_overlay(scene.image, partition, names),
        )

    results = list(map_threads(divide, items))
    return results if is_batch(image) else results[0]
