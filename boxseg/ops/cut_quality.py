"""The IoU that a GrabCut+ mask probably has, estimated without ground truth."""

import torch
import torch.nn.functional as F
from torch import Tensor

from boxseg.ops.grabcut import BOX, CELL, Crops, box_part

_BIAS = 2.65
_WEIGHTS = {
    "agreement": 6.46,
    "support": 1.13,
    "clutter": -4.21,
    "fill": -11.04,
    "fill squared": 6.36,
    "size": -0.13,
    "raggedness": -1.34,
    "indecision": -13.35,
    "carried": 3.83,
    "coherence": 1.15,
    "plain ring": 0.71,
}
"""A logistic fit of `cues` to the true IoU on VOC 2007's segmentation train split, 30 COCO images and 20 polyps."""


def _coherence(embedding: Tensor, weights: Tensor) -> Tensor:
    """(B,): 1 where unit vectors (B, C, h, w) all point one way under `weights` (B, 1, H, W)."""
    weights = F.adaptive_avg_pool2d(weights, (embedding.shape[2], embedding.shape[3]))
    lengths: Tensor = ((embedding * weights).sum((2, 3)) / weights.sum((2, 3)).clamp(min=1e-3)).norm(dim=1)
    return lengths


def cues(crops: Crops, level: Tensor, score: Tensor, sides: Tensor) -> dict[str, Tensor]:
    """Each (B,), from (B, S, S) maps over the boxes, and the boxes' (B, 2) sides in the image's pixels."""
    mask, likely, cell = (level > 0.5).float(), score.sigmoid(), BOX // level.shape[-1]
    shifts = F.pad(mask, (1,) * 4)
    outline = mask - shifts[:, :-2, 1:-1] * shifts[:, 2:, 1:-1] * shifts[:, 1:-1, :-2] * shifts[:, 1:-1, 2:] * mask
    boundary = F.avg_pool2d(box_part(crops.boundary, 1), cell)[:, 0]
    length, area = outline.sum((1, 2)).clamp(min=1), mask.sum((1, 2)).clamp(min=1)
    embedding, ring = F.normalize(crops.embedding), crops.visible.clone()
    box_part(ring, 1).zero_()
    return {
        "agreement": (mask * likely).sum((1, 2)) / torch.maximum(mask, likely).sum((1, 2)).clamp(min=1e-6),
        "support": (boundary * outline).sum((1, 2)) / length,
        "clutter": (boundary * (mask - outline)).sum((1, 2)) / area,
        "fill": mask.mean((1, 2)),
        "fill squared": mask.mean((1, 2)).square(),
        "size": sides.amin(1).clamp(8, 128).log(),
        "raggedness": (length / area.sqrt()).log(),
        "indecision": (level * (1 - level)).mean((1, 2)),
        "carried": (mask * (score < 0.5)).mean((1, 2)),  # foreground that its own score does not call for
        "coherence": _coherence(box_part(embedding, CELL), mask[:, None]),
        "plain ring": _coherence(embedding, ring),
    }


def estimate_iou(crops: Crops, level: Tensor, score: Tensor, sides: Tensor) -> Tensor:
    terms = [_WEIGHTS[name] * cue for name, cue in cues(crops, level, score, sides).items()]
    return (torch.stack(terms, 1).sum(1) + _BIAS).sigmoid()
