"""The input convention that all networks share."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

MEAN, STANDARD_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
"""Of ImageNet's colours, as shares of 255."""


class Normalise(nn.Module):
    """RGB in 0..255, (B, H, W, 3) of any dtype, to ImageNet-normalised floats (B, 3, H, W), channels last.

    A fourth channel, the box, goes from 0 to 1.
    """

    mean: Tensor
    scale: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor([*MEAN, 0]), persistent=False)
        self.register_buffer("scale", 1 / (255 * torch.tensor([*STANDARD_DEVIATION, 1])), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        channels = images.shape[3]
        maps = images.permute(0, 3, 1, 2).to(self.mean.dtype)  # first, or ONNX Runtime would loop over three values
        return (maps - self.mean[:channels, None, None]) * self.scale[:channels, None, None]


def resize(maps: Tensor, shape: Sequence[int]) -> Tensor:
    """(B, C, h, w) maps interpolated to `shape`."""
    # An exported graph must not take a branch that depends on the size.
    if not torch.compiler.is_exporting() and maps.shape[2:] == tuple(shape):
        return maps
    return F.interpolate(maps, tuple(shape), mode="bilinear")


def opaque(size: int, least: int, multiple: int = 1) -> int:
    """`size`, of which an export learns only that it is `least` or more `multiple`s. Its formula would take minutes."""
    if isinstance(size, int):
        return size
    count = torch.full((), size // multiple, dtype=torch.int64).item()
    torch._check(count >= least)
    return count * multiple
