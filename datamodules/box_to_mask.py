"""Crops round single boxes with their objects' masks, for training and for validation."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from boxseg.datamodules.augmentation import transform_object
from boxseg.datamodules.examples import Examples, TrainingExamples
from boxseg.datamodules.labelled import LabelledImages
from boxseg.datamodules.memory import Memory
from boxseg.datamodules.objects import Instance, training_instances, validation_instances
from boxseg.io.images import read_sample
from boxseg.ops.box_crops import crop_one
from boxseg.structures.examples import ExampleSettings
from boxseg.structures.windows import Window

_MOST_JITTER = 0.3  # of a box's side
_ENDLESS = 1 << 60  # views


class BoxCrops(TrainingExamples):
    """Each example is a crop (4, S, S) round a jittered box, whose last channel is the box, and a target (2, S, S).

    The target holds the share of each pixel that is the object, and the share that is labelled.
    """

    items: list[Instance]

    def __init__(self, sets: Sequence[LabelledImages], settings: ExampleSettings) -> None:
        super().__init__(sets, settings)
        self.items = training_instances(sets, settings.occlusion)
        self._memory = Memory()

    def example(self, index: int, seed: int) -> tuple[Tensor, Tensor]:
        views = self.settings.data.views
        view = int(np.random.default_rng(seed).integers(views or _ENDLESS))
        make = partial(self._view, index, view)
        crop, shares = self._memory.recall((index, view), make) if views else make()
        target = torch.tensor(shares)
        return self.image_tensor(crop), target if self.settings.compact else target / 255

    def _view(self, index: int, view: int) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        """View 0 is the box as drawn, which relabelling sees too."""
        instance, data = self.items[index], self.settings.data
        sample, rng = instance.sample, np.random.default_rng([index, view])
        corners = np.array(instance.box.corners)
        if view:
            sides = np.tile(corners[2:] - corners[:2], 2)
            corners += rng.normal(0, data.box_jitter, 4).clip(-_MOST_JITTER, _MOST_JITTER) * sides
            corners = np.array(Window.of(corners.clip(0, np.tile(sample.shape[::-1], 2)), sample.shape))
        foreground, unsure = instance.labels["train"]()
        labelled = np.ones_like(foreground) if unsure is None else ~unsure
        layers = np.dstack([read_sample(sample), *(255 * mask.view(np.uint8) for mask in (foreground, labelled))])
        crop = crop_one(torch.from_numpy(layers), torch.tensor(corners).float(), self.settings.model.image_size)
        if self.settings.transform is None:
            changed = self._augment(crop, view, rng).numpy()
        else:
            changed = transform_object(self.settings.transform, crop.numpy(), seed=int(rng.integers(_ENDLESS)))
        colours, target, in_box = np.split(changed, [3, 5], axis=2)
        return np.dstack([colours, in_box]), np.ascontiguousarray(target.transpose(2, 0, 1))

    def _augment(self, crop: Tensor, view: int, rng: np.random.Generator) -> Tensor:
        data = self.settings.data
        if data.flip and view % 2:
            crop = crop.flip(1)
        if data.colour_jitter and view:
            gain = np.exp(data.colour_jitter * (rng.uniform(-1, 1) + rng.uniform(-0.25, 0.25, 3)))
            crop[..., :3] = (crop[..., :3] * torch.tensor(gain)).clamp(max=255)
        return crop


class BoxInstances(Examples):
    """Each object's crop, with its `box`, its image's `shape`, and its masks as indices of that shape."""

    items: list[Instance]

    def __init__(self, sets: Sequence[LabelledImages], settings: ExampleSettings) -> None:
        super().__init__(sets, settings)
        self.items = validation_instances(sets)

    def __getitem__(self, index: int) -> dict[str, Any]:
        instance = self.items[index]
        box = torch.tensor(instance.box.corners, dtype=torch.float32)
        crop = crop_one(torch.tensor(read_sample(instance.sample)), box, self.settings.model.image_size)
        example = {
            "name": instance.sample.name,
            "image": self.image_tensor(crop.numpy()),
            "box": box,
            "shape": torch.tensor(instance.sample.shape),
        }
        return example | {name: torch.from_numpy(instance.indices(name)) for name in instance.labels}
