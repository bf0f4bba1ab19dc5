"""The public LightningDataModules: from a data set's boxes and their labels to a task's batches.

They are here, and not in `datamodules/` with the examples and the loaders, because they can run a generator.
"""

import os
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from boxseg.datamodules.examples import Examples, TrainingExamples
from boxseg.datamodules.labelled import LabelledImages
from boxseg.datamodules.loaders import Loaders
from boxseg.datamodules.semantic import class_weights
from boxseg.engine.data import log
from boxseg.engine.labelling import label_dataset
from boxseg.engine.recipes import build_recipe, flatten
from boxseg.engine.splits import Selection, choose_test_images
from boxseg.engine.tasks import TASKS
from boxseg.engine.team import Team
from boxseg.engine.training_data import open_labels, read_training_data
from boxseg.io.files import PathLike
from boxseg.labelgen.registry import DEFAULT_METHOD, create_generator, describe_generator
from boxseg.store.label_folder import LabelFolder
from boxseg.structures.digests import digest
from boxseg.structures.errors import BoxsegError
from boxseg.structures.examples import ClassNames, Transform
from boxseg.structures.reading import Reading
from boxseg.structures.records import GROUND_TRUTH, Dataset

_LABELS_FOLDER = "boxseg_labels"
_SAVED = {"batch_size", "image_size", "crop_size", "seed"}
_USED = ("data.", "label_options.", "true_masks", "clean_up.occlusion", "model.architecture")
"""The settings of a recipe that concern the data."""


