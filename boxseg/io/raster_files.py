"""TIFF and DICOM files, which may hold more bits, bands and pages than Pillow reads rightly."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from boxseg.structures import limits
from boxseg.structures.errors import ImageError
from boxseg.structures.rendering import Raster
from boxseg.structures.suffixes import DICOM_SUFFIXES, TIFF_SUFFIXES

_TIFF_MARKS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_ORIENTATION_TAG, _NO_DATA_TAG = 274, 42113
_ALPHAS = (1, 2)  # the kinds of extra sample that are transparency
_CLEAR_CUT = 0.7  # the share of its pixels
_MOST_BANDS = 16
_GREY, _RGB, _INVERTED_GREY = 1, 2, 0  # photometric interpretations


class Header(NamedTuple):
    """What a file says of its image before that is decoded."""

    stored: tuple[int, int]
    """Height and width."""
    orientation: int = 1
    """As EXIF numbers them."""
    depth: str | None = None
    """`integer` or `float`, if the values have more than 8 bits."""
    bands: int = 3

    @property
    def upright(self) -> tuple[int, int]:
        """Height and width after EXIF rotation."""
        return self.stored[::-1] if self.orientation in (5, 6, 7, 8) else self.stored


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except ImageError:
        raise
    except Exception as error:  # the libraries and their codecs raise many kinds
        raise ImageError(f"{path}: cannot be read as an image: {error}") from error


def _page_index(path: Path, pages: int, page: int | None) -> int:
    if pages > 1 and (page is None or page > pages):
        raise ImageError(f"{path}: has {pages} pages; --page picks one, from 1 to {pages}")
    return page - 1 if page and pages > 1 else 0


def _within_limit(path: Path, header: Header) -> Header:
    pixels = header.stored[0] * header.stored[1]
    if pixels * max(1, header.bands / 4) > limits.PIXELS_PER_IMAGE:
        raise ImageError(f"{path}: more than the limit of {limits.PIXELS_PER_IMAGE:,} pixels of up to four bands")
    return header


def _is_tiff(path: Path) -> bool:
    if path.suffix.lower() not in TIFF_SUFFIXES:
        return False
    with path.open("rb") as file:
        return file.read(4) in _TIFF_MARKS


class _BandsLast:
    """An (H, W, bands) array that tifffile has written as a page for each row. It stands in for one page."""

    photometric, extrasamples, axes = _GREY, (), "YXS"

    def __init__(self, series: Any) -> None:
        self.imagelength, self.imagewidth, self.samplesperpixel = series.shape
        self.dtype, self.tags, self.asarray = series.dtype, series.keyframe.tags, series.asarray


@contextmanager
def _tiff_planes(path: Path, page: int | None) -> Iterator[list[Any]]:
    """The one page to read, or a page for each channel of a microscope's file. Empty where Pillow reads it rightly."""
    import tifffile

    logging.getLogger("tifffile").setLevel(logging.ERROR)
    with tifffile.TiffFile(path) as file:
        first: Any = file.pages[0]
        if (
            file.is_shaped
            and len(shape := file.series[0].shape) == 3
            and len(file.pages) == shape[0] > _MOST_BANDS >= shape[2]
        ):
            yield [_BandsLast(file.series[0])]
            return
        pages: list[Any] = [each.aspage() for each in file.pages]
        area = first.imagelength * first.imagewidth
        pages = (
            [first]
            + [  # without overviews, masks and thumbnails
                each
                for each in pages[1:]
                if not (each.is_reduced or each.is_mask) and 3 * each.imagelength * each.imagewidth > area
            ]
        )
        if len(pages) > 1 and file.series[0].axes == "CYX" and len(pages) == file.series[0].shape[0]:
            yield pages
            return
        chosen = pages[_page_index(path, len(pages), page)]
        is_plain = len(pages) == 1 and chosen.bitspersample <= 8 and chosen.sampleformat == 1
        is_photo = chosen.photometric not in (_GREY, _RGB, _INVERTED_GREY) or chosen.bitspersample < 8
        yield [] if is_plain and is_photo else [chosen]


