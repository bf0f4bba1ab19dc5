"""The normalisation of colours that all networks share."""

import torch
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
