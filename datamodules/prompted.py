"""Training examples for `box-sam` and `box-sam-fast`: crops round boxes as people really draw them."""

import random
from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from boxseg.datamodules.augmentation import camera_transform
from boxseg.datamodules.instances import Instance
from boxseg.datamodules.made_up import made_up_patch
from boxseg.datamodules.memory import Arrays, Memory
from boxseg.datamodules.patches import Patch
from boxseg.datamodules.sampling import draw_number
from boxseg.io.images import read_sample
from boxseg.ops.crop_frame import SIZE_STEP, CropFrame, CropSizes
from boxseg.structures.recipe import DataSettings
from boxseg.structures.windows import Window

_CONTEXT = 0.35  # of a box's longer side: what is kept round it, on each side
_MOST_PIXELS = 512 * 512  # of a patch; a crop shows no more detail than that
_TINY_SIDES = (10, 70)  # pixels: the range of the objects that are made small for the smallest crops
# The shares of the examples:
_SHRUNK = 0.25  # that are a larger object, made smaller
_TURNED = 0.25  # that are turned by any angle
_TIGHTENED = 0.5  # whose box is the mask's extent, and not the box as drawn
_CARELESS = 0.4  # whose box is moved by `box_jitter`


class PromptedCrops:
    """Maps (index, seed) to a crop (S, S, 3), its prompt (2, 3), and its foreground and labelled part (S, S, 2).

    A batch has one size of crop, so the seed alone picks the object, among those that suit the size.
    Objects of a class are picked in proportion to its frequency ** -`settings.balance`.
    """

    def __init__(self, instances: Sequence[Instance], sizes: CropSizes, settings: DataSettings) -> None:
        self.instances, self.sizes, self.settings = instances, sizes, settings
        self._own_sizes = np.array([sizes.for_box(instance.box.corners) for instance in instances])
        self._largest = int(self._own_sizes.max())
        counts = Counter(instance.class_name for instance in instances)
        self._weights = np.array([counts[instance.class_name] ** -settings.balance for instance in instances])
        self._pools: dict[tuple[int, int], tuple[NDArray[np.intp], NDArray[np.float64]]] = {}
        self._camera = camera_transform(settings)
        self._memory = Memory()

    def __len__(self) -> int:
        return len(self.instances)

    def __getitem__(self, key: tuple[int, int]) -> tuple[NDArray[np.uint8], NDArray[np.float32], NDArray[np.uint8]]:
        seed = key[1]
        batch_rng = np.random.default_rng(seed - draw_number(seed) % self.settings.batch_size)
        size = int(self._own_sizes[self._pick(batch_rng, self.sizes.smallest, self.sizes.largest)])
        rng = np.random.default_rng([seed, 1])
        if rng.random() < self.settings.made_up:
            patch = made_up_patch(rng, side=self._side_for(size, rng), photo=partial(self._any_photo, rng))
        else:
            patch = self._real_patch(size, rng)
        self._camera.set_random_state(rng, random.Random(seed))
        image = self._camera(image=patch.image)["image"]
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
        if self.settings.flip and rng.random() < 0.5:
            patch = patch.mirrored()
        if self.settings.flip and rng.random() < _TURNED:
            patch = patch.turned(rng.uniform(0, 360) if rng.random() < 0.6 else 90 * int(rng.integers(1, 4)))
        return patch.tightened() if rng.random() < _TIGHTENED else patch

    def _drawn_box(self, patch: Patch, rng: Generator) -> NDArray[np.float64]:
        """Most boxes are nearly tight. The others are loose, or cut their object."""
        sides = np.tile(patch.box[2:] - patch.box[:2], 2)
        spread = self.settings.box_jitter * (rng.uniform(0.4, 1.6) if rng.random() < _CARELESS else 0.1)
        box = patch.box + rng.normal(0, spread, 4).clip(-0.3, 0.3) * sides
        return np.asarray(box.clip(0, np.tile(patch.image.shape[1::-1], 2)))

    def _any_photo(self, rng: Generator) -> NDArray[np.uint8]:
        return self._patch(self._pick(rng, self._largest, self._largest)).image

    def _patch(self, index: int) -> Patch:
        return Patch(*self._memory.recall(index, partial(_read_patch, self.instances[index])))


def _read_patch(instance: Instance) -> Arrays:
    sample, box = instance.sample, np.array(instance.box.corners)
    margin = _CONTEXT * max(box[2:] - box[:2]) + 4
    reach = (box + margin * np.array([-1, -1, 1, 1])).clip(0, np.tile(sample.shape[::-1], 2))
    window = Window.of(reach, sample.shape)
    foreground, unsure = instance.labels["train"]()
    labelled = np.ones(window.shape, bool) if unsure is None else ~unsure[window.slices]
    patch = Patch(
        image=read_sample(sample)[window.slices].copy(),
        target=255 * np.dstack([foreground[window.slices] & labelled, labelled]).astype(np.uint8),
        box=box - np.tile(window[:2], 2),
    ).shrunk(np.sqrt(_MOST_PIXELS / labelled.size))
    return patch.image, patch.target, patch.box
