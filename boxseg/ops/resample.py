"""Resizing, cropping and pasting as two matrix products, which run on any device and export to any runtime."""

import torch
from torch import Tensor


def _weights(start: Tensor, stop: Tensor, count: int, length: int) -> Tensor:
    """(..., count, length): how much of each pixel lies under each cell. A cell is at least one pixel wide."""
    step = ((stop - start) / count)[..., None, None]
    centres = start[..., None, None] + (torch.arange(count, device=start.device)[:, None] + 0.5) * step
    half, pixels = step.clamp(min=1) / 2, torch.arange(length, device=start.device, dtype=start.dtype)
    overlap = (torch.minimum(centres + half, pixels + 1) - torch.maximum(centres - half, pixels)).clamp(min=0)
    return overlap / torch.maximum(overlap.sum(-1, keepdim=True), half)


def resample(images: Tensor, regions: Tensor, shape: tuple[int, int]) -> Tensor:
    """(B, N, 4) `regions` of (B, H, W, C) images, each stretched to `shape`: (B, N, h, w, C) floats.

    Like `resize_image`, it averages where it shrinks and interpolates otherwise. Beyond the image is 0.
    """
    x0, y0, x1, y1 = regions.unbind(-1)
    rows, columns = _weights(y0, y1, shape[0], images.shape[1]), _weights(x0, x1, shape[1], images.shape[2])
    return torch.einsum("bnxw,bnywc->bnyxc", columns, torch.einsum("bnyh,bhwc->bnywc", rows, images.float()))
