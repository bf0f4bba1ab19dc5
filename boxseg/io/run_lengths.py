"""COCO's run-length codes, in time that follows an object's size and not its image's."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_mask

from boxseg.structures.errors import BoxsegError
from boxseg.structures.windows import Mask, Window

Rle = dict[str, Any]


def _as_text(code: Any) -> Rle:
    return {"size": list(code["size"]), "counts": code["counts"].decode()}


def _compressed(counts: NDArray[np.int64], shape: tuple[int, int]) -> Rle:
    return _as_text(coco_mask.frPyObjects({"size": shape, "counts": counts}, *shape))


def _lengths(changes: NDArray[np.int64], total: int) -> NDArray[np.int64]:
    """`np.diff` from 0 to `total`, which costs ten times as much on so few values."""
    lengths = np.concatenate((changes, (total,)))
    lengths[1:] -= changes
    return lengths


def encode(mask: Mask, window: Window, shape: tuple[int, int]) -> Rle:
    """The code of a window's mask in an image of that `shape`."""
    (height, width), rows = shape, mask.shape[0] + 1
    framed = np.zeros(mask.shape[1] * rows + 1, bool)  # column by column, with a gap before and after each
    framed[1:].reshape(-1, rows)[:, :-1] = mask.T
    (changes,) = (framed[1:] != framed[:-1]).nonzero()
    changes += changes // rows * (height - rows) + (window.x0 * height + window.y0)
    if rows > height:  # a run may go on in the next column
        changes, repeats = np.unique(changes, return_counts=True)
        changes = changes[repeats == 1]
    return _compressed(_lengths(changes[changes < height * width], height * width), shape)


def encode_whole(mask: Mask) -> Rle:
    return dict(coco_mask.encode(np.asfortranarray(mask).view(np.uint8)))


def _counts(text: str | bytes) -> NDArray[np.int64]:
    """A count is groups of 5 bits, lowest first and signed; from the fourth on, less the count two before.

    pycocotools only decodes to a whole image, and does not check that the runs fit it.
    """
    groups = np.frombuffer(text.encode("ascii") if isinstance(text, str) else text, np.uint8).astype(np.int64) - 48
    (ends,) = (groups & 32 == 0).nonzero()
    if not len(ends) or ends[-1] != len(groups) - 1:
        raise ValueError("its code is cut short")
    counts, sizes = (groups[ends] & 31 ^ 16) - 16, ends - np.concatenate(((-1,), ends[:-1]))
    for place in range(1, min(int(sizes.max()), 12)):
        (longer,) = (sizes > place).nonzero()
        counts[longer] = counts[longer] << 5 | groups[ends[longer] - place] & 31
    for first in (1, 2):
        counts[first::2] = counts[first::2].cumsum()
    return np.asarray(counts)


@dataclass(frozen=True)
class Runs:
    """A mask, column by column."""

    rle: Rle
    """Compressed, and known to fit the `shape`."""
    shape: tuple[int, int]
    counts: NDArray[np.int64] | None = None
    """Those in `rle`, if they have been read."""

    @cached_property
    def _changes(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The columns and the rows at which it begins and ends, in turn."""
        counts = _counts(self.rle["counts"]) if self.counts is None else self.counts
        return np.divmod(counts.cumsum()[: len(counts) // 2 * 2], self.shape[0])

    @property
    def area(self) -> int:
        return int(coco_mask.area(self.rle))

    @property
    def extent(self) -> Window | None:
        """The smallest window that holds it; None if it is empty."""
        x, y, width, height = map(int, coco_mask.toBbox(self.rle).tolist())
        return Window(x, y, x + width, y + height) if self.area else None

    def mask(self, window: Window | None = None) -> Mask:
        window = window or Window(0, 0, *self.shape[::-1])
        (height, width), (columns, rows) = window.shape, self._changes
        places = (columns - window.x0) * height + np.minimum(np.maximum(rows - window.y0, 0), height)
        lengths = _lengths(np.minimum(np.maximum(places, 0), height * width), height * width)
        values = np.zeros(len(lengths), bool)
        values[1::2] = True
        return values.repeat(lengths).reshape(width, height).T


def decode_runs(segmentation: Any, shape: tuple[int, int]) -> Runs:
    """A COCO segmentation: polygons, or a run-length code in either form."""
    try:
        if isinstance(segmentation, list):
            return _rasterised([list(map(float, polygon)) for polygon in segmentation if len(polygon) >= 6], shape)
        if tuple(segmentation["size"]) != shape:
            raise ValueError(f"its size is {segmentation['size']} and the image's {list(shape)}")
        given = segmentation["counts"]
        counts = _counts(given) if isinstance(given, str | bytes) else np.array(given, np.int64)
        if counts.ndim != 1 or not 0 <= counts.min() <= counts.max() <= shape[0] * shape[1] == counts.sum():
            raise ValueError("its runs do not add up to the image's size")
    except (KeyError, OverflowError, TypeError, ValueError) as error:
        raise BoxsegError(f"a segmentation cannot be decoded: {error}") from error
    if not counts[1:].all():  # pycocotools misjudges the extent of a mask with empty runs
        changes, repeats = np.unique(counts.cumsum()[:-1], return_counts=True)
        counts = _lengths(changes[(repeats % 2 == 1) & (changes < shape[0] * shape[1])], shape[0] * shape[1])
    return Runs(_compressed(counts, shape), shape, counts)


def _rasterised(polygons: list[list[float]], shape: tuple[int, int]) -> Runs:
    if not polygons:
        return Runs(_compressed(np.array([shape[0] * shape[1]]), shape), shape)
    for polygon in polygons:  # pycocotools walks each side
        if not (math.isfinite(sum(polygon)) and max(map(abs, polygon)) < 100 * max(shape)):
            raise ValueError("its polygon lies far outside the image")
    return Runs(_as_text(coco_mask.merge(coco_mask.frPyObjects(polygons, *shape))), shape)