class BoxDataModule(Loaders):
    """The base of boxseg's DataModules, which all take the arguments that `SemanticDataModule` describes."""

    task: ClassVar[str]
    defaults: ClassVar[dict[str, Any]]
    """The task's settings, with a recipe's keys."""

    def __init__(
        self,
        source: PathLike | Sequence[PathLike],
        images: PathLike | None = None,
        labels: Any = DEFAULT_METHOD,
        batch_size: int = 8,
        image_size: int | None = None,
        transform: Transform | None = None,
        *,
        crop_size: int | None = None,
        num_workers: int | None = None,
        split: str | None = None,
        val_split: str | None = None,
        val_data: PathLike | None = None,
        val_labels: Any = None,
        test_split: str | None = None,
        leave_out: PathLike | None = None,
        unannotated: str | None = None,
        format: Any = None,
        columns: str | None = None,
        bands: Sequence[int] | None = None,
        levels: Sequence[float] | None = None,
        page: int | None = None,
        labels_dir: PathLike | None = None,
        seed: int = 0,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        if unused := [key for key in flatten(settings or {}) if not key.startswith(_USED)]:
            raise BoxsegError(f"a DataModule has no setting {unused[0]}; it takes {', '.join(_USED)}")
        named = {
            "labels": labels,
            "data.batch_size": batch_size,
            "data.crop_size": crop_size,
            "data.workers": num_workers,
            "model.image_size": image_size,
            "model.square": False if crop_size else None,
        }
        given = {key: value for key, value in named.items() if value is not None}
        self._recipe = build_recipe(type(self).__name__, {"task": self.task} | self.defaults | given, settings or {})
        super().__init__(self._recipe.data.batch_size, self._recipe.data.workers, seed)
        self._selection = Selection(
            sources=[source] if isinstance(source, str | os.PathLike) else list(source),
            split=split,
            val_split=val_split,
            val_data=val_data,
            images=images,
            unannotated=unannotated,
            leave_out=leave_out,
            reading=Reading.of(format, columns, bands, levels, page),
        )
        self._data = read_training_data(self._selection, self._recipe, seed=seed, team=Team())
        self._fingerprints: dict[Path, str] = {}
        self._watch(self._data.given_labels)
        self._examples = self._data.example_settings(self._recipe, transform)
        self._val_labels, self._test_split, self._labels_dir = val_labels, test_split, labels_dir
        sizes = {"image_size": self._recipe.model.image_size, "crop_size": self._recipe.data.crop_size}
        self.save_hyperparameters({"batch_size": self.batch_size, **sizes, "seed": seed}, logger=False)

    @property
    def classes(self) -> ClassNames:
        """The name of each class index, background first."""
        return ClassNames.of(self._data.classes)

    def setup(self, stage: str | None = None) -> None:
        """Take in the edits that were made since the labels were read, and make the labels that the stage lacks."""
        if any(LabelFolder(path).fingerprint != seen for path, seen in self._fingerprints.items()):
            self._fingerprints.clear()
            self._data = replace(self._data, given_labels=self._watch(copy(self._data.given_labels)))  # opened anew
            for name in ("train_dataset", "val_dataset", "test_dataset"):
                vars(self).pop(name, None)
        needed = {"validate": ["val"], "test": ["test"], "predict": []}.get(stage or "fit", ["train", "val"])
        for part in needed:
            getattr(self, f"{part}_dataset")

    def _watch(self, folder: LabelFolder | None) -> LabelFolder | None:
        """Note the state of a folder that examples are made from, so that `setup` notices an edit."""
        if folder:
            self._fingerprints.setdefault(folder.path.absolute(), folder.fingerprint)
        return folder

    @cached_property
    def train_dataset(self) -> TrainingExamples:
        """The training examples as a torch data set, for a DataLoader of your own."""
        data, folders = self._data, []
        for dataset in data.training:
            is_made = data.needs_labels(dataset) and not data.given_labels
            folders.append(self._label(dataset, self._recipe.labels) if is_made else data.given_labels)
        return TASKS[self.task].training_examples(data.with_labels(folders), self._examples)

    @cached_property
    def val_dataset(self) -> Examples | None:
        return self._scored(self._data.validation)

    @cached_property
    def test_dataset(self) -> Examples | None:
        return self._scored(self._test_images)

    @cached_property
    def predict_dataset(self) -> Examples | None:
        """The test images, for which no labels are made."""
        if not self._test_images:
            return None
        return TASKS[self.task].validation_examples([LabelledImages(self._test_images, None)], self._examples)

    @cached_property
    def _test_images(self) -> Dataset | None:
        selection = replace(self._selection, reading=self._selection.reading.inheriting(self._data.rendering))
        if found := choose_test_images(selection, self._recipe.data, self._test_split):
            return found
        log.warning("%s has no split `test`, so the validation images stand in for it", selection.sources[0])
        return self._data.validation

    def _scored(self, dataset: Dataset | None) -> Examples | None:
        """The images with their true masks, where they have any, and with labels like those of the training images."""
        if not dataset:
            return None
        choice = self._recipe.labels if self._val_labels is None else self._val_labels
        folder = self._data.given_labels if self._val_labels is None else self._watch(open_labels(choice, {}))
        if choice == GROUND_TRUTH:
            images = LabelledImages(dataset, None, frozenset(sample.path for sample in dataset.samples))
        elif folder and (self._val_labels is not None or all(map(folder.find, dataset.samples))):
            images = LabelledImages(dataset, folder)
        elif any(sample.objects for sample in dataset.samples):
            images = LabelledImages(dataset, self._label(dataset, DEFAULT_METHOD if folder else choice))
        else:
            return None
        return TASKS[self.task].validation_examples([images], self._examples)

    def _label(self, dataset: Dataset, method: Any) -> LabelFolder:
        """Rank 0 labels the images, or finds that it has done so before, and the others wait."""
        trainer = self.trainer if self.trainer and not self.trainer.state.stopped else None
        options = self._recipe.label_options if method is self._recipe.labels else {}
        described = describe_generator(method, options)
        # The first place holds for later Trainers too, since the labels there may have been edited.
        root = self._labels_dir or Path(self.trainer.default_root_dir if self.trainer else "", _LABELS_FOLDER)
        self._labels_dir = root
        paths = [str(sample.path) for sample in dataset.samples]
        out = Path(root, digest(described.name, described.arguments(), self.seed, paths, dataset.rendering.record()))
        if not trainer or trainer.is_global_zero:
            device = str(trainer.strategy.root_device) if trainer else None
            generator = create_generator(method, options, device=None if device == "mps:0" else device, seed=self.seed)
            label_dataset(dataset, out, generator, Team())
        if trainer:
            trainer.strategy.barrier()
        self._watch(folder := LabelFolder(out))
        return folder

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: PathLike, **arguments: Any) -> Self:  # type: ignore[override]
        """A DataModule with a checkpoint's sizes and seed. Pass the `source` and the `labels` again."""
        saved = torch.load(checkpoint_path, "cpu", weights_only=True).get(cls.CHECKPOINT_HYPER_PARAMS_KEY, {})
        return cls(**{key: saved[key] for key in saved.keys() & _SAVED} | arguments)