def _dicom(path: Path, **options: Any) -> Any:
    try:
        import pydicom
    except ImportError as error:
        raise ImageError(f"{path}: reading DICOM needs boxseg's extra dicom: pip install pydicom") from error
    return pydicom.dcmread(path, **options)


def raster_header(path: Path, page: int | None) -> Header | None:
    """None for a file that Pillow is to read."""
    with _reading(path):
        if path.suffix.lower() in DICOM_SUFFIXES:
            data = _dicom(path, stop_before_pixels=True)
            _page_index(path, int(data.get("NumberOfFrames") or 1), page)
            depth = "integer" if data.BitsAllocated > 8 or "RescaleSlope" in data else None
            return _within_limit(path, Header((data.Rows, data.Columns), depth=depth, bands=data.SamplesPerPixel))
        if not _is_tiff(path):
            return None
        with _tiff_planes(path, page) as planes:
            if not planes:
                return None
            first = planes[0]
            header = Header(
                stored=(first.imagelength, first.imagewidth),
                orientation=int(first.tags.valueof(_ORIENTATION_TAG, 1)),
                depth=None if first.dtype == np.uint8 else "float" if first.dtype.kind == "f" else "integer",
                bands=len(planes) * first.samplesperpixel - _has_alpha(first),
            )
            return _within_limit(path, header)


def _has_alpha(page: Any) -> bool:
    """Programs call a fourth band alpha by default, so in a grey image of many bands it is not believed."""
    usual = 4 if page.photometric == _RGB else 2
    return bool(page.samplesperpixel == usual and page.extrasamples and page.extrasamples[-1] in _ALPHAS)


def read_raster(path: Path, page: int | None) -> Raster:
    """A file that has a `raster_header`, as it is stored."""
    with _reading(path):
        return _read_dicom(path, page) if path.suffix.lower() in DICOM_SUFFIXES else _read_tiff(path, page)


def _inverted(values: Any) -> Any:
    return ~values if values.dtype.kind == "u" else -values.astype(np.float32)


def _read_tiff(path: Path, page: int | None) -> Raster:
    with _tiff_planes(path, page) as planes:
        first = planes[0]
        if first.photometric not in (_GREY, _RGB, _INVERTED_GREY) and first.compression != 7:  # JPEG's comes as RGB
            raise ImageError(f"{path}: its colours are {first.photometric.name}; save it as grey or RGB")
        values = np.dstack(
            [np.moveaxis(each.asarray(), 0, -1) if each.axes == "SYX" else each.asarray() for each in planes]
        )
        values = _inverted(values) if first.photometric == _INVERTED_GREY else values
        no_data = float(first.nodata) if _NO_DATA_TAG in first.tags else None
        last = values[..., -1]
        # Programs also call a near-infrared band alpha. Real transparency is nearly all or nothing.
        is_alpha = _has_alpha(first) and ((last == 0) | (last == last.max())).mean() > _CLEAR_CUT
        return Raster(values, alpha=last if is_alpha else None, no_data=no_data)


def _read_dicom(path: Path, page: int | None) -> Raster:
    """In the modality's units, such as Hounsfield's."""
    data = _dicom(path)
    from pydicom.pixels import apply_color_lut, apply_modality_lut, pixel_array

    stored = pixel_array(data, index=_page_index(path, int(data.get("NumberOfFrames") or 1), page))
    if data.PhotometricInterpretation == "PALETTE COLOR":
        return Raster(apply_color_lut(stored, data))
    values = apply_modality_lut(stored, data)
    if (padding := data.get("PixelPaddingValue")) is not None and values.dtype != np.uint8:
        values = np.where(stored == padding, np.nan, values)
    return Raster(np.atleast_3d(_inverted(values) if data.PhotometricInterpretation == "MONOCHROME1" else values))
