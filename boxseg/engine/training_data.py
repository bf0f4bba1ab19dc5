"""The images that train and validate, read and checked before any long work."""

import os
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from pathlib import Path
from typing import Any

from boxseg.datamodules.labelled import LabelledImages
from boxseg.datamodules.objects import has_object_masks
from boxseg.datamodules.truth import has_truth, verify_truth
from boxseg.engine.data import log
from boxseg.engine.freshness import require_same_boxes
from boxseg.engine.splits import Selection, choose_images, fully_supervised
from boxseg.engine.team import Team
from boxseg.io.processes import map_cores
from boxseg.io.threads import map_threads
from boxseg.labelgen.registry import describe_generator, is_method, unknown_method
from boxseg.store.label_folder import LabelFolder
from boxseg.store.objects import read_mask
from boxseg.structures.errors import BoxsegError
from boxseg.structures.examples import ExampleSettings, Transform
from boxseg.structures.recipe import Recipe
from boxseg.structures.records import GROUND_TRUTH, ClassMap, Dataset, Problem
from boxseg.structures.registry import is_class_path
from boxseg.structures.rendering import Rendering, recorded_rendering


@dataclass(frozen=True, kw_only=True)
class TrainingData:
    training: list[Dataset]
    """One for each source."""
    validation: Dataset | None
    given_labels: LabelFolder | None
    """The user's label folder, where the labels are not made by a method."""
    supervised: frozenset[Path]
    """The images that train on their true masks."""

    @property
    def datasets(self) -> list[Dataset]:
        return [*self.training, self.validation] if self.validation else self.training

    @cached_property
    def classes(self) -> ClassMap:
        """Those of all training sets, joined by name."""
        return reduce(ClassMap.union, (dataset.classes for dataset in self.training))

    @property
    def rendering(self) -> Rendering:
        return next((each.rendering for each in self.training if each.rendering.record()), Rendering())

    @property
    def problems(self) -> tuple[Problem, ...]:
        return tuple(problem for dataset in self.datasets for problem in dataset.problems)

    def needs_labels(self, dataset: Dataset) -> bool:
        return any(sample.path not in self.supervised for sample in dataset.samples)

    def with_labels(self, folders: Sequence[LabelFolder | None]) -> list[LabelledImages]:
        """The training sets, each with its folder."""
        return [LabelledImages(*pair, self.supervised) for pair in zip(self.training, folders, strict=True)]

    def with_given_labels(self) -> list[LabelledImages]:
        return self.with_labels([self.given_labels] * len(self.training))

    def count_objects(self) -> int:
        """Those that train, counted without making any label."""
        count = 0
        for images in self.with_given_labels():
            for sample in images.dataset.samples:
                owner = images.find(sample) if images.labels and not images.is_supervised(sample) else sample
                count += len(owner.objects) if owner else 0
        return count

    def example_settings(self, recipe: Recipe, transform: Transform | None, compact: bool = False) -> ExampleSettings:
        if transform is not None and not callable(transform):
            raise BoxsegError(f"transform must be callable, as albumentations.Compose([...]) is, not {transform!r}")
        return ExampleSettings(
            classes=self.classes,
            model=recipe.model,
            data=recipe.data,
            transform=transform,
            occlusion=recipe.clean_up.occlusion,
            rendering=self.rendering,
            compact=compact,
        )


def open_labels(labels: Any, options: Mapping[str, Any]) -> LabelFolder | None:
    """The label folder that `labels` stands for; None for true masks, and for a generator, whose options it checks."""
    if isinstance(labels, str):
        is_generator = is_method(labels) or (is_class_path(labels) and not Path(labels).is_dir())
        is_generator &= not Path(labels, "manifest.json").is_file()
    else:
        is_generator = not isinstance(labels, os.PathLike)
    if is_generator:
        describe_generator(labels, options)
        return None
    if options:
        raise BoxsegError(f"label_options are for a method, but the labels are {os.fspath(labels)}")
    if labels == GROUND_TRUTH:
        return None
    if not Path(labels).is_dir():
        raise BoxsegError(
            f"--labels takes a method, a label folder or {GROUND_TRUTH}: {unknown_method(os.fspath(labels))}"
        )
    return labels if isinstance(labels, LabelFolder) else LabelFolder(Path(labels))


