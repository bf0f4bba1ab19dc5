"""A CRF that moves class scores to the image's edges, in operators that export.

As in the dense CRF, each pixel hears the pixels of like colour in its part of the image, and its nearest neighbours.
But "like colour" is a shared bin of a coarse histogram and not a Gaussian kernel, so a message is one scatter and one
gather. Several histograms, shifted against each other, soften the bins' edges.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

SIZE = 256
"""Pixels along each side of the picture that it works on, unless the scores are finer."""
_HISTOGRAMS = 4
_COLOUR_BINS, _PLACE_BINS = 24, 2  # across each channel, and across each side of the image
_COLOUR_WEIGHT, _NEIGHBOUR_WEIGHT = 6.0, 3.0  # nats
_SIGMA, _RADIUS = 1.5, 4  # pixels, of the Gaussian over the neighbours
_ITERATIONS = 10
_BINS = (_COLOUR_BINS + 1) ** 3 * (_PLACE_BINS + 1) ** 2  # a shift adds one along each axis


def _bins(images: Tensor, histogram: int) -> Tensor:
    """(B, 1, H × W): each pixel's bin. Each axis has its own shift, so that the histograms' edges cross."""
    height, width = images.shape[1:3]
    rows, columns = ((torch.arange(n, device=images.device) + 0.5) * (_PLACE_BINS / n) for n in (height, width))
    axes = [*(images.float() * (_COLOUR_BINS / 256)).unbind(3), rows[:, None], columns]
    index = torch.zeros((), device=images.device)
    for axis, places in enumerate(axes):
        shift = (histogram * (2 * axis + 1) % _HISTOGRAMS + 0.5) / _HISTOGRAMS
        index = index * (1 + (_COLOUR_BINS if axis < 3 else _PLACE_BINS)) + (places + shift).floor()
    return index.long().flatten(1)[:, None]


def _bin_sums(values: Tensor, bins: Tensor) -> Tensor:
    """For (B, C, N) values, the sum over each one's bin."""
    bins = bins.expand_as(values)
    return values.new_zeros(values.shape[0], values.shape[1], _BINS).scatter_add(2, bins, values).gather(2, bins)


def _blurred(maps: Tensor) -> Tensor:
    taps = (-(torch.arange(-_RADIUS, _RADIUS + 1, device=maps.device) ** 2) / (2 * _SIGMA**2)).exp()
    channels = maps.shape[1]
    kernel = (taps / taps.sum()).expand(channels, 1, 1, -1)
    padded = F.pad(maps, (_RADIUS,) * 4, mode="replicate")
    return F.conv2d(F.conv2d(padded, kernel, groups=channels), kernel.transpose(2, 3), groups=channels)


def binned_crf(scores: Tensor, images: Tensor) -> Tensor:
    """(B, C, h, w) scores and (B, H, W, 3) RGB in 0..255 to (B, C, H, W) scores, by mean-field iterations."""
    unary = F.interpolate(scores, images.shape[1:3], mode="bilinear")
    histograms = [_bins(images, histogram) for histogram in range(_HISTOGRAMS)]
    weights = [_COLOUR_WEIGHT / _HISTOGRAMS / _bin_sums(torch.ones_like(bins).float(), bins) for bins in histograms]
    refined = unary
    for _ in range(_ITERATIONS):
        beliefs = refined.softmax(1)
        refined = unary + _NEIGHBOUR_WEIGHT * _blurred(beliefs)
        for bins, weight in zip(histograms, weights, strict=True):
            refined = refined + (weight * _bin_sums(beliefs.flatten(2), bins)).view_as(unary)
    return refined
