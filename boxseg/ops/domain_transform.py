"""Edge-aware smoothing by the domain transform (Gastal and Oliveira, 2011), as matrix products, so it exports."""

from contextlib import nullcontext

import torch
from torch import Tensor

_REACH = 40.0  # pixels, where there is no contour
_BARRIER = 4.0  # a pixel of full contour counts as so many reaches
_ROUNDS = 3


def _row_filters(contours: Tensor) -> Tensor:
    """(B, H, W, W): the weights with which each pixel averages its row."""
    steps = 1 / _REACH + _BARRIER * contours
    places = steps.cumsum(-1) - steps / 2
    distances = (places[..., None] - places[..., None, :]).abs_().clamp_(max=20)  # further, weights would be subnormal
    return distances.neg_().softmax(-1)


def smooth_within_contours(values: Tensor, contours: Tensor) -> Tensor:
    """(B, H, W) values, averaged along rows and columns but hardly across (B, H, W) contours in 0..1."""
    with torch.autocast(values.device.type, enabled=False) if values.is_cuda else nullcontext():
        filters = _row_filters(contours), _row_filters(contours.transpose(1, 2))
        for weights in filters * _ROUNDS:
            values = (values[..., None, :] @ weights.transpose(2, 3))[..., 0, :].transpose(1, 2)
    return values
