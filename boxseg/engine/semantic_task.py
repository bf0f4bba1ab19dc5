"""Training a segmenter in rounds: train, relabel, clean up, repeat (Khoreva et al., section 3.1)."""

from collections import deque
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from numpy.typing import NDArray
from torch import Tensor

from boxseg.datamodules.semantic import Target, TrainingCrops, ValidationImages
from boxseg.datamodules.truth import has_truth, true_semantic
from boxseg.engine.labelling import label_dataset
from boxseg.engine.relabelling import relabel_classes
from boxseg.engine.segmenter_task import SegmenterTask
from boxseg.engine.task import Job, labelled
from boxseg.engine.tracking import Tracker
from boxseg.inference.semantic import SemanticPredictor
from boxseg.io.images import read_sample, resize_image
from boxseg.io.mask_files import read_class_image
from boxseg.io.threads import map_threads
from boxseg.labelgen.clean_up import with_hints
from boxseg.labelgen.registry import create_generator
from boxseg.models.semantic_module import SemanticModule
from boxseg.store.label_folder import LabelFolder
from boxseg.store.layout import semantic_path
from boxseg.structures.errors import BoxsegError
from boxseg.structures.records import ClassMap, Dataset
from boxseg.structures.sizes import shrunk

_FILL = 0.6  # the share of its box that a typical object fills
_RAREST = 0.004  # a class with fewer pixels than this share of the background's gets no more weight


def _hinted(second: Target, share: float, first: NDArray[np.int32]) -> NDArray[np.int32]:
    return with_hints(first, second(), share)


class SemanticTask(SegmenterTask):
    def __init__(self, job: Job, init: Path | None) -> None:
        super().__init__(job, init)
        for other in filter(None, [job.given_labels, job.validation]):
            if not (other.classes.indices_in(self.classes) > 0).any():
                where = other.path if isinstance(other, LabelFolder) else other.source
                raise BoxsegError(f"{where}: shares no class name with the training data")
        if folder := job.given_labels:  # so that a missing or damaged mask is reported now
            targets = [target for dataset in job.training for target in self._label_targets(folder, dataset)]
            job.team.on_rank_zero(lambda: deque(map_threads(Target.__call__, targets), maxlen=0))

    def prepare(self, number: int) -> tuple[pl.LightningModule, tuple[Any, Any]]:
        recipe, examples = self.job.recipe, []
        for position, dataset in enumerate(self.job.training):
            folder = self.labels(number, position)
            from_labels = self._label_targets(folder, dataset) if folder else []
            if folder and number == 1 and (others := self._second_opinion(position, self.classes)):
                share = recipe.clean_up.second_opinion
                from_labels = [
                    replace(target, amend=partial(_hinted, other, share))
                    for target, other in zip(from_labels, others, strict=True)
                ]
            examples += [
                (sample, truth if sample.path in self.supervised else from_labels[k])
                for k, (sample, truth) in enumerate(zip(dataset.samples, self._true_targets(dataset), strict=True))
            ]
        self.start_round(number)
        module = SemanticModule(self.network, self.classes, recipe.optimiser, self._class_weights())
        return module, (TrainingCrops(examples, recipe.model, recipe.data), self._validation)

    def _class_weights(self) -> Tensor:
        """In a short run, rare classes are hardly learnt unless they count for more."""
        shares = [0.0] * len(self.classes)
        for dataset in self.job.training:
            table = dataset.classes.indices_in(self.classes)
            for sample in dataset.samples:
                for box in sample.objects:
                    shares[table[box.label]] += _FILL * box.area / (sample.shape[0] * sample.shape[1])
        images = sum(len(dataset.samples) for dataset in self.job.training)
        shares[0] = max(images - sum(shares), images / 10)
        return (torch.tensor(shares) / shares[0]).clamp(min=_RAREST) ** -self.job.recipe.data.balance

    def _true_targets(self, dataset: Dataset) -> list[Target]:
        table = dataset.classes.indices_in(self.classes)
        return [
            Target(partial(true_semantic, sample, dataset.classes), table, sample.path) for sample in dataset.samples
        ]

    def _label_targets(self, folder: LabelFolder, dataset: Dataset, classes: ClassMap | None = None) -> list[Target]:
        table = folder.classes.indices_in(classes or self.classes)
        paths = [semantic_path(folder.path, labelled(folder, sample).name) for sample in dataset.samples]
        return [
            Target(partial(read_class_image, path, sample.shape, folder.classes), table, path)
            for path, sample in zip(paths, dataset.samples, strict=True)
        ]

    def _second_opinion(self, position: int, classes: ClassMap) -> list[Target]:
        """GrabCut+'s labels of a training set, if its first labels are SAM's."""
        job, dataset = self.job, self.job.training[position]
        if not job.recipe.clean_up.second_opinion or job.first_labels(position).manifest["method"] != "sam":
            return []
        out = job.label_path(1, position).with_suffix(".grabcut")
        label_dataset(dataset, out, create_generator("grabcut+", device=job.device, seed=job.seed), job.team)
        return self._label_targets(LabelFolder(out), dataset, classes)

    @cached_property
    def _validation(self) -> ValidationImages | None:
        folder, dataset = self.validation_labels(), self.job.validation
        if not folder or not dataset:
            return None
        # An image with no object has a true mask in any data set; that alone makes no figure.
        scored = any(has_truth(sample) for sample in dataset.samples if sample.objects)
        targets = zip(dataset.samples, self._label_targets(folder, dataset), self._true_targets(dataset), strict=True)
        examples = [
            (s, {"boxes": weak} | ({"truth": true} if scored and has_truth(s) else {})) for s, weak, true in targets
        ]
        return ValidationImages(examples, self.job.recipe.model)

    def relabel(self, number: int, position: int) -> LabelFolder:
        second = self.job.label_path(1, position).with_suffix(".grabcut")
        has_second = self._second_opinion(position, self.classes)
        return relabel_classes(self.relabelling(number, position, LabelFolder(second) if has_second else None))

    def show(self, folder: Path, tracker: Tracker, step: int) -> None:
        if count := self.job.recipe.wandb.overlays:
            predictor = SemanticPredictor(folder, self.job.device)
            samples = (self.job.validation or self.job.training[0]).samples[:count]
            images = {s.name: resize_image(read_sample(s), shrunk(s.shape, 512)) for s in samples}
            tracker.log_overlays(
                [(name, image, predictor(image)) for name, image in images.items()], self.classes, step
            )
