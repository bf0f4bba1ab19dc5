"""A data set's true masks: for scores and for fully supervised training, never for a generator."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxseg.datamodules.formats.sbd import read_struct
from boxseg.io.mask_files import read_class_image, read_indices, read_segments
from boxseg.io.run_lengths import Runs, decode_runs
from boxseg.structures.errors import BoxsegError
from boxseg.structures.masks import BoxMask, ClassImage, back_to_front
from boxseg.structures.records import Box, ClassMap, Sample
from boxseg.structures.windows import Mask, Window

Truth = tuple[Iterable[tuple[Box, BoxMask]], Mask | None]
"""The boxes that have a true mask, each with it, and the void pixels."""


def has_truth(sample: Sample) -> bool:
    """Whether a true class map can be had. That holds for an image known to show no object."""
    if sample.class_mask or sample.object_mask:
        return True
    return sample.annotated and all(isinstance(box.truth, list | dict) for box in sample.objects)


def has_object_truth(sample: Sample, box: Box) -> bool:
    return bool(sample.object_mask) or isinstance(box.truth, list | dict)


def true_index(box: Box) -> int:
    """The object's value in `object_indices`."""
    assert isinstance(box.truth, int)
    return box.truth


def object_indices(sample: Sample) -> tuple[NDArray[Any], int]:
    """The (H, W) map in which each box's `truth` is its object's value, and the value of void."""
    path = sample.object_mask
    assert path
    if sample.panoptic:
        return read_segments(path, sample.shape), 0
    return read_struct(path)[0] if path.suffix == ".mat" else read_indices(path, sample.shape), 255


def true_crowd(sample: Sample, box: Box) -> BoxMask:
    """A crowd's own mask, or else its box."""
    if sample.panoptic:
        return BoxMask.of(object_indices(sample)[0] == box.truth)
    if isinstance(box.truth, list | dict):
        return _decode(sample, box)
    window = Window.of(box.corners, sample.shape)
    return BoxMask(window, np.ones(window.shape, bool))


def true_objects(sample: Sample) -> Truth:
    boxes = sample.objects
    if sample.object_mask:
        indices, void = object_indices(sample)
        return ((box, BoxMask.of(indices == box.truth)) for box in boxes), indices == void
    return ((box, _decode(sample, box)) for box in boxes if isinstance(box.truth, list | dict)), None


def _runs(sample: Sample, box: Box) -> Runs:
    try:
        return decode_runs(box.truth, sample.shape)
    except BoxsegError as error:
        raise BoxsegError(f"{sample.path}, annotation {box.id}: {error}") from error


def _decode(sample: Sample, box: Box) -> BoxMask:
    runs = _runs(sample, box)
    window = runs.extent or Window(0, 0, 1, 1)
    return BoxMask(window, runs.mask(window))


def verify_truth(sample: Sample, classes: ClassMap) -> None:
    """Raises what `true_semantic` would, without painting what cannot fail."""
    if sample.class_mask or sample.object_mask:
        true_semantic(sample, classes)
    else:
        for box in (box for box in sample.boxes if isinstance(box.truth, list | dict)):
            _runs(sample, box)


def true_semantic(sample: Sample, classes: ClassMap, truth: Truth | None = None) -> ClassImage:
    """The true class map. Where it is made from objects, crowds are ignore and the smaller box is in front."""
    if sample.class_mask and sample.class_mask.suffix == ".mat":
        return read_struct(sample.class_mask)[0].astype(classes.dtype)
    if sample.class_mask:
        return read_class_image(sample.class_mask, sample.shape, classes)
    semantic = np.zeros(sample.shape, classes.dtype)
    for box in sample.boxes:
        if box.crowd:
            true_crowd(sample, box).paint(semantic, classes.ignore_index)
    objects, void = truth or true_objects(sample)
    for box, mask in back_to_front(objects):
        mask.paint(semantic, box.label)
    if void is not None:
        semantic[void] = classes.ignore_index
    return semantic
