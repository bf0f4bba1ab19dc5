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
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from boxseg.io.files import MARKER
from boxseg.io.raster_files import Header, raster_header, read_raster
from boxseg.structures import limits
from boxseg.structures.errors import ImageError
from boxseg.structures.records import Pixels, Sample
from boxseg.structures.rendering import Raster, Rendering, is_flat, render
from boxseg.structures.suffixes import DICOM_SUFFIXES, SUFFIXES, TIFF_SUFFIXES, UNREAD_FORMATS

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_AS_MEASURED = Rendering()
T = TypeVar("T", bound=np.generic)

# Our own limit applies, and it lies between Pillow's warning and Pillow's refusal.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def list_files(folder: Path, suffixes: set[str] = SUFFIXES) -> list[Path]:
    """The files below `folder`, sorted, without hidden ones and without boxseg's own output.

    An image in a format that is not read is left out where a copy of it in another format lies beside it.
    """
    found, visited, endings = [], set(), tuple(suffixes)
    for parent, folders, files in os.walk(folder, followlinks=True):
        here = Path(parent)
        if (MARKER in files and here != folder) or here.resolve() in visited:
            folders.clear()
            continue
        visited.add(here.resolve())
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        paths = [here / name for name in files if name.lower().endswith(endings) and not name.startswith(".")]
        readable = {path.stem for path in paths if path.suffix.lower() not in UNREAD_FORMATS}
        found += [path for path in paths if path.suffix.lower() not in UNREAD_FORMATS or path.stem not in readable]
    return sorted(found, key=str)


def _unread_format(path: Path) -> str | None:
    """Phones also save HEIC under a JPEG's name."""
    with path.open("rb") as file:
        return "HEIC" if file.read(12)[4:11] in (b"ftyphei", b"ftypmif") else UNREAD_FORMATS.get(path.suffix.lower())


@contextmanager
def open_image(path: Path) -> Iterator[ImageFile.ImageFile]:
    try:
        try:
            if path.suffix.lower() in UNREAD_FORMATS:  # Pillow would take a raw file's preview for the image
                raise UnidentifiedImageError
            opened = Image.open(path)
        except UnidentifiedImageError:
            if kind := _unread_format(path):
                raise ImageError(f"{path}: is in a format that is not read ({kind}); save it as JPEG or PNG") from None
            raise
        with opened as image:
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


def _is_deep_colour(image: Image.Image) -> bool:
    """Whether an image that has not been decoded yet holds 16 bits for each colour, of which Pillow would keep 8."""
    return image.mode in ("RGB", "RGBA") and ";16" in str(getattr(image, "tile", ""))


def read_header(path: Path, page: int | None = None) -> Header:
    if header := raster_header(path, page):
        return header
    with open_image(path) as image:
        is_deep = image.mode.startswith("I") or _is_deep_colour(image)
        depth = "float" if image.mode == "F" else "integer" if is_deep else None
        return Header((image.height, image.width), _orientation(image), depth)


def as_raster(image: Image.Image | NDArray[Any]) -> Raster:
    """A PIL image, or grey, RGB or RGBA values of any depth."""
    if isinstance(image, Image.Image) and not image.mode.startswith(("I", "F")):
        mode = "RGBA" if image.has_transparency_data else "RGB"
        image = image if image.mode == mode else image.convert(mode)
    values = np.asarray(image)
    if values.ndim not in (2, 3) or not values.size or (values.ndim == 3 and values.shape[2] not in (1, 3, 4)):
        raise ImageError(f"an image must be (H, W), (H, W, 3) or (H, W, 4), not {values.shape}")
    values = np.atleast_3d(values)
    return Raster(values[..., :3], alpha=values[..., 3] if values.shape[2] == 4 else None)


def decode(path: Path, page: int | None = None) -> tuple[Raster, int]:
    """An image's values as they are stored, and its EXIF orientation."""
    if header := raster_header(path, page):
        return read_raster(path, page), header.orientation
    with open_image(path) as image:
        orientation = _orientation(image)
        if not _is_deep_colour(image):
            return as_raster(image), orientation
        import cv2

        values = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
        if values is None:
            raise ValueError("its data is damaged")
        return as_raster(values[..., [2, 1, 0, 3][: values.shape[2]]]), orientation


def read_image(
    path: Path, upright: bool = True, rendering: Rendering = _AS_MEASURED, has_objects: bool = False
) -> Pixels:
    """Any image as 8-bit RGB; `upright` applies its EXIF rotation."""
    raster, orientation = decode(path, rendering.page)
    try:
        if is_flat(raster, rendering, has_objects):
            raise ImageError(
                f"would be a flat picture at the levels {rendering.levels}; --levels BLACK,WHITE sets others"
            )
        picture = render(raster, rendering)
    except ImageError as error:
        raise ImageError(f"{path}: {error}") from error
    # Pillow's exif_transpose also rewrites the EXIF data, and fails where that is damaged.
    turn = _TURNS.get(orientation) if upright else None
    return picture if turn is None else np.asarray(Image.fromarray(picture).transpose(turn))


def read_sample(sample: Sample) -> Pixels:
    """The picture that a sample's boxes and masks belong to."""
    return read_image(sample.path, sample.upright, sample.rendering, has_objects=bool(sample.boxes))


def plain_format(sample: Sample) -> str | None:
    """Pillow's name for the file's format, if every tool decodes it to the picture of `read_sample`."""
    if sample.rendering.bands or sample.path.suffix.lower() in TIFF_SUFFIXES | DICOM_SUFFIXES:
        return None
    with open_image(sample.path) as image:
        is_plain = image.mode in ("RGB", "L") and not _is_deep_colour(image) and not image.has_transparency_data
        return image.format if is_plain and image.getexif().get(ExifTags.Base.Orientation, 1) == 1 else None


def verify_sample(sample: Sample) -> None:
    """Raises what `read_sample` would. A JPEG's data is all read at an eighth of the size too, and much faster."""
    if sample.path.suffix.lower() in (".jpg", ".jpeg") and not sample.rendering.bands:
        with open_image(sample.path) as image:
            image.draft(None, (1, 1))
            image.load()
    else:
        read_sample(sample)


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
