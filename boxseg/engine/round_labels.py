"""The labels that each round of a run trains and validates on. They are made in its folder when first needed."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from torch import nn

from boxseg.datamodules.labelled import LabelledImages
from boxseg.engine.data import log
from boxseg.engine.labelling import label_dataset
from boxseg.engine.recipes import offered_options
from boxseg.engine.relabelling import Relabelling
from boxseg.engine.tasks import TASKS
from boxseg.engine.team import Team
from boxseg.engine.training_data import TrainingData
from boxseg.labelgen.checked import CheckedGenerator
from boxseg.labelgen.clean_up import with_hints
from boxseg.labelgen.registry import create_generator
from boxseg.store.label_folder import LabelFolder
from boxseg.store.run_folder import VALIDATION_LABELS, RunFolder
from boxseg.structures.recipe import Recipe
from boxseg.structures.records import Dataset, Sample


def _hinted(
    first: LabelledImages,
    second: LabelledImages,
    table: NDArray[np.int32],
    share: float,
    sample: Sample,
    labels: NDArray[np.int32],
) -> NDArray[np.int32]:
    """An image's first `labels` with hints from the second opinion, other than where a person has reviewed them.

    `table` leads from the second opinion's classes to the model's.
    """
    assert first.labels and second.labels
    hinted = with_hints(labels, table.take(second.labels.semantic(second.require(sample))), share)
    reviewed = first.labels.reviewed_pixels(first.require(sample))
    return hinted if reviewed is None else np.where(reviewed, labels, hinted)


def _corrects(folder: LabelFolder, dataset: Dataset) -> bool:
    """Whether the folder has all of the data set's images, and edits of at least one."""
    if not folder.edited_images:
        return False
    found = [folder.find(sample) for sample in dataset.samples]
    return all(found) and any(own and own.name in folder.edited_images for own in found)


@dataclass(frozen=True, kw_only=True)
class RoundLabels:
    recipe: Recipe
    data: TrainingData
    run: RunFolder
    team: Team
    device: str | None
    seed: int
    custom_network: nn.Module | None
    """The user's own network, which the rounds' model files cannot be opened without."""

    def of_round(self, number: int) -> list[LabelledImages]:
        """The training sets with their labels: the first ones, or those that the round before's model gives."""
        if number == 1:
            return [self._with_hints(images, position) for position, images in enumerate(self.first)]
        folders = [images.labels and self._relabel(number, position) for position, images in enumerate(self.first)]
        return self.data.with_labels(folders)

    @cached_property
    def first(self) -> list[LabelledImages]:
        """The training sets with the given labels, or with those of the recipe's method."""
        return self.data.with_labels([self._first(position, each) for position, each in enumerate(self.data.training)])

    @cached_property
    def validation(self) -> LabelledImages | None:
        """The labels that pick checkpoints. One method makes them for the whole run, so that rounds compare.

        A person's corrections are better than any method, so a given folder that has some of these images' is used.
        """
        dataset = self.data.validation
        if not TASKS[self.recipe.task].relabel:
            return None
        if not dataset or not any(sample.objects for sample in dataset.samples):
            log.warning("there is no validation box, so the last checkpoint of the last round is the model")
            return None
        if (given := self.data.given_labels) and _corrects(given, dataset):
            return LabelledImages(dataset, given)
        generator = create_generator(self.recipe.validation_labels, device=self.device)
        return LabelledImages(dataset, self._label(dataset, self.run.path / VALIDATION_LABELS, generator))

    def _first(self, position: int, dataset: Dataset) -> LabelFolder | None:
        recipe = self.recipe
        if not self.data.needs_labels(dataset):
            return None
        if self.data.given_labels:
            return self.data.given_labels
        generator = create_generator(
            recipe.labels, recipe.label_options, device=self.device, seed=self.seed, offered=offered_options(recipe)
        )
        return self._label(dataset, self.run.labels(1, position), generator)

    def _label(self, dataset: Dataset, out: Path, generator: CheckedGenerator) -> LabelFolder:
        label_dataset(dataset, out, generator, self.team)
        return LabelFolder(out)

    def _second_opinion(self, position: int) -> LabelFolder | None:
        """GrabCut+'s labels of a training set, if its first labels are SAM's."""
        first, recipe = self.first[position], self.recipe
        is_sams = first.labels is not None and first.labels.manifest["method"] == "sam"
        if not (is_sams and recipe.task == "semantic" and recipe.clean_up.second_opinion):
            return None
        generator = create_generator("grabcut+", device=self.device, seed=self.seed)
        return self._label(first.dataset, self.run.labels(1, position).with_suffix(".grabcut"), generator)

    def _with_hints(self, images: LabelledImages, position: int) -> LabelledImages:
        if not (second := self._second_opinion(position)):
            return images
        table, share = second.classes.indices_in(self.data.classes), self.recipe.clean_up.second_opinion
        return replace(images, amend=partial(_hinted, images, LabelledImages(images.dataset, second), table, share))

    def _relabel(self, number: int, position: int) -> LabelFolder:
        first, relabel = self.first[position], TASKS[self.recipe.task].relabel
        assert relabel and first.labels
        job = Relabelling(
            number=number,
            dataset=first.dataset,
            model=self.run.round(number - 1),
            network=self.custom_network,
            first=first.labels,
            second_opinion=self._second_opinion(position),
            out=self.run.labels(number, position),
            clean_up=self.recipe.clean_up,
            crf=self.recipe.crf,
            team=self.team,
            device=self.device,
            seed=self.seed,
        )
        return relabel(job)
