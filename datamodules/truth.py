"""A data set's true masks: for scores and for fully supervised training, never for a generator."""

from collections.abc import Iterator

import numpy as np

from boxseg.core.errors import BoxsegError
from boxseg.core.masks import ClassImage, Mask, Window, decode, read_class_image, read_indices
from boxseg.core.records import Box, ClassMap, Sample
from boxseg.datamodules.formats.sbd import read_struct


def has_truth(sample: Sample) -> bool:
    """Whether a true class map can be had. That holds for an image known to show no object."""
    if sample.class_mask or sample.object_mask:
        return True
    return sample.annotated and all(isinstance(box.truth, list | dict) for box in sample.objects)


def true_objects(sample: Sample) -> tuple[Iterator[tuple[Box, Mask]], Mask | None]:
    """The boxes that have a true mask, each with it, and the void pixels."""
    if sample.object_mask:
        path = sample.object_mask
        indices = read_struct(path)[0] if path.suffix == ".mat" else read_indices(path, sample.shape)
        return ((box, indices == box.truth) for box in sample.objects), indices == 255
    return ((box, _decode(sample, box)) for box in sample.objects if isinstance(box.truth, list | dict)), None


def _decode(sample: Sample, box: Box) -> Mask:
    try:
        return decode(box.truth, sample.shape)
    except BoxsegError as error:
        raise BoxsegError(f"{sample.path}, annotation {box.id}: {error}") from error


def true_semantic(sample: Sample, classes: ClassMap) -> ClassImage:
    """The true class map. Where it is made from objects, crowds are ignore and the smaller box is in front."""
    if sample.class_mask and sample.class_mask.suffix == ".mat":
        return read_struct(sample.class_mask)[0].astype(classes.dtype)
    if sample.class_mask:
        return read_class_image(sample.class_mask, sample.shape, classes)
    semantic = np.zeros(sample.shape, classes.dtype)
    for box in sample.boxes:
        if box.crowd:
            region = _decode(sample, box) if box.truth else Window.of(box.corners, sample.shape).slices
            semantic[region] = classes.ignore_index
    objects, void = true_objects(sample)
    front = np.full(sample.shape, np.inf, np.float32)
    for box, mask in objects:
        visible = mask & (box.area <= front)
        semantic[visible], front[visible] = box.label, box.area
    if void is not None:
        semantic[void] = classes.ignore_index
    return semantic
