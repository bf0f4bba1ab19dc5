"""From class scores on a coarse grid to a class for every pixel."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from boxseg.core.images import resize_image
from boxseg.core.recipe import CrfSettings
from boxseg.core.records import Pixels
from boxseg.core.sizes import shrunk

_VALUES_AT_ONCE = 1 << 25
_MARGIN = 2.0  # nats; a class that is further behind everywhere is dropped, as it would hardly ever gain a pixel
_CRF_CLASSES = 64  # in one image; the cost grows with their number, and an unsure model has hundreds in contention
_CRF_SIZE = 640  # pixels; the published settings are for images of about this size


def contenders(scores: Tensor, margin: float) -> Tensor:
    """The classes whose (C, h, w) scores come within `margin` of the best somewhere."""
    return ((scores - scores.amax(0)).amax((1, 2)) >= -margin).nonzero()[:, 0]


def best_classes(scores: Tensor, shape: Sequence[int]) -> Tensor:
    """The argmax (H, W) of (C, h, w) scores after interpolation, in memory that does not grow with C."""
    best = winner = None
    group = max(1, _VALUES_AT_ONCE // (shape[0] * shape[1]))
    for classes in contenders(scores, _MARGIN).split(group):
        full = F.interpolate(scores[None, classes], tuple(shape), mode="bilinear")[0]
        for index, plane in zip(classes.tolist(), full, strict=True):
            if best is None or winner is None:
                best, winner = plane.clone(), torch.full_like(plane, index, dtype=torch.int32)
            else:
                winner.masked_fill_(plane > best, index)
                torch.maximum(best, plane, out=best)
    return torch.zeros(tuple(shape), dtype=torch.int32) if winner is None else winner


def decide(scores: Tensor, image: Pixels, crf: CrfSettings | None) -> Tensor:
    """The class (H, W) of each pixel of `image`, from (C, h, w) scores and optionally a dense CRF."""
    if crf is None:
        return best_classes(scores, image.shape[:2])
    from boxseg.ops.crf import dense_crf

    classes = contenders(scores, _MARGIN)
    if len(classes) > _CRF_CLASSES:
        wins = torch.bincount(scores[classes].argmax(0).flatten(), minlength=len(classes))
        classes = classes[wins.argsort(descending=True, stable=True)[:_CRF_CLASSES].sort().values]
    shape = shrunk(image.shape, _CRF_SIZE)
    scores = F.interpolate(scores[None, classes], shape, mode="bilinear")
    if len(classes) > 1:
        scores = dense_crf(scores, torch.tensor(resize_image(image, shape), device=scores.device)[None], crf)
    return classes[best_classes(scores[0], image.shape[:2])]
