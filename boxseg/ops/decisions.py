"""From class scores on a coarse grid to a class for every pixel."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from boxseg.io.images import resize_image
from boxseg.ops import binned_crf
from boxseg.structures.recipe import CrfSettings
from boxseg.structures.records import Pixels
from boxseg.structures.sizes import shrunk

_VALUES_AT_ONCE = 1 << 25
_CELL = 5  # pixels; a coarser grid is refined first, so that the bands along the outlines are narrow
_MARGIN = 2.0  # nats; a class that is further behind everywhere is dropped, as it would hardly ever gain a pixel
_CRF_CLASSES = 64  # in one image; the cost grows with their number, and an unsure model has hundreds in contention
_CRF_SIZE = 640  # pixels; the published settings are for images of about this size


def contenders(scores: Tensor, margin: float) -> Tensor:
    """The classes whose (C, h, w) scores come within `margin` of the best somewhere."""
    return ((scores - scores.amax(0)).amax((1, 2)) >= -margin).nonzero()[:, 0]


def _neighbours(pixels: int, cells: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """For each pixel along an axis, the cell before it and the weight of the next one, as `interpolate` has them."""
    places = ((torch.arange(pixels, device=device, dtype=torch.float32) + 0.5) * (cells / pixels) - 0.5).clamp(
        0, cells - 1
    )
    return places.long(), places.frac()


def best_classes(scores: Tensor, shape: Sequence[int], indices: Tensor | None = None) -> Tensor:
    """The argmax (H, W) of (C, h, w) scores after interpolation, or the winners' `indices` if those are given.

    Between four cells that one class wins, it wins too. So only the pixels along the outlines are interpolated.
    """
    kept = contenders(scores, _MARGIN)
    if not len(kept):
        return torch.zeros(tuple(shape), dtype=torch.int32, device=scores.device)
    grid, indices = scores.permute(1, 2, 0)[..., kept], (kept if indices is None else indices[kept]).int()
    if grid.shape[:2] == tuple(shape):
        return indices[grid.argmax(2)]
    zoom = min(math.sqrt(shape[0] * shape[1] / grid[..., 0].numel()) / _CELL, math.sqrt(_VALUES_AT_ONCE / grid.numel()))
    if zoom >= 2:  # an odd factor keeps every cell's centre, and so the interpolated surface
        grid = F.interpolate(grid.permute(2, 0, 1)[None], scale_factor=int(zoom) | 1, mode="bilinear")[0].permute(
            1, 2, 0
        )
    (top, down), (left, across) = (_neighbours(*sides, scores.device) for sides in zip(shape, grid.shape, strict=False))
    grid = torch.cat([grid, grid[-1:]])
    grid = torch.cat([grid, grid[:, -1:]], 1)
    corners = indices[grid.argmax(2)]
    first = corners[:-1, :-1]
    agreed = (first == corners[1:, :-1]) & (first == corners[:-1, 1:]) & (first == corners[1:, 1:])
    winners = first.where(agreed, -1).index_select(1, left).index_select(0, top)
    flat, stride = grid.flatten(0, 1), grid.shape[1]
    for pixels in (winners.view(-1) < 0).nonzero()[:, 0].split(_VALUES_AT_ONCE // (8 * len(kept))):
        y, x = pixels // shape[1], pixels % shape[1]
        cell, weight = top[y] * stride + left[x], across[x, None]
        upper, lower = (
            flat.index_select(0, at).lerp_(flat.index_select(0, at + 1), weight) for at in (cell, cell + stride)
        )
        winners.view(-1)[pixels] = indices[upper.lerp_(lower, down[y, None]).argmax(1)]
    return winners


def decide(scores: Tensor, image: Pixels, crf: CrfSettings | None, edges: bool = False) -> Tensor:
    """The class (H, W) of each pixel of `image`, from (C, h, w) scores.

    They are refined by the dense `crf` if there is one, or else with `edges` by the binned CRF.
    """
    if crf is None and not edges:
        return best_classes(scores, image.shape[:2])
    classes = contenders(scores, _MARGIN)
    if len(classes) > _CRF_CLASSES:
        wins = torch.bincount(scores[classes].argmax(0).flatten(), minlength=len(classes))
        classes = classes[wins.argsort(descending=True, stable=True)[:_CRF_CLASSES].sort().values]
    scores = scores[None, classes]
    if len(classes) > 1:
        fine = max(binned_crf.SIZE, scores.shape[2]), max(binned_crf.SIZE, scores.shape[3])
        shape = shrunk(image.shape, _CRF_SIZE) if crf else fine
        view = torch.tensor(resize_image(image, shape), device=scores.device)[None]
        scores = _dense(scores, view, crf) if crf else binned_crf.binned_crf(scores, view)
    return best_classes(scores[0], image.shape[:2], classes)


def _dense(scores: Tensor, view: Tensor, crf: CrfSettings) -> Tensor:
    from boxseg.ops.crf import dense_crf  # it loads numba

    return dense_crf(F.interpolate(scores, view.shape[1:3], mode="bilinear"), view, crf)
