"""Masks as PNG files: class maps with VOC's palette, and COCO's panoptic PNGs."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from boxseg.io.files import atomic, write_bytes
from boxseg.io.images import open_image
from boxseg.structures.errors import BoxsegError
from boxseg.structures.masks import ClassImage
from boxseg.structures.partition import Segments
from boxseg.structures.records import ClassMap


def _voc_palette() -> Any:
    """VOC's colours: an index's bits are dealt to red, green and blue, highest place first."""
    bits = np.arange(256)[:, None, None] >> np.arange(9).reshape(3, 3) & 1
    return (bits << np.array([7, 6, 5])[:, None]).sum(1).astype(np.uint8)


PALETTE: NDArray[np.uint8] = _voc_palette()


def class_image_bytes(semantic: ClassImage) -> bytes:
    """A PNG file."""
    image = Image.fromarray(semantic)
    if semantic.dtype == np.uint8:
        image.putpalette(PALETTE.tobytes())
    image.save(buffer := io.BytesIO(), "PNG", compress_level=1)
    return buffer.getvalue()


def write_class_image(path: Path, semantic: ClassImage) -> None:
    write_bytes(path, class_image_bytes(semantic))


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
    if indices.max() >= len(classes) and (stray := (indices >= len(classes)) & (indices != classes.ignore_index)).any():
        raise BoxsegError(f"{path}: has index {indices[stray][0]}, but the classes end at {len(classes) - 1}")
    return indices.astype(classes.dtype, copy=False)


def write_segments(path: Path, ids: NDArray[np.uint32]) -> None:
    with atomic(path) as temporary:
        image = Image.frombuffer("RGBX", ids.shape[::-1], np.ascontiguousarray(ids, "<u4").tobytes()).convert("RGB")
        image.save(temporary, "PNG", compress_level=1)


def read_segments(path: Path, shape: tuple[int, int]) -> Segments:
    """The (H, W) ids, R + 256·G + 256²·B, in a panoptic PNG; 0 is void."""
    with open_image(path) as image:
        ids: Segments = np.asarray(image.convert("RGBA")).view("<i4")[..., 0] & 0xFFFFFF
    if ids.shape != shape:
        raise BoxsegError(f"{path}: is {ids.shape[1]}×{ids.shape[0]}, but its image is {shape[1]}×{shape[0]}")
    return ids
