"""The single objects that a box-to-mask network trains on, each with its weak or its true mask."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np

from boxseg.datamodules.instances import Instance
from boxseg.datamodules.truth import has_object_truth, true_objects
from boxseg.engine.data import log
from boxseg.engine.task import Job
from boxseg.store.label_folder import LabelFolder
from boxseg.store.objects import read_mask
from boxseg.structures.errors import BoxsegError
from boxseg.structures.masks import BoxMask, box_ious
from boxseg.structures.records import Box, Sample
from boxseg.structures.windows import Mask

_LEAST_VISIBLE = 0.25  # of a mask; if less would be left, the smaller box is no occluder


def weak_mask(sample: Sample, box: Box) -> tuple[Mask, Mask | None]:
    mask = read_mask(sample, box)
    unsure = None if mask.unsure is None else BoxMask(mask.window, mask.unsure).full(sample.shape)
    return mask.full(sample.shape), unsure


def _visible_mask(sample: Sample, box: Box) -> tuple[Mask, Mask | None]:
    """Weak masks take in what stands in front of their object, and the masks of smaller boxes tell what that is."""
    foreground, unsure = weak_mask(sample, box)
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


def check_given_masks(job: Job) -> None:
    """Decode every mask of the recipe's label folder once, so that a damaged one stops the run before it trains."""
    if not (folder := job.given_labels):
        return
    found = (folder.find(sample) for dataset in job.training for sample in dataset.samples)
    covered = [own for own in found if own and own.objects]
    if not covered:
        raise BoxsegError(f"{folder.path}: has no instance mask for any of the training images")
    for own in covered:
        for box in own.objects:
            read_mask(own, box)
    log.info("%s has masks for %d of the training images", folder.path, len(covered))


def count_instances(job: Job, supervised: set[Path]) -> int:
    """The length of `training_instances`, without making any label."""
    folder = job.given_labels
    samples = [sample for dataset in job.training for sample in dataset.samples]
    owners = (folder.find(s) if folder and s.path not in supervised else s for s in samples)
    return sum(len(sample.objects) for sample in owners if sample)


def training_instances(job: Job, supervised: set[Path], labels: Callable[[int], LabelFolder | None]) -> list[Instance]:
    """The `supervised` images have their true masks. `labels` gives the folder for the others of a training set."""
    instances, weak = [], _visible_mask if job.recipe.clean_up.occlusion else weak_mask
    for position, dataset in enumerate(job.training):
        folder = labels(position)
        for sample in dataset.samples:
            if sample.path in supervised:
                owner, read, classes = sample, true_mask, dataset.classes
            elif folder and (own := folder.find(sample)):
                owner, read, classes = own, weak, folder.classes
            else:
                continue
            instances += [
                Instance(sample, box, {"train": partial(read, owner, box)}, classes.names[box.label - 1])
                for box in owner.objects
            ]
    return instances
