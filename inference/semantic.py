"""Class maps from a trained segmenter."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from boxseg.inference.predictor import Predictor
from boxseg.io.images import resize_image
from boxseg.io.supplied import supplied_image
from boxseg.models.preprocessing import resize
from boxseg.ops.decisions import decide
from boxseg.ops.devices import Batches, fast_precision, turn_on
from boxseg.structures.masks import ClassImage
from boxseg.structures.records import Pixels

_TILE_GRID = 4  # pixels in a cell of the scores that tiles are joined on


class SemanticPredictor(Predictor):
    """A semantic model. Call it with an RGB image to get (H, W) indices into its `classes`."""

    task = "semantic"

    def __init__(
        self,
        path: Path,
        device: str | None = None,
        crf: bool | None = None,
        flip: bool | None = None,
        scales: Sequence[float] | None = None,
        tile: int | None = None,
        network: nn.Module | None = None,
    ) -> None:
        scales = None if scales is None else tuple(scales)
        super().__init__(path, device, network, crf=crf, flip=flip, scales=scales, tile=tile)
        self.crf = self.model.crf if self.settings.crf else None
        self.batches = Batches(self.device, cpu=1, gpu=16)

    def __call__(self, image: ArrayLike) -> ClassImage:
        """(H, W) class indices for an RGB image."""
        return next(self.class_maps([supplied_image(image, self.rendering)]))

    def class_maps(self, images: Sequence[Pixels]) -> Iterator[ClassImage]:
        for image, scores in zip(images, self.scores(images), strict=True):
            with turn_on(self.device):
                indices = decide(scores, image, self.crf, self.settings.edges).cpu().numpy()
            yield indices.astype(self.model.classes.dtype)

    def scores(self, images: Sequence[Pixels]) -> list[Tensor]:
        """(classes, h, w) for each image: the mean over the scales, on the finest one's grid."""
        scales, network = sorted(self.settings.scales, reverse=True), self.model.network
        views = [resize_image(image, network.input_shape(image.shape, scale)) for image in images for scale in scales]
        small = iter(self._whole([view for view in views if max(view.shape) <= self.settings.tile]))
        maps = [next(small) if max(view.shape) <= self.settings.tile else self._tiled(view) for view in views]
        return [
            torch.cat([resize(each[None], maps[first].shape[1:]) for each in maps[first : first + len(scales)]]).mean(0)
            for first in range(0, len(maps), len(scales))
        ]

    def _whole(self, views: Sequence[Pixels]) -> list[Tensor]:
        """Views of mixed sizes share a batch where the network would round them to one size, so none is padded."""
        groups, results = defaultdict(list), dict[int, Tensor]()
        for index, view in enumerate(views):
            groups[str(self.network.working_sizes(view.shape))].append(index)
        for indices in groups.values():
            results |= dict(zip(indices, self.batches.map(self._run, [views[k] for k in indices]), strict=True))
        return [results[index] for index in range(len(views))]

    def _run(self, views: Sequence[Pixels], _: int) -> list[Tensor]:
        with fast_precision(self.device):
            images = [torch.tensor(view, device=self.device)[None] for view in views]
            return list(self.network.averaged(images, self.settings.flip).float())

    def _tiled(self, view: Pixels) -> Tensor:
        """Tiles overlap by at least a quarter, and each counts less towards its edges, where it lacks context."""
        grid = [-(-side // _TILE_GRID) for side in view.shape[:2]]
        view = resize_image(view, (grid[0] * _TILE_GRID, grid[1] * _TILE_GRID))
        cells = [min(side, self.settings.tile // _TILE_GRID) for side in grid]
        starts = [
            np.linspace(0, n - m, 1 + int(np.ceil((n - m) / (0.75 * m)))).astype(int)
            for n, m in zip(grid, cells, strict=True)
        ]
        places = [(slice(y, y + cells[0]), slice(x, x + cells[1])) for y, x in product(*starts)]
        tiles = [view[tuple(slice(s.start * _TILE_GRID, s.stop * _TILE_GRID) for s in place)] for place in places]
        weight = torch.outer(*(torch.bartlett_window(n + 2, False, device=self.device)[1:-1] for n in cells))
        total = torch.zeros(len(self.model.classes) + 1, *grid, device=self.device)
        for place, scores in zip(places, self.batches.map(self._run, tiles), strict=True):
            total[:-1, *place] += weight * resize(scores[None], cells)[0]
            total[-1, *place] += weight
        return total[:-1].div_(total[-1])
