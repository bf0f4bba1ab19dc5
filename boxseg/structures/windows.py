"""Rectangles of whole pixels."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from boxseg.structures.records import Boxes

Mask = NDArray[np.bool_]


class Window(NamedTuple):
    """A rectangle of whole pixels, far edge exclusive."""

    x0: int
    y0: int
    x1: int
    y1: int

    @classmethod
    def of(cls, corners: Sequence[float] | Boxes, shape: tuple[int, ...]) -> "Window":
        """The pixels whose centres lie in a box; at least one."""
        x0, y0, x1, y1 = [math.ceil(value - 0.5) for value in corners]
        if x1 <= x0:
            x0 = min(int((corners[0] + corners[2]) / 2), shape[1] - 1)
        if y1 <= y0:
            y0 = min(int((corners[1] + corners[3]) / 2), shape[0] - 1)
        return cls(x0, y0, max(x1, x0 + 1), max(y1, y0 + 1))

    @property
    def shape(self) -> tuple[int, int]:
        return self.y1 - self.y0, self.x1 - self.x0

    @property
    def area(self) -> int:
        return (self.y1 - self.y0) * (self.x1 - self.x0)

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.y0, self.y1), slice(self.x0, self.x1)

    def grown(self, share: float, shape: tuple[int, ...]) -> "Window":
        """With `share` of its size added on each side, as far as the image goes."""
        return self.padded(math.ceil(share * (self.x1 - self.x0)), math.ceil(share * (self.y1 - self.y0)), shape)

    def padded(self, dx: int, dy: int, shape: tuple[int, ...]) -> "Window":
        """With so many pixels added on each side, as far as the image goes."""
        return Window(
            max(self.x0 - dx, 0), max(self.y0 - dy, 0), min(self.x1 + dx, shape[1]), min(self.y1 + dy, shape[0])
        )

    def holds(self, other: "Window") -> bool:
        return self.x0 <= other.x0 and self.y0 <= other.y0 and other.x1 <= self.x1 and other.y1 <= self.y1

    def meets(self, other: "Window") -> bool:
        """Whether they have a pixel in common."""
        return self.x0 < other.x1 and other.x0 < self.x1 and self.y0 < other.y1 and other.y0 < self.y1

    def overlap(self, other: "Window") -> "Window":
        """The pixels that are in both. They must have some."""
        return Window(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))

    def within(self, outer: "Window") -> "Window":
        """The same pixels, counted from the corner of `outer`."""
        return Window(self.x0 - outer.x0, self.y0 - outer.y0, self.x1 - outer.x0, self.y1 - outer.y0)

    def joined(self, other: "Window | None") -> "Window":
        """The smallest window that holds both."""
        return self if other is None else Window(*map(min, self[:2], other[:2]), *map(max, self[2:], other[2:]))