def read_training_data(
    selection: Selection,
    recipe: Recipe,
    *,
    seed: int,
    team: Team,
    run_record: Mapping[str, Any] | None = None,
    start_model: Mapping[str, Any] | None = None,
) -> TrainingData:
    """Read the sources, and check all that the recipe's task will read of them.

    The images are shown as the begun run, the given labels or the starting model had them, in that order.
    """
    folder = open_labels(recipe.labels, recipe.label_options)
    reading = selection.reading
    for record in (run_record, folder and folder.manifest, start_model):
        reading = reading.inheriting(recorded_rendering(record or {}))
    check = partial(require_same_boxes, folder) if folder else lambda _: None
    training, validation = team.on_rank_zero(
        lambda: choose_images(replace(selection, reading=reading), recipe.data, seed, check)
    )
    if recipe.labels == GROUND_TRUTH:
        supervised = {sample.path for dataset in training for sample in dataset.samples}
    else:
        supervised = fully_supervised(training, recipe.true_masks, seed)
    data = TrainingData(training=training, validation=validation, given_labels=folder, supervised=frozenset(supervised))
    team.on_rank_zero(lambda: _check(data, recipe))
    return data


def _check(data: TrainingData, recipe: Recipe) -> None:
    """Decode every mask once, so that a missing or damaged one stops the run before it trains."""
    if recipe.task == "boundary":
        if recipe.true_masks is not None or (data.supervised and any(d.format != "BSDS500" for d in data.training)):
            raise BoxsegError("true boundaries come from BSDS500; for other data, give --labels a method or a folder")
        return
    _check_true_masks(data, per_object=recipe.task != "semantic")
    if recipe.task == "semantic":
        _check_class_maps(data)
    elif data.given_labels:
        _check_objects(data, data.given_labels)


def _exhaust(results: Iterable[Any]) -> None:
    deque(results, maxlen=0)


def _check_true_masks(data: TrainingData, per_object: bool) -> None:
    has_mask = has_object_masks if per_object else has_truth
    for dataset in data.training:
        dataset.require_boxes()
        for sample in dataset.samples:
            if sample.path in data.supervised and sample.annotated and not has_mask(sample):
                raise BoxsegError(
                    f"{sample.path}: is to train on its true mask, but the data set has none for it; "
                    "--labels takes a method or a label folder instead"
                )
    for dataset in data.datasets:
        used = [sample for sample in dataset.samples if dataset is data.validation or sample.path in data.supervised]
        _exhaust(map_cores(partial(verify_truth, classes=dataset.classes), list(filter(has_truth, used))))


def _check_class_maps(data: TrainingData) -> None:
    for other in filter(None, [data.given_labels, data.validation]):
        if not (other.classes.indices_in(data.classes) > 0).any():
            where = other.path if isinstance(other, LabelFolder) else other.source
            raise BoxsegError(f"{where}: shares no class name with the training data")
    if folder := data.given_labels:
        records = [images.require(sample) for images in data.with_given_labels() for sample in images.dataset.samples]
        _exhaust(map_threads(folder.semantic, records))


def _check_objects(data: TrainingData, folder: LabelFolder) -> None:
    found = (folder.find(sample) for dataset in data.training for sample in dataset.samples)
    covered = [own for own in found if own and own.objects]
    if not covered:
        raise BoxsegError(f"{folder.path}: has no instance mask for any of the training images")
    _exhaust(read_mask(own, box) for own in covered for box in own.objects)
    log.info("%s has masks for %d of the training images", folder.path, len(covered))
