"""Partitions of images that a caller holds in memory."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from boxseg.engine.detections import DETECTOR_SCORE, NO_BOXES, check_min_score
from boxseg.engine.in_memory import for_each_image, instances_of
from boxseg.engine.kept import kept
from boxseg.engine.partitioning import GIVEN_SCORE, MaskSource, detection_masks, with_detected_masks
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
    if boxes is not None and detector:
        raise BoxsegError("a detector is for images without boxes; give either that or boxes")
    if unused := {"known", "detections"} & settings.keys():
        raise BoxsegError(f"the setting {min(unused)} is for `panoptic`; here, give the boxes that are known")
    if boxes is None and scores is not None:
        raise BoxsegError("scores are those of boxes, so give the boxes too")
    if is_batch(image):
        columns = for_each_image("boxes", boxes, len(image)), for_each_image("scores", scores, len(image))
        items = list(zip(image, *columns, strict=True))
    else:
        items = [(image, boxes, scores)]
    least = min_score if min_score is not None else DETECTOR_SCORE if boxes is None else GIVEN_SCORE
    arguments = config, settings, masks_from, options, least, device, seed
    partitioner, with_masks = kept(_load, *arguments, method=masks_from or settings.get("masks_from"))
    if boxes is None and not detector and partitioner.recipe.detections == NO_BOXES:
        items = [(each, [], None) for each, _, _ in items]
        boxes = []
    name = os.fspath(detector or partitioner.recipe.detector or DEFAULT_DETECTOR)
    network = kept(create_detector, name, device) if boxes is None else None

    def divide(item: tuple[Any, Any, Any]) -> PartitionedImage:
        scene = _detected(item[0], network, least) if network else _given(*item)
        used = [index for index, score in enumerate(scene.scores) if score >= least]
        (partition,) = partitioner(with_masks([scene.with_boxes(used)]))
        partition = replace(partition, detections=np.array([*used, -1], np.int64)[partition.detections])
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
