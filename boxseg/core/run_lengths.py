"""COCO's run-length codes, in time that follows an object's size and not its image's."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_mask

from boxseg.core.errors import BoxsegError
from boxseg.core.windows import Mask, Window

Rle = dict[str, Any]


def _compressed(counts: NDArray[np.int64], shape: tuple[int, int]) -> Rle:
    code = coco_mask.frPyObjects({"size": shape, "counts": counts}, *shape)
    return {"size": list(shape), "counts": code["counts"].decode()}


def encode(mask: Mask, window: Window, shape: tuple[int, int]) -> Rle:
    """The code of a window's mask in an image of that `shape`."""
    height, width = shape
    framed = np.zeros((mask.shape[1], mask.shape[0] + 2), bool)
    framed[:, 1:-1] = mask.T
    columns, rows = np.divmod(np.flatnonzero(framed[:, 1:] != framed[:, :-1]), mask.shape[0] + 1)
    changes, repeats = np.unique((columns + window.x0) * height + rows + window.y0, return_counts=True)
    changes = changes[(repeats == 1) & (changes < height * width)]  # a run may go on in the next column
    return _compressed(np.diff(changes, prepend=0, append=height * width), shape)


def encode_whole(mask: Mask) -> Rle:
    return dict(coco_mask.encode(np.asfortranarray(mask).view(np.uint8)))


def _counts(text: str | bytes) -> NDArray[np.int64]:
    """A count is groups of 5 bits, lowest first and signed; from the fourth on, less the count two before.

    pycocotools only decodes to a whole image, and does not check that the runs fit it.
    """
    groups = np.frombuffer(text.encode("ascii") if isinstance(text, str) else text, np.uint8).astype(np.int64) - 48
    ends = np.flatnonzero(groups & 32 == 0)
    if not len(ends) or ends[-1] != len(groups) - 1:
        raise ValueError("its code is cut short")
    starts = np.append(0, ends[:-1] + 1)
    digits = groups & 31
    digits[ends] -= (digits[ends] & 16) << 1
    counts = np.add.reduceat(digits << 5 * (np.arange(len(groups)) - np.repeat(starts, ends - starts + 1)), starts)
    for first in (1, 2):
        counts[first::2] = counts[first::2].cumsum()
    return counts


@dataclass(frozen=True)
class Runs:
    """A mask as the places, column by column, at which it begins and ends."""

    changes: NDArray[np.int64]
    shape: tuple[int, int]

    @property
    def extent(self) -> Window | None:
        """The smallest window that holds it; None if it is empty."""
        starts, stops = self.changes[::2], self.changes[1::2]
        if not (filled := stops > starts).any():
            return None
        (left, top), (right, bottom) = (np.divmod(at[filled], self.shape[0]) for at in (starts, stops - 1))
        y0, y1 = (0, self.shape[0]) if (left != right).any() else (int(top.min()), int(bottom.max()) + 1)
        return Window(int(left[0]), y0, int(right[-1]) + 1, y1)

    @property
    def rle(self) -> Rle:
        return _compressed(np.diff(self.changes, prepend=0, append=self.shape[0] * self.shape[1]), self.shape)

    def mask(self, window: Window | None = None) -> Mask:
        window = window or Window(0, 0, *self.shape[::-1])
        height, width = window.shape
        columns, rows = np.divmod(self.changes, self.shape[0])
        places = ((columns - window.x0) * height + (rows - window.y0).clip(0, height)).clip(0, height * width)
        lengths = np.diff(places, prepend=0, append=height * width)
        return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(width, height).T


def decode_runs(segmentation: Any, shape: tuple[int, int]) -> Runs:
    """A COCO segmentation: polygons, or a run-length code in either form."""
    try:
        if isinstance(segmentation, list):
            polygons = [np.array(polygon, float) for polygon in segmentation if len(polygon) >= 6]
            if not polygons:
                return Runs(np.zeros(0, np.int64), shape)
            if not all((abs(polygon) < 100 * max(shape)).all() for polygon in polygons):  # pycocotools walks each side
                raise ValueError("its polygon lies far outside the image")
            segmentation = coco_mask.merge(coco_mask.frPyObjects([each.tolist() for each in polygons], *shape))
        elif tuple(segmentation["size"]) != shape:
            raise ValueError(f"its size is {segmentation['size']} and the image's {list(shape)}")
        given = segmentation["counts"]
        counts = _counts(given) if isinstance(given, str | bytes) else np.array(given, np.int64)
        if counts.ndim != 1 or counts.sum() != shape[0] * shape[1] or counts.min() < 0:
            raise ValueError("its runs do not add up to the image's size")
    except (KeyError, OverflowError, TypeError, ValueError) as error:
        raise BoxsegError(f"a segmentation cannot be decoded: {error}") from error
    return Runs(counts.cumsum()[: len(counts) // 2 * 2], shape)
