"""Masks as PNG files: class maps with VOC's palette, and COCO's panoptic PNGs."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from boxseg.io.files import write_bytes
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
_COLOUR_CODE = np.array([1 << 16, 1 << 8, 1])  # RGB as one number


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
    _require_shape(path, indices.shape, shape)
    return indices


def read_class_image(path: Path, shape: tuple[int, int], classes: ClassMap) -> ClassImage:
    indices = read_indices(path, shape)
    if indices.max() >= len(classes) and (stray := (indices >= len(classes)) & (indices != classes.ignore_index)).any():
        raise BoxsegError(f"{path}: has index {indices[stray][0]}, but the classes end at {len(classes) - 1}")
    return indices.astype(classes.dtype, copy=False)


def read_painted(path: Path, shown: ClassImage, classes: ClassMap) -> ClassImage:
    """A class map that a person has saved anew, which was `shown` before.

    A paint program keeps the colours and may renumber them, or save RGB. A script keeps the indices and may
    give them another palette, or none.
    """
    with open_image(path) as image:
        values, palette = np.asarray(image), image.mode == "P"
        is_coloured = palette or values.ndim == 3
        colours = np.asarray(image.convert("RGBA")) if is_coloured else None
    _require_shape(path, values.shape[:2], shown.shape)
    if colours is None or classes.dtype is not np.uint8:
        return read_class_image(path, shown.shape, classes)
    codes, places = np.unique((colours[..., :3] * (colours[..., 3:] > 0)) @ _COLOUR_CODE, return_inverse=True)
    valid = [*range(len(classes)), classes.ignore_index]
    indices = dict(zip((PALETTE[valid] @ _COLOUR_CODE).tolist(), valid, strict=True))
    stray = [code for code in codes.tolist() if code not in indices]
    if not stray and (not palette or len(codes) == len(np.unique(values))):
        return np.array([indices[code] for code in codes.tolist()], np.uint8)[places]
    if palette and (not shown.any() or 2 * (values == shown)[shown > 0].sum() > np.count_nonzero(shown)):
        return read_class_image(path, shown.shape, classes)
    if not stray:
        raise BoxsegError(f"{path}: its palette gives several indices one colour; save it with its own palette")
    raise BoxsegError(f"{path}: has the colour #{stray[0]:06x}, which is no class's; paint without smoothing")


def segments_bytes(ids: NDArray[Any]) -> bytes:
    """A panoptic PNG file."""
    image = Image.frombuffer("RGBX", ids.shape[::-1], np.ascontiguousarray(ids, "<u4").tobytes()).convert("RGB")
    image.save(buffer := io.BytesIO(), "PNG", compress_level=1)
    return buffer.getvalue()


def write_segments(path: Path, ids: NDArray[np.uint32]) -> None:
    write_bytes(path, segments_bytes(ids))


def segments_in(image: Image.Image) -> Segments:
    """The (H, W) ids, R + 256·G + 256²·B, in a panoptic PNG; 0 is void."""
    ids: Segments = np.asarray(image.convert("RGBA")).view("<i4")[..., 0] & 0xFFFFFF
    return ids


def read_segments(path: Path, shape: tuple[int, int]) -> Segments:
    with open_image(path) as image:
        ids = segments_in(image)
    _require_shape(path, ids.shape, shape)
    return ids


def _require_shape(path: Path, found: tuple[int, ...], shape: tuple[int, ...]) -> None:
    if found != shape:
        raise BoxsegError(f"{path}: is {found[1]}×{found[0]}, but its image is {shape[1]}×{shape[0]}")
