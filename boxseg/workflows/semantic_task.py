"""Training a segmenter in rounds: train, relabel, clean up, repeat (Khoreva et al., section 3.1)."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cached_property, partial, reduce
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor

from boxseg.core.errors import BoxsegError
from boxseg.core.images import read_image, resize_image
from boxseg.core.label_folder import LabelFolder, semantic_path
from boxseg.core.label_writer import Provenance
from boxseg.core.masks import BoxMask, ClassImage, read_class_image
from boxseg.core.recipe import shrunk
from boxseg.core.records import ClassMap, Dataset, Pixels, Sample
from boxseg.datamodules.semantic import Target, TrainingCrops, ValidationImages
from boxseg.datamodules.truth import has_truth, true_semantic
from boxseg.inference.semantic import SemanticPredictor
from boxseg.labelgen.base import Options
from boxseg.labelgen.clean_up import relabel
from boxseg.models.model_file import SemanticModel, load_model
from boxseg.models.segmenter import Segmenter
from boxseg.models.semantic_module import SemanticModule
from boxseg.workflows.data import log
from boxseg.workflows.folder_job import fill_folder
from boxseg.workflows.label import label_dataset
from boxseg.workflows.splits import fully_supervised
from boxseg.workflows.task import GROUND_TRUTH, Job, Task, labelled
from boxseg.workflows.threads import map_threads
from boxseg.workflows.tracking import Tracker

_FILL = 0.6  # the share of its box that a typical object fills
_RAREST = 0.004  # a class with fewer pixels than this share of the background's gets no more weight


class SemanticTask(Task):
    def __init__(self, job: Job, init: Path | None) -> None:
        super().__init__(job, init)
        recipe, datasets = job.recipe, job.training
        for dataset in datasets:
            dataset.require_boxes()
        self.classes = reduce(ClassMap.union, (dataset.classes for dataset in datasets))
        self.supervised = fully_supervised(datasets, recipe.true_masks, job.seed)
        if recipe.labels == GROUND_TRUTH:
            self.supervised = {sample.path for dataset in datasets for sample in dataset.samples}
        for sample in (sample for dataset in datasets for sample in dataset.samples):
            if sample.path in self.supervised and sample.annotated and not has_truth(sample):
                raise BoxsegError(f"{sample.path}: is to train on its true mask, but the data set has none for it")
        job.team.first(self._read_true_masks)
        for other in filter(None, [job.given_labels, job.validation]):
            if not (other.classes.indices_in(self.classes) > 0).any():
                where = other.path if isinstance(other, LabelFolder) else other.source
                raise BoxsegError(f"{where}: shares no class name with the training data")

        if init:
            description, weights = load_model(init, "semantic")
            start = SemanticModel.described_by(description)
            if (found := (start.network.architecture, start.network.encoder)) != (
                recipe.model.architecture,
                recipe.model.encoder,
            ):
                raise BoxsegError(
                    f"{init}: is {' on '.join(found)}, unlike the recipe's network; use the same --config"
                )
            self.network = Segmenter(recipe.model, len(self.classes), start.blueprint)
            self._adopt(init, start.classes, weights)
        else:
            self.network = Segmenter(recipe.model, len(self.classes))
        self._start = {key: value.clone() for key, value in self.network.state_dict().items()}
        model = SemanticModel(self.classes, recipe.model, self.network.body.blueprint, recipe.predict, recipe.crf)
        self.description = model.describe()

    def _read_true_masks(self) -> None:
        """So that a damaged one is reported now, and not hours later."""
        for dataset in filter(None, [*self.job.training, self.job.validation]):
            used = [
                s
                for s in dataset.samples
                if has_truth(s) and (dataset is self.job.validation or s.path in self.supervised)
            ]
            deque(map_threads(partial(true_semantic, classes=dataset.classes), used), maxlen=0)

    def _adopt(self, source: Path, classes: ClassMap, weights: dict[str, Tensor]) -> None:
        """Take another model's weights. Its classifier's rows are matched by class name."""
        own, table = self.network.state_dict(), classes.indices_in(self.classes)[: len(classes)]
        heads = {f"body.{name}." for name in self.network.body.classifiers}
        for key, value in own.items():
            other = weights.get(key)
            if other is not None and key.startswith(tuple(heads)) and other.shape[1:] == value.shape[1:]:
                rows, other_rows = (
                    value.unflatten(0, (len(self.classes), -1)),
                    other.unflatten(0, (len(classes), -1)),
                )
                rows[table[table >= 0]] = other_rows[table >= 0]
            elif other is not None and other.shape == value.shape:
                value.copy_(other)
            else:
                raise BoxsegError(f"{source}: is another network than the recipe's (see {key}); use the same --config")

    def prepare(self, number: int) -> tuple[pl.LightningModule, tuple[Any, Any]]:
        job, recipe = self.job, self.job.recipe
        examples = []
        for position, dataset in enumerate(job.training):
            weak = any(sample.path not in self.supervised for sample in dataset.samples)
            folder = (
                None if not weak else job.first_labels(position) if number == 1 else self._relabel(number, position)
            )
            from_labels = self._label_targets(folder, dataset) if folder else []
            examples += [
                (sample, truth if sample.path in self.supervised else from_labels[k])
                for k, (sample, truth) in enumerate(zip(dataset.samples, self._true_targets(dataset), strict=True))
            ]
        warm = number > 1 and recipe.warm_start
        self.network.load_state_dict(load_model(job.run.round(number - 1), "semantic")[1] if warm else self._start)
        module = SemanticModule(self.network.train(), self.classes, recipe.optimiser, self._class_weights())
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

    @cached_property
    def _validation(self) -> ValidationImages | None:
        """Whatever the training labels are, GrabCut+ makes the ones that pick checkpoints, so rounds compare."""
        job, dataset = self.job, self.job.validation
        if not dataset or not any(sample.objects for sample in dataset.samples):
            log.warning("there is no validation box, so the last checkpoint of the last round is the model")
            return None
        out = job.run.path / "validation-labels"
        label_dataset(dataset, out, "grabcut+", Options(job.device), job.team)
        # An image with no object has a true mask in any data set; that alone makes no figure.
        scored = any(has_truth(sample) for sample in dataset.samples if sample.objects)
        targets = zip(
            dataset.samples,
            self._label_targets(LabelFolder(out), dataset),
            self._true_targets(dataset),
            strict=True,
        )
        examples = [
            (s, {"boxes": weak} | ({"truth": true} if scored and has_truth(s) else {})) for s, weak, true in targets
        ]
        return ValidationImages(examples, job.recipe.model)

    def _relabel(self, number: int, position: int) -> LabelFolder:
        job, dataset = self.job, self.job.training[position]
        predictor = SemanticPredictor(job.run.round(number - 1), job.device)
        folder = job.first_labels(position)
        targets = self._label_targets(folder, dataset, dataset.classes)
        first = {sample.name: target for sample, target in zip(dataset.samples, targets, strict=True)}
        own = dataset.classes.indices_in(self.classes)[: len(dataset.classes)]

        def produce(items: Sequence[tuple[Sample, Pixels]]) -> Iterator[tuple[ClassImage, list[BoxMask]]]:
            for sample, image in items:
                scores = predictor.scores(image)[own]
                yield relabel(
                    sample,
                    image,
                    scores,
                    first[sample.name](),
                    dataset.classes,
                    job.recipe.clean_up,
                    job.recipe.crf,
                    labelled(folder, sample).objects,
                )

        settings = {"clean_up": asdict(job.recipe.clean_up), "crf": asdict(job.recipe.crf)}
        out = job.label_path(number, position)
        provenance = Provenance(f"round {number}", settings, job.seed, predictor.fingerprint)
        fill_folder(dataset, out, provenance, produce, job.team, inputs=lambda name: [first[name].path])
        return LabelFolder(out)

    def show(self, folder: Path, tracker: Tracker, step: int) -> None:
        if count := self.job.recipe.wandb.overlays:
            predictor = SemanticPredictor(folder, self.job.device)
            samples = (self.job.validation or self.job.training[0]).samples[:count]
            images = {s.name: resize_image(read_image(s.path, s.upright), shrunk(s.shape, 512)) for s in samples}
            tracker.log_overlays(
                [(name, image, predictor(image)) for name, image in images.items()], self.classes, step
            )
