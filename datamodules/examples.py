"""The base classes of the torch data sets, and the form in which they give images."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import Dataset

from boxseg.datamodules.labelled import LabelledImages
from boxseg.datamodules.sampling import Draw
from boxseg.ops.normalise import Normalise
from boxseg.structures.examples import ExampleSettings

_normalise = Normalise()


class Examples(Dataset[Any]):
    """A task's examples, made from labelled images. It has a length and takes ordinary indices.

    A validation example is a dictionary: the `image`, its `name`, and its `labels`, its `truth`, or both.
    """

    items: Sequence[Any]
    """What each example is made from."""

    def __init__(self, sets: Sequence[LabelledImages], settings: ExampleSettings) -> None:
        self.settings = settings

    def __len__(self) -> int:
        return len(self.items)

    def image_tensor(self, image: NDArray[Any] | Tensor) -> Tensor:
        """An (H, W, C) image as normalised floats (C, H, W), or as bytes if the settings are `compact`.

        What a user's transform has made a tensor is (C, H, W) already, and what it has made floats is normalised.
        """
        channels_first = image if isinstance(image, Tensor) else torch.from_numpy(np.array(image)).permute(2, 0, 1)
        if channels_first.is_floating_point():
            return channels_first.float()
        if self.settings.compact:
            return channels_first
        normalised: Tensor = _normalise(channels_first.permute(1, 2, 0)[None])[0]
        return normalised


class TrainingExamples(Examples):
    """Augmented examples. A `Draw` fixes the augmentation; for any other index, torch's random state chooses it."""

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        seed = index.seed if isinstance(index, Draw) else int(torch.randint(1 << 62, ()))
        return self.example(range(len(self))[index], seed)

    def example(self, index: int, seed: int) -> tuple[Any, ...]:
        raise NotImplementedError
