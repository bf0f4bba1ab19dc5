"""`grabcut+`: GrabCut with a learnt boundary term (Khoreva et al., section 3.2.1)."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from boxseg.io.files import PathLike
from boxseg.io.threads import map_idle
from boxseg.labelgen.base import Generator
from boxseg.labelgen.boundaries import Boundaries
from boxseg.labelgen.crops import cut_out, make_crops
from boxseg.ops.cut_quality import estimate_iou
from boxseg.ops.devices import Batches
from boxseg.ops.grabcut import Crops, Energy, grabcut_plus
from boxseg.ops.outline import full_resolution
from boxseg.structures.masks import BoxMask, inscribed_ellipse
from boxseg.structures.records import Pixels
from boxseg.structures.scene import Scene
from boxseg.structures.windows import Window


class GrabCutPlus(Generator):
    """A minimum cut of colour mixtures and learnt boundaries.

    Args:
        plain: Use the paper's energy, without boxseg's added terms.
        boundaries: A boundary network's run or weights, or a folder of boundary maps. By default, the shipped network.
        energy: The weights of the energy's terms, such as `energy.colour`.
    """

    unrecorded = ("plain", "boundaries", "energy")
    margin = 32
    """Pixels of the crop round the box."""
    batch_sizes = (4, 128)
    """On a CPU, small enough for a core's cache; on a GPU, about one box for each of its multiprocessors."""

    def __init__(self, plain: bool = False, boundaries: PathLike | None = None, energy: Energy | None = None) -> None:
        self.plain, self.boundaries, self.energy = plain, boundaries, energy or Energy()

    def setup(self, device: str | None, seed: int) -> None:
        self.energy = self.energy.plain() if self.plain else self.energy
        self.boundary_net = Boundaries(self.boundaries, device)
        self.batches = Batches(self.boundary_net.device, *self.batch_sizes)
        self.batch_size = self.batches.size

    def settings(self) -> dict[str, Any]:
        return {"energy": asdict(self.energy), "margin": self.margin}

    def fingerprint(self) -> str:
        return self.boundary_net.fingerprint

    def inputs(self, name: str) -> list[Path]:
        return self.boundary_net.files(name)

    def __call__(self, scenes: Sequence[Scene]) -> list[list[BoxMask]]:
        boxes = [(scene, window) for scene in scenes for window in scene.windows]
        batches = [boxes[start : start + self.batch_size] for start in range(0, len(boxes), self.batch_size)]
        masks = chain.from_iterable(list(map_idle(self._masks, batches)))
        return [list(islice(masks, len(scene.boxes))) for scene in scenes]

    def _masks(self, batch: list[tuple[Scene, Window]]) -> list[BoxMask]:
        layers = cut_out(batch, self.boundary_net, self.margin)  # before this thread's turn on a GPU
        shapes = [window.shape for _, window in batch]
        levels = self.batches.map(self._levels, list(zip(shapes, *layers, strict=True)))
        return [
            self.finish(level, scene.image, window, quality)
            for (scene, window), (level, quality) in zip(batch, levels, strict=True)
        ]

    def _levels(self, boxes: Sequence[Any], size: int) -> list[tuple[NDArray[np.uint8], float]]:
        """Each box's foreground level in 0..255, and its quality. A box is given as its shape, then its layers."""
        shapes, *layers = zip(*boxes, strict=True)
        crops = make_crops([np.stack(layer) for layer in layers], self.boundary_net, size)
        level, score = self.solve(crops)
        padding = ((1, 1),) * (size - len(boxes))
        qualities = estimate_iou(crops, level, score, level.new_tensor(shapes + padding)).tolist()
        levels = (255 * level).round().byte().cpu().numpy()
        return list(zip(levels, qualities, strict=True))[: len(boxes)]

    def solve(self, crops: Crops) -> tuple[Tensor, Tensor]:
        """Each box's foreground level in 0..1 and its pixels' own scores, both (B, S, S)."""
        level, score = grabcut_plus(crops, self.energy)
        return level[:, 0], score[:, 0]

    def finish(self, level: NDArray[np.uint8], image: Pixels, window: Window, quality: float) -> BoxMask:
        foreground = full_resolution(level, image, window)
        return BoxMask(window, foreground if foreground.any() else inscribed_ellipse(window.shape), quality=quality)
