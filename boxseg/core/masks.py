"""Masks of single objects, their run-length codes, and class maps made from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pycocotools import mask as coco_mask

from boxseg.core.errors import BoxsegError
from boxseg.core.files import atomic
from boxseg.core.images import open_image
from boxseg.core.records import Boxes, ClassMap, Sample

Mask = NDArray[np.bool_]
ClassImage = NDArray[Any]
"""(H, W) class indices in the `ClassMap`'s dtype."""
Rle = dict[str, Any]


class Window(NamedTuple):
    """A rectangle of whole pixels, far edge exclusive."""

    x0: int
    y0: int
    x1: int
    y1: int

    @classmethod
    def of(cls, corners: Sequence[float] | Boxes, shape: tuple[int, ...]) -> "Window":
        """The pixels whose centres lie in a box; at least one."""
        x0, y0, x1, y1 = (math.ceil(value - 0.5) for value in corners)
        if x1 <= x0:
            x0 = min(int((corners[0] + corners[2]) / 2), shape[1] - 1)
        if y1 <= y0:
            y0 = min(int((corners[1] + corners[3]) / 2), shape[0] - 1)
        return cls(x0, y0, max(x1, x0 + 1), max(y1, y0 + 1))

    @property
    def shape(self) -> tuple[int, int]:
        return self.y1 - self.y0, self.x1 - self.x0

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.y0, self.y1), slice(self.x0, self.x1)

    def grown(self, share: float, shape: tuple[int, ...]) -> "Window":
        """With `share` of its size added on each side, as far as the image goes."""
        dy, dx = (math.ceil(share * side) for side in self.shape)
        return Window(
            max(0, self.x0 - dx),
            max(0, self.y0 - dy),
            min(shape[1], self.x1 + dx),
            min(shape[0], self.y1 + dy),
        )

    def within(self, outer: "Window") -> "Window":
        """The same pixels, counted from the corner of `outer`."""
        return Window(self.x0 - outer.x0, self.y0 - outer.y0, self.x1 - outer.x0, self.y1 - outer.y0)


@dataclass(frozen=True)
class BoxMask:
    """One object's mask. The arrays cover its window, not the image."""

    window: Window
    foreground: Mask
    unsure: Mask | None = None
    quality: float | None = None
    """Estimated IoU with the true mask."""
    guess: Mask | None = None
    """The best mask of the whole object, where `foreground` is only its sure part."""

    @property
    def whole(self) -> Mask:
        """The object as a format with no ignore should get it."""
        if self.guess is not None:
            return self.guess
        return self.foreground if self.unsure is None else self.foreground | self.unsure

    def full(self, shape: tuple[int, ...]) -> Mask:
        """The foreground at the image's size."""
        mask = np.zeros(shape[:2], bool)
        mask[self.window.slices] = self.foreground
        return mask


def box_ious(first: Boxes, second: Boxes) -> NDArray[np.float64]:
    """(N, 4) and (M, 4) corners to (N, M) overlaps."""
    a, b = first[:, None], second[None]
    shared = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(-1)
    areas = (a[..., 2:] - a[..., :2]).prod(-1) + (b[..., 2:] - b[..., :2]).prod(-1)
    return np.asarray(shared / np.maximum(areas - shared, 1e-12))


def encode(mask: Mask, window: Window, shape: tuple[int, int]) -> Rle:
    """COCO's run-length code of a window's mask, in time that follows the window's size."""
    height, width = shape
    framed = np.zeros((mask.shape[1], mask.shape[0] + 2), bool)
    framed[:, 1:-1] = mask.T
    columns, rows = np.divmod(np.flatnonzero(framed[:, 1:] != framed[:, :-1]), mask.shape[0] + 1)
    changes, repeats = np.unique((columns + window.x0) * height + rows + window.y0, return_counts=True)
    changes = changes[(repeats == 1) & (changes < height * width)]  # a run may go on in the next column
    return _compressed({"size": shape, "counts": np.diff(changes, prepend=0, append=height * width)}, shape)


def _compressed(runs: Rle, shape: tuple[int, int]) -> Rle:
    return {"size": list(shape), "counts": coco_mask.frPyObjects(runs, *shape)["counts"].decode()}


def decode(segmentation: Any, shape: tuple[int, int]) -> Mask:
    """A COCO segmentation (polygons, or a run-length code in either form) as an (H, W) mask."""
    try:
        if isinstance(segmentation, list):
            polygons = [polygon for polygon in segmentation if len(polygon) >= 6]
            if not polygons:
                return np.zeros(shape, bool)
            segmentation = coco_mask.merge(coco_mask.frPyObjects(polygons, *shape))
        elif tuple(segmentation["size"]) != shape:
            raise ValueError(f"its size is {segmentation['size']} and the image's {list(shape)}")
        elif isinstance(segmentation["counts"], list):
            if sum(segmentation["counts"]) != shape[0] * shape[1]:
                raise ValueError("its runs do not add up to the image's size")
            segmentation = _compressed(segmentation, shape)
        return np.asarray(coco_mask.decode(segmentation)).view(bool)
    except (KeyError, OverflowError, TypeError, ValueError) as error:
        raise BoxsegError(f"a segmentation cannot be decoded: {error}") from error


def compose(sample: Sample, masks: Sequence[BoxMask], classes: ClassMap) -> ClassImage:
    """The class map of an image's objects. The smaller box is in front, and foreground wins over ignore."""
    semantic = np.zeros(sample.shape, classes.dtype)
    for box in sample.boxes:
        if box.crowd:
            semantic[Window.of(box.corners, sample.shape).slices] = classes.ignore_index
    for mask in masks:
        if mask.unsure is not None:
            semantic[mask.window.slices][mask.unsure] = classes.ignore_index
    for box, mask in sorted(zip(sample.objects, masks, strict=True), key=lambda pair: -pair[0].area):
        semantic[mask.window.slices][mask.foreground] = box.label
    return semantic


def _voc_palette() -> Any:
    """VOC's colours: an index's bits are dealt to red, green and blue, highest place first."""
    bits = np.arange(256)[:, None, None] >> np.arange(9).reshape(3, 3) & 1
    return (bits << np.array([7, 6, 5])[:, None]).sum(1).astype(np.uint8)


PALETTE: NDArray[np.uint8] = _voc_palette()


def write_class_image(path: Path, semantic: ClassImage) -> None:
    image = Image.fromarray(semantic)
    if semantic.dtype == np.uint8:
        image.putpalette(PALETTE.tobytes())
    with atomic(path) as temporary:
        image.save(temporary, "PNG", compress_level=1)


def read_indices(path: Path, shape: tuple[int, int]) -> NDArray[Any]:
    """The indices in a palette, grey or 16-bit PNG of the given height and width."""
    with open_image(path) as image:
        indices = np.asarray(image)
    if indices.ndim != 2:
        raise BoxsegError(f"{path}: holds colours; a mask must be a palette or grey PNG of indices")
    if indices.shape != shape:
        raise BoxsegError(f"{path}: is {indices.shape[1]}×{indices.shape[0]}, but its image is {shape[1]}×{shape[0]}")
    return indices


def read_class_image(path: Path, shape: tuple[int, int], classes: ClassMap) -> ClassImage:
    indices = read_indices(path, shape)
    stray = (indices >= len(classes)) & (indices != classes.ignore_index)
    if stray.any():
        raise BoxsegError(f"{path}: has index {indices[stray][0]}, but the classes end at {len(classes) - 1}")
    return indices.astype(classes.dtype, copy=False)
