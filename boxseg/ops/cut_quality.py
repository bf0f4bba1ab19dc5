"""The IoU that a GrabCut+ mask probably has, estimated without ground truth."""

import torch
import torch.nn.functional as F
from torch import Tensor

from boxseg.ops.grabcut import BOX, Crops, box_part

_WEIGHTS = (1.86, 7.51, 1.32, -5.17, -2.6, -0.56, -0.93)
"""A logistic fit of `cues` to the true IoU on VOC 2007's segmentation train split."""


def cues(crops: Crops, level: Tensor, score: Tensor, sides: Tensor) -> Tensor:
    """(B, 7) from (B, S, S) maps over the boxes, and the boxes' (B, 2) sides in the image's pixels."""
    mask, likely, cell = (level > 0.5).float(), score.sigmoid(), BOX // level.shape[-1]
    agreement = (mask * likely).sum((1, 2)) / torch.maximum(mask, likely).sum((1, 2)).clamp(min=1e-6)
    shifts = F.pad(mask, (1,) * 4)
    outline = mask - shifts[:, :-2, 1:-1] * shifts[:, 2:, 1:-1] * shifts[:, 1:-1, :-2] * shifts[:, 1:-1, 2:] * mask
    boundary = F.avg_pool2d(box_part(crops.boundary, 1), cell)[:, 0]
    length, area = outline.sum((1, 2)).clamp(min=1), mask.sum((1, 2)).clamp(min=1)
    support = (boundary * outline).sum((1, 2)) / length
    clutter = (boundary * (mask - outline)).sum((1, 2)) / area
    size = sides.amin(1).clamp(8, 128).log()
    raggedness = (length / area.sqrt()).log()
    return torch.stack([torch.ones_like(size), agreement, support, clutter, mask.mean((1, 2)), size, raggedness], 1)


def estimate_iou(crops: Crops, level: Tensor, score: Tensor, sides: Tensor) -> Tensor:
    return (cues(crops, level, score, sides) * level.new_tensor(_WEIGHTS)).sum(1).sigmoid()
