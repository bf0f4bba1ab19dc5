"""The single objects that a box-to-mask network trains on, each with its weak or its true mask."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from boxseg.datamodules.labelled import LabelledImages
from boxseg.datamodules.truth import has_object_truth, true_objects
from boxseg.store.objects import read_mask
from boxseg.structures.examples import IGNORE
from boxseg.structures.masks import BoxMask, box_ious, pair_boxes
from boxseg.structures.records import Box, Sample
from boxseg.structures.windows import Mask

_LEAST_VISIBLE = 0.25  # of a mask; if less would be left, the smaller box is no occluder
ReadMask = Callable[[], tuple[Mask, Mask | None]]
"""Reads an object's (H, W) foreground, and the pixels that are unsure or void."""


@dataclass(frozen=True)
class Instance:
    """One object of an image."""

    sample: Sample
    box: Box
    labels: dict[str, ReadMask]
    """Its masks: `train` for training, and `labels` and `truth` for validation."""
    class_name: str = ""

    def indices(self, name: str) -> NDArray[np.uint8]:
        """The named mask as (H, W) indices: 1 for the object, 0 for the rest, and 255 for ignore."""
        foreground, ignored = self.labels[name]()
        indices = foreground.astype(np.uint8)
        if ignored is not None:
            indices[ignored & ~foreground] = IGNORE
        return indices


def weak_mask(sample: Sample, box: Box) -> tuple[Mask, Mask | None]:
    mask = read_mask(sample, box)
    unsure = None if mask.unsure is None else BoxMask(mask.window, mask.unsure).full(sample.shape)
    return mask.full(sample.shape), unsure


def _visible_mask(sample: Sample, box: Box) -> tuple[Mask, Mask | None]:
    """Weak masks take in what stands in front of their object, and the masks of smaller boxes tell what that is."""
    foreground, unsure = weak_mask(sample, box)
    if box.state != "generated":  # a person has signed it off
        return foreground, unsure
    visible, overlaps = foreground.copy(), box_ious(np.array([box.corners]), sample.corners)[0]
    for other in compress(sample.objects, overlaps > 0):
        if other.area < box.area:
            front = read_mask(sample, other)
            visible[front.window.slices] &= ~front.foreground
    return visible if visible.sum() > _LEAST_VISIBLE * foreground.sum() else foreground, unsure


def true_mask(sample: Sample, box: Box) -> tuple[Mask, Mask | None]:
    objects, void = true_objects(replace(sample, boxes=(box,)))
    return next(iter(objects))[1].full(sample.shape), void


def has_object_masks(sample: Sample) -> bool:
    return all(has_object_truth(sample, box) for box in sample.objects)


def training_instances(sets: Sequence[LabelledImages], occlusion: bool = False) -> list[Instance]:
    """An object's mask says nothing about other objects, so a label folder may cover only a part of the images."""
    instances, weak = [], _visible_mask if occlusion else weak_mask
    for images in sets:
        for sample in images.dataset.samples:
            if images.is_supervised(sample):
                owner, read, classes = sample, true_mask, images.dataset.classes
            elif images.labels and (own := images.find(sample)):
                owner, read, classes = own, weak, images.labels.classes
            else:
                continue
            instances += [
                Instance(sample, box, {"train": partial(read, owner, box)}, classes.names[box.label - 1])
                for box in owner.objects
            ]
    return instances


def validation_instances(sets: Sequence[LabelledImages]) -> list[Instance]:
    """Each object, with its label and its true mask where it has them."""
    return [
        each for images in sets for sample in images.dataset.samples for each in _scored(sample, images.find(sample))
    ]


def _scored(sample: Sample, own: Sample | None) -> Iterator[Instance]:
    """People may have added objects to the label folder's record `own`, or taken some out."""
    labelled = dict(enumerate(own.objects)) if own else {}
    matches = pair_boxes(sample.corners, own.corners) if own else {}
    for index, box in enumerate(sample.objects):
        masks: dict[str, ReadMask] = {}
        if own and index in matches:
            masks["labels"] = partial(weak_mask, own, labelled.pop(matches[index]))
        if has_object_truth(sample, box):
            masks["truth"] = partial(true_mask, sample, box)
        yield Instance(sample, box, masks)
    for box in labelled.values():
        assert own
        yield Instance(sample, box, {"labels": partial(weak_mask, own, box)})
