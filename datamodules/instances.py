"""Single objects with their masks, for training and for validation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from boxseg.datamodules.memory import Memory
from boxseg.io.images import read_sample
from boxseg.structures.recipe import DataSettings
from boxseg.structures.records import Box, Sample
from boxseg.structures.windows import Mask, Window

Cropper = Callable[[Tensor, Tensor], Tensor]
"""From an (H, W, C) image and a box to (S, S, C + 1), the box's own channel last."""
Labels = Callable[[], tuple[Mask, Mask | None]]
"""Reads an object's (H, W) foreground, and the pixels that are unsure or void."""


@dataclass(frozen=True)
class Instance:
    sample: Sample
    box: Box
    labels: dict[str, Labels]
    class_name: str = ""


class InstanceCrops:
    """Maps (index, seed) to a crop (S, S, 4) round a jittered box, and its foreground and labelled part (2, S, S)."""

    def __init__(self, instances: Sequence[Instance], crop: Cropper, settings: DataSettings) -> None:
        self.instances, self.crop, self.settings = instances, crop, settings
        self._memory = Memory()

    def __len__(self) -> int:
        return len(self.instances)

    def __getitem__(self, key: tuple[int, int]) -> tuple[Tensor, Tensor]:
        index, seed = key
        view = int(np.random.default_rng(seed).integers(self.settings.views or 1 << 60))
        make = partial(self._view, index, view)
        crop, target = self._memory.recall((index, view), make) if self.settings.views else make()
        return torch.tensor(crop), torch.tensor(target)

    def _view(self, index: int, view: int) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        instance, settings = self.instances[index], self.settings
        sample, rng = instance.sample, np.random.default_rng([index, view])
        corners = np.array(instance.box.corners)
        if view:  # one of a few views is the box as drawn, which relabelling sees too
            corners += rng.normal(0, settings.box_jitter, 4).clip(-0.3, 0.3) * np.tile(corners[2:] - corners[:2], 2)
        box = torch.tensor(
            Window.of(corners.clip(0, np.tile(sample.shape[::-1], 2)), sample.shape) if view else corners
        )
        foreground, unsure = instance.labels["train"]()
        labelled = np.ones_like(foreground) if unsure is None else ~unsure
        layers = [read_sample(sample), *(255 * m.view(np.uint8) for m in (foreground, labelled))]
        crop = self.crop(torch.from_numpy(np.dstack(layers)), box.float())
        if settings.flip and view % 2:
            crop = crop.flip(1)
        if settings.colour_jitter and view:
            gain = np.exp(settings.colour_jitter * (rng.uniform(-1, 1) + rng.uniform(-0.25, 0.25, 3)))
            crop[..., :3] = (crop[..., :3] * torch.tensor(gain)).clamp(max=255)
        return crop[..., [0, 1, 2, 5]].numpy(), crop[..., 3:5].permute(2, 0, 1).contiguous().numpy()


class ValidationInstances:
    """Each object's crop and box, with its named masks at the image's size."""

    def __init__(self, instances: Sequence[Instance], crop: Cropper) -> None:
        self.instances, self.crop = instances, crop

    def __len__(self) -> int:
        return len(self.instances)

    def __getitem__(self, index: int) -> dict[str, Any]:
        instance = self.instances[index]
        sample, box = instance.sample, torch.tensor(instance.box.corners, dtype=torch.float32)
        example: dict[str, Any] = {
            "crop": self.crop(torch.tensor(read_sample(sample)), box),
            "box": box,
            "window": torch.tensor(Window.of(instance.box.corners, sample.shape)),
        }
        for name, read in instance.labels.items():
            foreground, void = read()
            example[name] = np.stack([foreground, np.zeros_like(foreground) if void is None else void])
        return example
