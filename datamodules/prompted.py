"""Training examples for `box-sam` and `box-sam-fast`: crops round boxes as people really draw them."""

import random
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from boxseg.datamodules.augmentation import camera_transform, transform_object
from boxseg.datamodules.examples import Examples, TrainingExamples
from boxseg.datamodules.labelled import LabelledImages
from boxseg.datamodules.made_up import made_up_patch
from boxseg.datamodules.memory import Arrays, Memory
from boxseg.datamodules.objects import Instance, training_instances, validation_instances
from boxseg.datamodules.patches import Patch
from boxseg.datamodules.sampling import Draw, draw_number
from boxseg.io.images import read_sample
from boxseg.ops.crop_frame import SIZE_STEP, CropFrame, CropSizes
from boxseg.structures.examples import ExampleSettings, Transform
from boxseg.structures.windows import Mask, Window

_CONTEXT = 0.35  # of a box's longer side: what is kept round it, on each side
_MOST_PIXELS = 512 * 512  # of a patch; a crop shows no more detail than that
_TINY_SIDES = (10, 70)  # pixels: the range of the objects that are made small for the smallest crops
# The shares of the examples:
_SHRUNK = 0.25  # that are a larger object, made smaller
_TURNED = 0.25  # that are turned by any angle
_TIGHTENED = 0.5  # whose box is the mask's extent, and not the box as drawn
_CARELESS = 0.4  # whose box is moved by `box_jitter`


Example = tuple[NDArray[np.uint8], NDArray[np.float32], NDArray[np.uint8]]


class PromptedCrops(TrainingExamples):
    """Each example is an RGB crop (S, S, 3), its prompt (2, 3), and its foreground and labelled part (S, S, 2).

    An ordinary index gives that object at the largest size. Under boxseg's sampler each batch has a size of its own,
    so a `Draw`'s seed alone picks the object, among those that suit the size. Objects of a class are then picked in
    proportion to its frequency ** -`data.balance`.
    """

    items: list[Instance]

    def __init__(self, sets: Sequence[LabelledImages], settings: ExampleSettings) -> None:
        super().__init__(sets, settings)
        self.items = instances = training_instances(sets, settings.occlusion)
        self.sizes = sizes = CropSizes.of(settings.model.architecture, settings.model.image_size)
        self.data = settings.data
        self._own_sizes = np.array([sizes.for_box(instance.box.corners) for instance in instances])
        self._largest = int(self._own_sizes.max())
        counts = Counter(instance.class_name for instance in instances)
        self._weights = np.array([counts[instance.class_name] ** -self.data.balance for instance in instances])
        self._pools: dict[tuple[int, int], tuple[NDArray[np.intp], NDArray[np.float64]]] = {}
        self._camera = camera_transform(self.data)
        self._memory = Memory()

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        return self._drawn(index.seed) if isinstance(index, Draw) else super().__getitem__(index)

    def example(self, index: int, seed: int) -> Example:
        rng = np.random.default_rng(seed)
        return self._cut(self._varied(self._patch(index), rng), self.sizes.largest, rng, seed)

    def _drawn(self, seed: int) -> Example:
        batch_rng = np.random.default_rng(seed - draw_number(seed) % self.data.batch_size)
        size = int(self._own_sizes[self._pick(batch_rng, self.sizes.smallest, self.sizes.largest)])
        rng = np.random.default_rng([seed, 1])
        if rng.random() < self.data.made_up:
            patch = made_up_patch(rng, side=self._side_for(size, rng), photo=partial(self._any_photo, rng))
        else:
            patch = self._real_patch(size, rng)
        return self._cut(patch, size, rng, seed)

    def _cut(self, patch: Patch, size: int, rng: Generator, seed: int) -> Example:
        if self.settings.transform is None:
            self._camera.set_random_state(rng, random.Random(seed))
            image = self._camera(image=patch.image)["image"]
        else:
            patch = _transformed(patch, self.settings.transform, seed)
            image = patch.image
        frame = CropFrame.around(self._drawn_box(patch, rng), size)
        return frame.cut(image), frame.prompt(), frame.cut(patch.target, fill=0)

    def _pick(self, rng: Generator, smallest: int, largest: int) -> int:
        """The index of a random object whose own crop has a size in that range."""
        if (smallest, largest) not in self._pools:
            indices = np.flatnonzero((self._own_sizes >= smallest) & (self._own_sizes <= largest))
            self._pools[smallest, largest] = indices, self._weights[indices].cumsum()
        indices, totals = self._pools[smallest, largest]
        return int(indices[totals.searchsorted(rng.random() * totals[-1])])

    def _side_for(self, size: int, rng: Generator) -> float:
        """A length in pixels for an object that is to get a crop of `size`."""
        low, high = _TINY_SIDES if size == self.sizes.smallest else (size - 3 * SIZE_STEP, size - SIZE_STEP)
        high = size - SIZE_STEP if size == self.sizes.largest else high
        return float(np.exp(rng.uniform(np.log(low), np.log(max(low, high)))))

    def _real_patch(self, size: int, rng: Generator) -> Patch:
        if rng.random() < _SHRUNK:
            patch = self._patch(self._pick(rng, size, self.sizes.largest))
            patch = patch.shrunk(self._side_for(size, rng) / max(patch.box[2:] - patch.box[:2]))
        else:
            leeway = SIZE_STEP * int(rng.integers(2))
            patch = self._patch(self._pick(rng, size - leeway, size + leeway))
        return self._varied(patch, rng)

    def _varied(self, patch: Patch, rng: Generator) -> Patch:
        if self.data.flip and rng.random() < 0.5:
            patch = patch.mirrored()
        if self.data.flip and rng.random() < _TURNED:
            patch = patch.turned(rng.uniform(0, 360) if rng.random() < 0.6 else 90 * int(rng.integers(1, 4)))
        return patch.tightened() if rng.random() < _TIGHTENED else patch

    def _drawn_box(self, patch: Patch, rng: Generator) -> NDArray[np.float64]:
        """Most boxes are nearly tight. The others are loose, or cut their object."""
        sides = np.tile(patch.box[2:] - patch.box[:2], 2)
        spread = self.data.box_jitter * (rng.uniform(0.4, 1.6) if rng.random() < _CARELESS else 0.1)
        box = patch.box + rng.normal(0, spread, 4).clip(-0.3, 0.3) * sides
        return np.asarray(box.clip(0, np.tile(patch.image.shape[1::-1], 2)))

    def _any_photo(self, rng: Generator) -> NDArray[np.uint8]:
        return self._patch(self._pick(rng, self._largest, self._largest)).image

    def _patch(self, index: int) -> Patch:
        return Patch(*self._memory.recall(index, partial(_read_patch, self.items[index])))


