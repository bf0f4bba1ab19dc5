"""Finding, decoding and resizing images."""

import os
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile

from boxseg.core import limits
from boxseg.core.errors import ImageError
from boxseg.core.files import MARKER
from boxseg.core.records import Pixels

SUFFIXES = {
    ".avif",
    ".bmp",
    ".gif",
    ".jfif",
    ".jp2",
    ".jpeg",
    ".jpg",
    ".pgm",
    ".png",
    ".ppm",
    ".tif",
    ".tiff",
    ".webp",
}
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
T = TypeVar("T", bound=np.generic)

# Our own limit applies, and it lies between Pillow's warning and Pillow's refusal.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def list_files(folder: Path, suffixes: set[str] = SUFFIXES) -> list[Path]:
    """The files below `folder`, sorted, without hidden ones and without boxseg's own output."""
    found, visited = [], set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        here = Path(parent)
        if (MARKER in files and here != folder) or here.resolve() in visited:
            folders.clear()
            continue
        visited.add(here.resolve())
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        found += [here / name for name in files if not name.startswith(".")]
    return sorted((path for path in found if path.suffix.lower() in suffixes), key=str)


@contextmanager
def open_image(path: Path) -> Iterator[ImageFile.ImageFile]:
    try:
        with Image.open(path) as image:
            if image.width * image.height > limits.PIXELS_PER_IMAGE:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError:
        raise ImageError(f"{path}: more than the limit of {limits.PIXELS_PER_IMAGE:,} pixels") from None
    except (OSError, ValueError, SyntaxError, EOFError, struct.error) as error:
        raise ImageError(f"{path}: cannot be read as an image: {error}") from error


def _orientation(image: Image.Image) -> int:
    # The base method reads the header alone, whereas PNG's decodes the image. Pillow turns TIFFs itself.
    return 1 if image.format == "TIFF" else Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)


def read_shapes(path: Path) -> tuple[tuple[int, int], tuple[int, int]]:
    """Height and width after EXIF rotation, and as stored, from the header alone."""
    with open_image(path) as image:
        stored = image.height, image.width
        return (stored[::-1] if _orientation(image) in (5, 6, 7, 8) else stored), stored


def read_image(path: Path, upright: bool = True) -> Pixels:
    """Any image as 8-bit RGB; `upright` applies its EXIF rotation."""
    with open_image(path) as image:
        deep = is_deep_colour(image)
        # Pillow's exif_transpose also rewrites the EXIF data, and fails where that is damaged.
        turn = _TURNS.get(_orientation(image)) if upright else None
        picture = Image.fromarray(_read_deep_colour(path, upright and image.format == "TIFF")) if deep else image
        picture = picture if turn is None else picture.transpose(turn)
        if picture.mode.startswith(("I", "F")):
            return as_rgb(np.asarray(picture))
        return np.asarray(picture if picture.mode == "RGB" else picture.convert("RGBA").convert("RGB"))


def verify_image(path: Path) -> None:
    """Raises what `read_image` would. A JPEG's data is all read at an eighth of the size too, and much faster."""
    with open_image(path) as image:
        if image.format == "JPEG":
            image.draft(None, (1, 1))
            image.load()
            return
    read_image(path)


def is_deep_colour(image: ImageFile.ImageFile) -> bool:
    """Whether an image that has not been decoded yet holds 16 bits for each colour."""
    return image.mode in ("RGB", "RGBA") and ";16" in str(image.tile)


def _read_deep_colour(path: Path, upright: bool) -> Pixels:
    """Pillow keeps the high byte of 16-bit colour, which turns 12-bit data nearly black."""
    import cv2

    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | (0 if upright else cv2.IMREAD_IGNORE_ORIENTATION)
    values = cv2.imdecode(np.fromfile(path, np.uint8), flags)
    if values is None:
        raise ValueError("its data is damaged")
    return as_rgb(values[..., ::-1])


def as_rgb(values: NDArray[Any]) -> Pixels:
    """Grey, RGB or RGBA values of any depth as 8-bit RGB.

    White is the least of 1 (floats only) and 8, 10, 12, 14 or 16 bits that holds the brightest value.
    """
    if values.ndim not in (2, 3) or not values.size or (values.ndim == 3 and values.shape[2] not in (1, 3, 4)):
        raise ImageError(f"an image must be (H, W), (H, W, 3) or (H, W, 4), not {values.shape}")
    values = np.atleast_3d(values)[..., :3]
    if values.dtype != np.uint8:
        whites = (1,) * (values.dtype.kind in "fb") + (255, 1023, 4095, 16383, 65535)
        values = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
        values -= min(0, values.min())
        peak = float(values.max())
        values = np.rint(values * (255 / next((white for white in whites if peak <= white), peak)))
    return np.ascontiguousarray(np.broadcast_to(values, (*values.shape[:2], 3)), np.uint8)


def resize_image(image: NDArray[T], shape: tuple[int, int]) -> NDArray[T]:
    """`image` at `shape` (height, width), averaged along an axis that shrinks and interpolated otherwise."""
    import cv2

    height, width = shape
    out: Any = image
    reduced = min(width, image.shape[1]), min(height, image.shape[0])
    if reduced != image.shape[1::-1]:
        out = cv2.resize(out, reduced, interpolation=cv2.INTER_AREA)
    return np.asarray(out if reduced == (width, height) else cv2.resize(out, (width, height)))


def resize_indices(indices: NDArray[T], shape: tuple[int, ...]) -> NDArray[T]:
    """A map of indices at `shape` (height, width), each pixel taken from the nearest one."""
    import cv2

    if indices.shape == shape[:2]:
        return indices
    values: Any = indices
    out: Any = cv2.resize(values, (shape[1], shape[0]), interpolation=cv2.INTER_NEAREST_EXACT)
    return np.asarray(out)
