"""The square crop round one box that `box-sam` and `box-sam-fast` see, and the way back to the image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from boxseg.io.images import resize_image
from boxseg.structures.records import Boxes, Clicks, Pixels
from boxseg.structures.windows import Window

SIZE_STEP = 32
"""Pixels. Every crop's side is a multiple of this."""
NEGATIVE, POSITIVE, TOP_LEFT, BOTTOM_RIGHT = range(4)
"""The kinds of point in a prompt: two kinds of click, and the box's corners."""

MARGIN = 0.125
"""The share of its box that a crop shows beyond each side, at least."""
_SMALLEST_CROP = 128  # pixels
_LEAST_MARGIN = 2.0  # pixels, so that a tiny box has some context too
_ASPECT = 0.25  # 0 stretches every box to a square, and 1 keeps its shape
_ALIASING = 1.3  # image pixels to a crop pixel, above which the image is averaged before it is sampled


@dataclass(frozen=True)
class CropSizes:
    """The sides, in pixels, that a network's crops may have."""

    smallest: int
    largest: int

    @classmethod
    def of(cls, architecture: str, largest: int) -> Self:
        """`box-sam-fast` has one size, because the statistics of its BatchNorm depend on it."""
        return cls(min(_SMALLEST_CROP, largest) if architecture == "box-sam" else largest, largest)

    def for_box(self, box: Sequence[float] | Boxes) -> int:
        """A small box has little detail, so it takes a small crop, which costs less."""
        short, long = sorted((box[2] - box[0], box[3] - box[1]))
        wanted = 104 + 0.7 * long**0.75 * short**0.25
        return self.clamp(SIZE_STEP * round(wanted / SIZE_STEP))

    def clamp(self, size: int) -> int:
        return min(max(size, self.smallest), self.largest)


@dataclass(frozen=True)
class CropFrame:
    """A rectangle of an image, stretched to `size` by `size` pixels. Pairs are in the order x, y."""

    box: NDArray[np.float64]
    origin: NDArray[np.float64]
    """The crop's top left corner in the image."""
    step: NDArray[np.float64]
    """Image pixels to a crop pixel."""
    size: int

    @classmethod
    def around(cls, box: ArrayLike, size: int) -> Self:
        corners = np.asarray(box, np.float64)
        centre = (corners[:2] + corners[2:]) / 2
        sides = np.maximum(corners[2:] - corners[:2], 1)
        reach = sides ** (1 - _ASPECT) * sides.max() ** _ASPECT * (0.5 + MARGIN) + _LEAST_MARGIN
        return cls(corners, centre - reach, 2 * reach / size, size)

    def extent(self, shape: Sequence[int]) -> Window:
        """The pixels of an image of that `shape` that the crop is made from."""
        x0, y0 = (max(0, math.floor(edge) - 1) for edge in self.origin)
        x1, y1 = (math.ceil(edge) + 1 for edge in self.origin + self.size * self.step)
        return Window(x0, y0, min(x1, shape[1]), min(y1, shape[0]))

    def cut(self, image: NDArray[np.uint8], fill: float | None = None) -> NDArray[np.uint8]:
        """The crop of an (H, W, C) image. What lies beyond the image gets `fill`, or else the crop's mean colour."""
        window = self.extent(image.shape)
        part = image[window.slices]
        sides = np.array(window.shape[::-1])
        if self.step.max() > _ALIASING:
            width, height = np.ceil(sides / np.maximum(self.step, 1)).astype(int).tolist()
            part = resize_image(part, (height, width))
        scale = part.shape[1::-1] / sides
        border = cv2.mean(part) if fill is None else (fill,) * 4
        return _sample(
            part,
            start=(self.origin - window[:2]) * scale,
            step=self.step * scale,
            shape=(self.size, self.size),
            borderValue=border,
        )

    def cells_under(self, window: Window) -> Window:
        """The pixels of the crop from which `paste` takes a `window` of the image."""
        x0, y0 = (max(0, math.floor(edge) - 1) for edge in (window[:2] - self.origin) / self.step)
        x1, y1 = (min(self.size, math.ceil(edge) + 1) for edge in (window[2:] - self.origin) / self.step)
        return Window(x0, y0, x1, y1)

    def paste(self, values: NDArray[np.float32], window: Window) -> NDArray[np.float32]:
        """A map on the crop, (size, size) or with channels, at the image's pixels in `window`."""
        start = (window[:2] - self.origin) / self.step
        return _sample(values, start, step=1 / self.step, shape=window.shape, borderMode=cv2.BORDER_REPLICATE)

    def prompt(self, clicks: ArrayLike = ()) -> NDArray[np.float32]:
        """(2 + N, 3) rows of x, y and kind: the box's corners, then the (N, 3) `clicks`. The crop spans 0 to 1."""
        corners = [(*self.box[:2], TOP_LEFT), (*self.box[2:], BOTTOM_RIGHT)]
        points = np.concatenate([corners, np.reshape(clicks, (-1, 3))])
        points[:, :2] = (points[:, :2] - self.origin) / (self.size * self.step)
        return points.astype(np.float32)


@dataclass(frozen=True)
class CropRequest:
    """One box of an image, for the network to segment."""

    image: Pixels
    frame: CropFrame
    clicks: Clicks

    def crop(self) -> Pixels:
        return self.frame.cut(self.image)

    def prompt(self) -> NDArray[np.float32]:
        return self.frame.prompt(self.clicks)


@dataclass(frozen=True)
class CropScores:
    """The network's answer for one box."""

    frame: CropFrame
    logits: NDArray[np.float32]
    """(size, size); the object is where they are above 0."""
    quality: float

    def over(self, window: Window) -> NDArray[np.float32]:
        """The logits of the image's pixels in `window`."""
        return self.frame.paste(self.logits, window)

    def reduced(self) -> Self:
        """At a quarter of the resolution, which is small enough to keep for every box of an image."""
        size = self.frame.size // 4
        frame = replace(self.frame, step=4 * self.frame.step, size=size)
        return replace(self, frame=frame, logits=resize_image(self.logits, (size, size)))


def _sample(
    values: NDArray[Any], start: NDArray[np.float64], step: NDArray[np.float64], shape: tuple[int, int], **border: Any
) -> NDArray[Any]:
    """`values` interpolated on a grid of `shape`, whose top left corner is at `start` and whose cells are `step`."""
    left, top = start + step / 2 - 0.5
    matrix = np.array([[step[0], 0, left], [0, step[1], top]])
    return cv2.warpAffine(values, matrix, shape[::-1], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, **border)