class PromptedInstances(Examples):
    """Each object's crop and `prompt` as `label` makes them, with its masks on the crop."""

    items: list[Instance]

    def __init__(self, sets: Sequence[LabelledImages], settings: ExampleSettings) -> None:
        super().__init__(sets, settings)
        self.items = validation_instances(sets)
        self.sizes = CropSizes.of(settings.model.architecture, settings.model.image_size)

    def __getitem__(self, index: int) -> dict[str, Any]:
        instance = self.items[index]
        frame = CropFrame.around(instance.box.corners, self.sizes.for_box(instance.box.corners))
        example = {
            "name": instance.sample.name,
            "image": frame.cut(read_sample(instance.sample)),
            "prompt": frame.prompt(),
        }
        return example | {name: frame.cut(_target(*read()), fill=0) for name, read in instance.labels.items()}


def _transformed(patch: Patch, transform: Transform, seed: int) -> Patch:
    """The patch after the user's transform; as it was, if that leaves nothing of its box."""
    in_box = np.zeros(patch.image.shape[:2], np.uint8)
    in_box[Window.of(patch.box, in_box.shape).slices] = 255
    layers = transform_object(transform, np.dstack([patch.image, patch.target, in_box]), seed)
    image, target, in_box = map(np.ascontiguousarray, np.split(layers, [3, 5], axis=2))
    x, y, width, height = cv2.boundingRect(in_box)
    return Patch(image, target, np.array([x, y, x + width, y + height], float)) if width else patch


def _target(foreground: Mask, unsure: Mask | None, window: Window | None = None) -> NDArray[np.uint8]:
    """(H, W, 2) in 0..255: the object and the labelled part, within a window."""
    part = window.slices if window else ...
    labelled = np.ones_like(foreground[part]) if unsure is None else ~unsure[part]
    return 255 * np.dstack([foreground[part] & labelled, labelled]).astype(np.uint8)


def _read_patch(instance: Instance) -> Arrays:
    sample, box = instance.sample, np.array(instance.box.corners)
    margin = _CONTEXT * max(box[2:] - box[:2]) + 4
    reach = (box + margin * np.array([-1, -1, 1, 1])).clip(0, np.tile(sample.shape[::-1], 2))
    window = Window.of(reach, sample.shape)
    patch = Patch(
        image=read_sample(sample)[window.slices].copy(),
        target=_target(*instance.labels["train"](), window),
        box=box - np.tile(window[:2], 2),
    ).shrunk(np.sqrt(_MOST_PIXELS / np.prod(window.shape)))
    return patch.image, patch.target, patch.box
