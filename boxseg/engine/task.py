"""What `train` needs from a kind of model, and what all kinds share."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import pytorch_lightning as pl

from boxseg.datamodules import truth
from boxseg.engine.labelling import label_dataset
from boxseg.engine.splits import fully_supervised
from boxseg.engine.team import Team
from boxseg.engine.tracking import Tracker
from boxseg.io.processes import map_cores
from boxseg.labelgen.registry import create_generator, is_method, unknown_method
from boxseg.store.label_folder import LabelFolder
from boxseg.store.run_folder import RunFolder
from boxseg.structures.digests import digest
from boxseg.structures.errors import BoxsegError
from boxseg.structures.recipe import Recipe
from boxseg.structures.records import Dataset, Sample

GROUND_TRUTH = "ground-truth"


def given_labels(recipe: Recipe) -> LabelFolder | None:
    """The label folder that the recipe names, if it names one."""
    labels = recipe.labels
    if labels == GROUND_TRUTH or (is_method(labels) and not Path(labels, "manifest.json").is_file()):
        return None
    if not Path(labels).is_dir():
        raise BoxsegError(f"--labels takes a method, a label folder or {GROUND_TRUTH}: {unknown_method(labels)}")
    return LabelFolder(Path(labels))


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    training: list[Dataset]
    validation: Dataset | None
    run: RunFolder
    team: Team
    device: str | None
    seed: int
    given_labels: LabelFolder | None
    _first_labels: dict[int, LabelFolder] = field(default_factory=dict)

    def label_fingerprint(self) -> str:
        folder = self.given_labels
        return folder.fingerprint if folder else self.recipe.labels

    def label_path(self, number: int, position: int) -> Path:
        """Where a round keeps the labels of one of the training sets."""
        return self.run.round(number) / (f"labels-{position + 1}" if position else "labels")

    def first_labels(self, position: int) -> LabelFolder:
        """The labels of round 1, made now if need be."""
        if self.given_labels:
            return self.given_labels
        if position not in self._first_labels:
            recipe, out = self.recipe, self.label_path(1, position)
            offered = {"plain": recipe.plain, "boundaries": recipe.boundaries}
            generator = create_generator(recipe.labels, device=self.device, seed=self.seed, offered=offered)
            label_dataset(self.training[position], out, generator, self.team)
            self._first_labels[position] = LabelFolder(out)
        return self._first_labels[position]


def labelled(folder: LabelFolder, sample: Sample) -> Sample:
    if found := folder.find(sample):
        return found
    raise BoxsegError(
        f"{folder.path}: has no mask for {sample.path}; label all training images, or choose them with --split"
    )


class Task(ABC):
    description: dict[str, Any]
    """What the model's file says about it."""

    def __init__(self, job: Job, init: Path | None) -> None:
        """Checks what can be checked before any long work. `init` holds starting weights."""
        self.job = job
        self.supervised = fully_supervised(job.training, job.recipe.true_masks, job.seed)
        """The images that train on their true masks."""
        if job.recipe.labels == GROUND_TRUTH:
            self.supervised = {sample.path for dataset in job.training for sample in dataset.samples}

    def check_masks(self, has_truth: Callable[[Sample], bool]) -> None:
        """Every training set must have boxes, and every image that trains on its true mask must have one."""
        for dataset in self.job.training:
            dataset.require_boxes()
        for sample in (sample for dataset in self.job.training for sample in dataset.samples):
            if sample.path in self.supervised and sample.annotated and not has_truth(sample):
                raise BoxsegError(
                    f"{sample.path}: is to train on its true mask, but the data set has none for it; "
                    "--labels takes a method or a label folder instead"
                )
        self.job.team.on_rank_zero(self._read_true_masks)

    def _read_true_masks(self) -> None:
        """Decode every true mask once, so that a damaged one stops the run before it trains."""
        for dataset in filter(None, [*self.job.training, self.job.validation]):
            used = [
                s
                for s in dataset.samples
                if truth.has_truth(s) and (dataset is self.job.validation or s.path in self.supervised)
            ]
            deque(map_cores(partial(truth.verify_truth, classes=dataset.classes), used), maxlen=0)

    def is_supervised(self, position: int) -> bool:
        """Whether all images of one of the training sets train on true masks."""
        return all(sample.path in self.supervised for sample in self.job.training[position].samples)

    def first_labels(self, position: int) -> LabelFolder | None:
        """The labels of round 1 for one of the training sets; None if it needs none."""
        return None if self.is_supervised(position) else self.job.first_labels(position)

    def files(self) -> list[Path]:
        """The images and masks that training reads."""
        job = self.job
        samples = [sample for dataset in filter(None, [*job.training, job.validation]) for sample in dataset.samples]
        masks = [path for s in samples if s.path in self.supervised for path in (s.class_mask, s.object_mask) if path]
        weak = sorted(job.given_labels.path.glob("semantic/**/*.png")) if job.given_labels else []
        return [*(sample.path for sample in samples), *masks, *weak]

    def true_codes(self) -> list[Any]:
        """The true masks that training reads from the annotations themselves."""
        samples = (
            sample for dataset in self.job.training for sample in dataset.samples if sample.path in self.supervised
        )
        return [digest([box.truth for box in sample.boxes]) for sample in samples]

    def examples(self) -> int:
        """How many there are in an epoch."""
        return sum(len(dataset.samples) for dataset in self.job.training)

    @abstractmethod
    def prepare(self, number: int) -> tuple[pl.LightningModule, tuple[Any, Any]]:
        """A round's module, with its training examples and its validation examples or None."""

    def show(self, folder: Path, tracker: Tracker, step: int) -> None:  # noqa: B027
        """Log pictures made by the model of the round in `folder`."""