class SemanticDataModule(BoxDataModule):
    """Images with class maps, for a `SemanticModule` or a module of your own.

    A training batch is a pair: normalised images (B, 3, S, S), and class indices (B, S, S) with 255 for ignore.
    A validation or test batch is one image, as a dictionary: its `name`, the `image` at the network's size, its own
    `shape`, and at that shape its `labels` made from boxes and its `truth`, where it has them.

    Args:
        source: A data set in any format that boxseg reads, or a list of them.
        images: The folder of the images, if they are not in the usual place.
        labels: A label folder, as a `LabelFolder`, a path or the result of `label`; a method or a `Generator`;
            or `ground-truth` for the data set's own masks.
        batch_size: Over all devices together.
        image_size: Pixels; by default 448. Every image is stretched to this square.
        transform: Augmentation with albumentations' interface, in place of the default flips and colour jitter.
            It gets the resized image as bytes. Pad masks with 255, and leave normalising to boxseg.
        crop_size: Train on random crops of so many pixels. Images then keep their shape, and only those that are
            longer than `image_size` are shrunk.
        num_workers: Loader processes for each device; by default none on the CPU, and the free cores for a GPU.
        split: As for `train`, like `val_split`, `val_data`, `leave_out`, `unannotated`, `format`, `columns`, `bands`,
            `levels`, `page` and `seed`.
        val_labels: As `labels`, for the validation and test images. By default they are `labels`; where that is a
            folder that lacks some of those images, `box-sam` labels them.
        test_split: By default `test`, or the validation images where there is no such split.
        labels_dir: Where a method's labels are kept; by default `boxseg_labels` in the Trainer's `default_root_dir`.
        settings: Further settings of a recipe's `data`, such as `{"data.holdout": 0.2}`; also `label_options`,
            `true_masks` and `clean_up.occlusion`.

    Example:
        >>> data = boxseg.SemanticDataModule("boxes.csv", labels="labels", batch_size=8, image_size=448)
        >>> images, targets = next(iter(data.train_dataloader()))
    """

    task = "semantic"
    defaults = {"model.image_size": 448, "model.square": True, "data.crop_size": None}  # noqa: RUF012

    def class_weights(self, balance: float = 0.25) -> Tensor:
        """Each class's frequency ** -balance, estimated from the boxes. Rare classes are learnt sooner with these."""
        return class_weights(self._data.with_given_labels(), self._data.classes, balance)


class BoxToMaskDataModule(BoxDataModule):
    """Crops round single boxes, for a `BoxToMaskModule`. The arguments are those of `SemanticDataModule`.

    A training batch is a pair. The crops (B, 4, S, S) have normalised colours and the box. The targets (B, 2, S, S)
    have the share of each pixel that is the object, and the share that is labelled. `image_size` is S, by default 224.

    Example:
        >>> data = boxseg.BoxToMaskDataModule("boxes.csv", labels="labels", image_size=224)
    """

    task = "instance"
    defaults = {"model.image_size": 224}  # noqa: RUF012


class PromptedDataModule(BoxDataModule):
    """Crops with prompts, for a `PromptedModule`. The arguments are those of `SemanticDataModule`.

    `image_size` is that of the largest crop, by default 256. For `box-sam-fast`, whose crops all have one size, pass
    `image_size=160` and `settings={"model.architecture": "box-sam-fast"}`.

    Example:
        >>> data = boxseg.PromptedDataModule("instances.json", labels="ground-truth")
    """

    task = "prompted"
    defaults = {"model.architecture": "box-sam", "model.image_size": 256}  # noqa: RUF012


class BoundaryDataModule(BoxDataModule):
    """Crops with partitions into regions, for a `BoundaryModule`. The arguments are those of `SemanticDataModule`.

    A training batch is a pair: normalised crops (B, 3, S, S), and partitions (B, 5, S, S) that are negative where
    unknown. `crop_size` is S, by default 192, and must be a multiple of 32. Images are not resized first.

    Example:
        >>> data = boxseg.BoundaryDataModule("BSDS500", labels="ground-truth")
    """

    task = "boundary"
    defaults = {"data.crop_size": 192}  # noqa: RUF012
