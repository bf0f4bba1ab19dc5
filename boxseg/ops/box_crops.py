"""What a network that segments one box sees, and the way back from its output to the image."""

import math

import torch
from torch import Tensor

from boxseg.ops.resample import resample
from boxseg.structures.windows import Window

_MARGIN = 1 / 6  # of the box, on each side
_LEAST_MARGIN = 2.0  # pixels, so that a tiny box has some context too
_ASPECT = 0.25  # 0 stretches every box to a square, and 1 keeps its shape


def contexts(boxes: Tensor) -> Tensor:
    """The regions (..., 4) that are cropped for boxes (..., 4)."""
    centre, size = (boxes[..., :2] + boxes[..., 2:]) / 2, (boxes[..., 2:] - boxes[..., :2]).clamp(min=1)
    reach = size ** (1 - _ASPECT) * size.amax(-1, keepdim=True) ** _ASPECT * (0.5 + _MARGIN) + _LEAST_MARGIN
    return torch.cat([centre - reach, centre + reach], -1)


def _in_crop(rectangles: Tensor, boxes: Tensor, size: int) -> Tensor:
    """Rectangles of the image in the coordinates of the boxes' crops."""
    near, far = contexts(boxes).chunk(2, -1)
    return (rectangles - torch.cat([near, near], -1)) * size / torch.cat([far - near, far - near], -1)


def crop(images: Tensor, boxes: Tensor, size: int) -> Tensor:
    """(B, H, W, C) images and (B, N, 4) boxes to (B, N, size, size, C + 1) in 0..255. The last channel is the box."""
    x0, y0, x1, y1 = _in_crop(boxes, boxes, size)[..., None].unbind(-2)
    cells = torch.arange(size, device=boxes.device) + 0.5
    inside = ((cells >= y0) & (cells < y1))[..., None] & ((cells >= x0) & (cells < x1))[..., None, :]
    return torch.cat([resample(images, contexts(boxes), (size, size)).round(), 255 * inside[..., None].float()], -1)


def crop_one(image: Tensor, box: Tensor, size: int) -> Tensor:
    """`crop` for one (H, W, C) image and one box, at a cost that follows the box's size and not the image's.

    The box is on the host, so that a GPU need not be waited for.
    """
    left, top, right, bottom = contexts(box).tolist()
    left, top = max(0, math.floor(left) - 1), max(0, math.floor(top) - 1)
    part = image[top : math.ceil(bottom) + 1, left : math.ceil(right) + 1]
    moved = (box - box.new_tensor([left, top, left, top])).to(image.device, non_blocking=True)
    return crop(part[None], moved[None, None], size)[0, 0].byte()


def paste(scores: Tensor, boxes: Tensor, windows: Tensor, shape: tuple[int, int]) -> Tensor:
    """Scores (K, s, s) on the crops of boxes (K, 4) to (K, h, w) on the image's `windows` (K, 4) of that `shape`."""
    return resample(scores[..., None], _in_crop(windows, boxes, scores.shape[1])[:, None], shape)[:, 0, :, :, 0]


def paste_one(scores: Tensor, box: Tensor, window: Window) -> Tensor:
    """`paste` for the scores (s, s) of one box."""
    return paste(scores[None], box[None], box.new_tensor([window]), window.shape)[0]
