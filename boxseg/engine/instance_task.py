"""Training a network to segment the object in a box (Khoreva et al., sections 5 and 6)."""

from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pytorch_lightning as pl

from boxseg.datamodules.instances import Instance, InstanceCrops, ValidationInstances
from boxseg.datamodules.truth import has_object_truth
from boxseg.engine.object_masks import (
    check_given_masks,
    count_instances,
    has_object_masks,
    training_instances,
    true_mask,
    weak_mask,
)
from boxseg.engine.relabelling import relabel_objects
from boxseg.engine.segmenter_task import SegmenterTask
from boxseg.engine.task import Job
from boxseg.engine.tracking import Tracker
from boxseg.io.images import read_sample, resize_image, resize_indices
from boxseg.labelgen.registry import create_generator
from boxseg.models.instance_module import InstanceModule
from boxseg.ops.box_crops import crop_one
from boxseg.store.label_folder import LabelFolder
from boxseg.structures.masks import compose
from boxseg.structures.records import Dataset, Sample
from boxseg.structures.scene import Scene
from boxseg.structures.sizes import shrunk


class InstanceTask(SegmenterTask):
    """An object's mask says nothing about other objects, so a label folder may cover only a part of the data."""

    def __init__(self, job: Job, init: Path | None) -> None:
        super().__init__(job, init)
        self.crop = partial(crop_one, size=job.recipe.model.image_size)
        check_given_masks(job)

    def has_truth(self, sample: Sample) -> bool:
        return has_object_masks(sample)

    def prepare(self, number: int) -> tuple[pl.LightningModule, tuple[Any, Any]]:
        instances = training_instances(self.job, self.supervised, labels=partial(self.labels, number))
        self.start_round(number)
        recipe = self.job.recipe
        crops = InstanceCrops(instances, self.crop, recipe.data)
        return InstanceModule(self.network, recipe.optimiser), (crops, self._validation)

    def examples(self) -> int:
        return count_instances(self.job, self.supervised)

    @cached_property
    def _validation(self) -> ValidationInstances | None:
        folder, dataset = self.validation_labels(), self.job.validation
        if not folder or not dataset:
            return None
        instances = []
        for sample in dataset.samples:
            own = folder.samples[sample.name]
            for box, weak in zip(sample.objects, own.objects, strict=True):
                truth = {"truth": partial(true_mask, sample, box)} if has_object_truth(sample, box) else {}
                instances.append(Instance(sample, box, {"boxes": partial(weak_mask, own, weak), **truth}))
        return ValidationInstances(instances, self.crop)

    def relabel(self, number: int, position: int) -> LabelFolder:
        return relabel_objects(self.relabelling(number, position, None))

    def show(self, folder: Path, tracker: Tracker, step: int) -> None:
        if count := self.job.recipe.wandb.overlays:
            generator, pictures = create_generator("box-net", {"model": folder}, device=self.job.device), []
            dataset: Dataset = self.job.validation or self.job.training[0]
            for sample in dataset.samples[:count]:
                image, shape = read_sample(sample), shrunk(sample.shape, 512)
                semantic = compose(sample, generator([Scene(image, sample.corners)])[0], dataset.classes)
                pictures.append((sample.name, resize_image(image, shape), resize_indices(semantic, shape)))
            tracker.log_overlays(pictures, dataset.classes, step)
