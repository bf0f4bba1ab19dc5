"""Images with class maps, for training and for validation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from boxseg.datamodules.augmentation import apply_transform, training_transform
from boxseg.datamodules.examples import Examples, TrainingExamples
from boxseg.datamodules.labelled import LabelledImages
from boxseg.datamodules.memory import Memory
from boxseg.datamodules.truth import has_truth, true_semantic
from boxseg.io.images import read_sample, resize_image, resize_indices
from boxseg.structures.examples import ExampleSettings
from boxseg.structures.masks import ClassImage
from boxseg.structures.records import ClassMap, Pixels, Sample

_FILL = 0.6  # the share of its box that a typical object fills
_RAREST = 0.004  # a class with fewer pixels than this share of the background's gets no more weight


@dataclass(frozen=True)
class Target:
    """A class map that is read when it is asked for, in the model's `classes`."""

    read: Callable[[], ClassImage]
    table: NDArray[np.int32]
    """From the stored indices to the model's, with -1 for ignore."""
    classes: ClassMap
    amend: Callable[[NDArray[np.int32]], NDArray[np.int32]] | None = None

    def __call__(self, shape: tuple[int, ...] | None = None) -> ClassImage:
        """At its own size, or at `shape`."""
        stored = self.read()
        if self.amend:
            indices = resize_indices(self.amend(self.table.take(stored)), shape or stored.shape)
        else:
            indices = self.table.take(resize_indices(stored, shape or stored.shape))
        return indices.astype(self.classes.dtype)  # -1 wraps round to the index of ignore


def true_targets(images: LabelledImages, classes: ClassMap) -> Callable[[Sample], Target]:
    own_classes = images.dataset.classes
    table = own_classes.indices_in(classes)
    return lambda sample: Target(partial(true_semantic, sample, own_classes), table, classes)


def label_targets(images: LabelledImages, classes: ClassMap) -> Callable[[Sample], Target]:
    folder = images.labels
    table = (folder or images.dataset).classes.indices_in(classes)

    def target(sample: Sample) -> Target:
        assert folder
        amend = partial(images.amend, sample) if images.amend else None
        return Target(partial(folder.semantic, images.require(sample)), table, classes, amend)

    return target


def class_weights(sets: Sequence[LabelledImages], classes: ClassMap, balance: float) -> Tensor:
    """Each class's frequency ** -balance, with frequencies estimated from the boxes. The background's weight is 1."""
    shares = [0.0] * len(classes)
    for images in sets:
        from_dataset = images.dataset.classes.indices_in(classes)
        from_folder = (images.labels or images.dataset).classes.indices_in(classes)
        for sample in images.dataset.samples:
            own = images.find(sample)
            owner, table = (own, from_folder) if own and own.boxes else (sample, from_dataset)
            for box in owner.objects:
                if table[box.label] > 0:
                    shares[table[box.label]] += _FILL * box.area / (sample.shape[0] * sample.shape[1])
    count = sum(len(images.dataset.samples) for images in sets)
    shares[0] = max(count - sum(shares), count / 10)
    return (torch.tensor(shares) / shares[0]).clamp(min=_RAREST) ** -balance


def _network_input(sample: Sample, settings: ExampleSettings) -> Pixels:
    return resize_image(read_sample(sample), settings.model.input_shape(sample.shape))


def _index_tensor(indices: NDArray[Any] | Tensor, settings: ExampleSettings) -> Tensor:
    compact = np.uint8 if settings.classes.dtype is np.uint8 else np.int32
    return torch.from_numpy(np.asarray(indices).astype(compact if settings.compact else np.int64))


class SemanticCrops(TrainingExamples):
    """Each example is an augmented image (3, S, S) and its class indices (S, S)."""

    items: list[tuple[Sample, Target]]

    def __init__(self, sets: Sequence[LabelledImages], settings: ExampleSettings) -> None:
        super().__init__(sets, settings)
        self.items = []
        for images in sets:
            true, weak = true_targets(images, settings.classes), label_targets(images, settings.classes)
            for sample in images.dataset.samples:
                self.items.append((sample, true(sample) if images.is_supervised(sample) else weak(sample)))
        own = settings.transform
        self.transform = training_transform(settings.data, settings.classes.ignore_index) if own is None else own
        self._memory = Memory()

    def example(self, index: int, seed: int) -> tuple[Tensor, Tensor]:
        image, mask = self._memory.recall(index, partial(self._read, *self.items[index]))
        image, mask = apply_transform(self.transform, image, mask, seed)
        return self.image_tensor(image), _index_tensor(mask, self.settings)

    def _read(self, sample: Sample, target: Target) -> tuple[Pixels, ClassImage]:
        image = _network_input(sample, self.settings)
        return image, target(image.shape)


class SemanticImages(Examples):
    """Whole images at the network's size, each with its own `shape` and with targets of that shape."""

    items: list[tuple[Sample, dict[str, Target]]]

    def __init__(self, sets: Sequence[LabelledImages], settings: ExampleSettings) -> None:
        super().__init__(sets, settings)
        self.items = []
        for images in sets:
            true, weak = true_targets(images, settings.classes), label_targets(images, settings.classes)
            # An image with no object has a true mask in any data set; that alone makes no score.
            is_scored = any(has_truth(sample) for sample in images.dataset.samples if sample.objects)
            for sample in images.dataset.samples:
                targets = {"labels": weak(sample)} if images.labels else {}
                if is_scored and has_truth(sample):
                    targets["truth"] = true(sample)
                self.items.append((sample, targets))

    def __getitem__(self, index: int) -> dict[str, Any]:
        sample, targets = self.items[index]
        image = self.image_tensor(_network_input(sample, self.settings))
        example = {"name": sample.name, "image": image, "shape": torch.tensor(sample.shape)}
        return example | {name: _index_tensor(read(), self.settings) for name, read in targets.items()}
