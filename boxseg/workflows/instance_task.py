"""Training a network to segment the object in a box (Khoreva et al., sections 5 and 6)."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pytorch_lightning as pl

from boxseg.core.errors import BoxsegError
from boxseg.core.images import read_image, resize_image, resize_indices
from boxseg.core.label_folder import LabelFolder
from boxseg.core.label_writer import Provenance, Result
from boxseg.core.masks import BoxMask, box_ious, compose
from boxseg.core.records import Box, Dataset, Pixels, Sample
from boxseg.core.run_lengths import decode_runs
from boxseg.core.sizes import shrunk
from boxseg.core.windows import Mask
from boxseg.datamodules.instances import Instance, InstanceCrops, ValidationInstances
from boxseg.datamodules.truth import has_object_truth, true_objects
from boxseg.labelgen.base import Options, Scene
from boxseg.labelgen.box_net import BoxNet
from boxseg.metrics.objects import match_boxes
from boxseg.models.instance_module import InstanceModule
from boxseg.ops.box_crops import crop_one
from boxseg.workflows.data import log
from boxseg.workflows.folder_job import fill_folder
from boxseg.workflows.segmenter_task import SegmenterTask
from boxseg.workflows.task import Job
from boxseg.workflows.tracking import Tracker

_LEAST_VISIBLE = 0.25  # of a mask; if less would be left, the smaller box is no occluder


def _weak_mask(sample: Sample, box: Box) -> tuple[Mask, Mask | None]:
    mask = LabelFolder.mask(sample, box)
    unsure = None if mask.unsure is None else BoxMask(mask.window, mask.unsure).full(sample.shape)
    return mask.full(sample.shape), unsure


def _visible_mask(sample: Sample, box: Box) -> tuple[Mask, Mask | None]:
    """Weak masks take in what stands in front of their object, and the masks of smaller boxes tell what that is."""
    foreground, unsure = _weak_mask(sample, box)
    visible, overlaps = foreground.copy(), box_ious(np.array([box.corners]), sample.corners)[0]
    for other in compress(sample.objects, overlaps > 0):
        if other.area < box.area:
            front = LabelFolder.mask(sample, other)
            visible[front.window.slices] &= ~front.foreground
    return visible if visible.sum() > _LEAST_VISIBLE * foreground.sum() else foreground, unsure


def _true_mask(sample: Sample, box: Box) -> tuple[Mask, Mask | None]:
    objects, void = true_objects(replace(sample, boxes=(box,)))
    return next(iter(objects))[1].full(sample.shape), void


class InstanceTask(SegmenterTask):
    """An object's mask says nothing about other objects, so a label folder may cover only a part of the data."""

    def __init__(self, job: Job, init: Path | None) -> None:
        super().__init__(job, init)
        self.crop = partial(crop_one, size=job.recipe.model.image_size)
        if folder := job.given_labels:
            covered = [s for data in job.training for s in data.samples if (own := folder.find(s)) and own.objects]
            if not covered:
                raise BoxsegError(f"{folder.path}: has no instance mask for any of the training images")
            for own in filter(None, map(folder.find, covered)):  # so that a damaged mask is reported now
                for box in own.objects:
                    decode_runs(box.truth.get("segmentation"), own.shape)
            log.info("%s has masks for %d of the training images", folder.path, len(covered))

    def has_truth(self, sample: Sample) -> bool:
        return all(has_object_truth(sample, box) for box in sample.objects)

    def prepare(self, number: int) -> tuple[pl.LightningModule, tuple[Any, Any]]:
        instances, weak = [], _visible_mask if self.job.recipe.clean_up.occlusion else _weak_mask
        for position, dataset in enumerate(self.job.training):
            folder = self.labels(number, position)
            for sample in dataset.samples:
                if sample.path in self.supervised:
                    instances += [
                        Instance(sample, b, {"train": partial(_true_mask, sample, b)}) for b in sample.objects
                    ]
                elif folder and (own := folder.find(sample)):
                    instances += [Instance(sample, b, {"train": partial(weak, own, b)}) for b in own.objects]
        self.start_round(number)
        recipe = self.job.recipe
        crops = InstanceCrops(instances, self.crop, recipe.data)
        return InstanceModule(self.network, recipe.optimiser), (crops, self._validation)

    def examples(self) -> int:
        folder = self.job.given_labels
        samples = [sample for dataset in self.job.training for sample in dataset.samples]
        owners = (folder.find(s) if folder and s.path not in self.supervised else s for s in samples)
        return sum(len(sample.objects) for sample in owners if sample)

    @cached_property
    def _validation(self) -> ValidationInstances | None:
        folder, dataset = self.validation_labels(), self.job.validation
        if not folder or not dataset:
            return None
        instances = []
        for sample in dataset.samples:
            own = folder.samples[sample.name]
            for box, weak in zip(sample.objects, own.objects, strict=True):
                truth = {"truth": partial(_true_mask, sample, box)} if has_object_truth(sample, box) else {}
                instances.append(Instance(sample, box, {"boxes": partial(_weak_mask, own, weak), **truth}))
        return ValidationInstances(instances, self.crop)

    def relabel(self, number: int, position: int) -> LabelFolder:
        """Masks never leave their boxes, so of the paper's clean-up only the reset of small segments applies."""
        job, dataset = self.job, self.job.training[position]
        generator, first = BoxNet(Options(job.device, model=job.run.round(number - 1))), job.first_labels(position)

        def produce(items: Sequence[tuple[Sample, Pixels]]) -> Iterator[Result]:
            for (sample, _), masks in zip(items, generator([Scene(im, s.corners) for s, im in items]), strict=True):
                if own := first.find(sample):
                    for k, match in match_boxes(sample.corners, own.corners).items():
                        earlier = first.mask(own, own.objects[match])
                        if (
                            masks[k].foreground.mean() < job.recipe.clean_up.min_area
                            and earlier.window == masks[k].window
                        ):
                            masks[k] = earlier
                yield Result(compose(sample, masks, dataset.classes), masks)

        settings, out = {"min_area": job.recipe.clean_up.min_area}, job.label_path(number, position)
        provenance = Provenance(f"round {number}", settings, job.seed, generator.weights())
        fill_folder(dataset, out, provenance, produce, job.team, generator.batch)
        return LabelFolder(out)

    def show(self, folder: Path, tracker: Tracker, step: int) -> None:
        if count := self.job.recipe.wandb.overlays:
            generator, pictures = BoxNet(Options(self.job.device, model=folder)), []
            dataset: Dataset = self.job.validation or self.job.training[0]
            for sample in dataset.samples[:count]:
                image, shape = read_image(sample.path, sample.upright), shrunk(sample.shape, 512)
                semantic = compose(sample, generator([Scene(image, sample.corners)])[0], dataset.classes)
                pictures.append((sample.name, resize_image(image, shape), resize_indices(semantic, shape)))
            tracker.log_overlays(pictures, dataset.classes, step)
