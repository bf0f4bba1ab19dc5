"""The input convention that all networks share."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Normalise(nn.Module):
    """RGB in 0..255, (B, H, W, 3) of any dtype, to ImageNet-normalised floats (B, 3, H, W), channels last."""

    mean: Tensor
    scale: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor([0.485, 0.456, 0.406]), persistent=False)
        self.register_buffer("scale", 1 / (255 * torch.tensor([0.229, 0.224, 0.225])), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return ((images.to(self.mean.dtype) - self.mean) * self.scale).permute(0, 3, 1, 2)


def resize(maps: Tensor, shape: Sequence[int]) -> Tensor:
    """(B, C, h, w) maps interpolated to `shape`."""
    return maps if maps.shape[2:] == tuple(shape) else F.interpolate(maps, tuple(shape), mode="bilinear")
