"""How values of any depth, in any number of bands, become the 8-bit RGB picture that networks and people see."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from boxseg.structures.errors import BoxsegError, ImageError

Levels = tuple[float, float]
"""The values that are shown as black and as white."""

_WHITES = (255, 1023, 4095, 16383, 65535)  # of 8 to 16 bits
_LEAST_SPAN = 0.25  # of such a range. Values that use less of it are stretched
_NO_DATA = (-9999, -32768, -99999)  # these mark a missing value
_HUGE = 1e30  # and so does one past this, either way
_WIDEST = 8  # times the usual span of an image: the most that one image may claim of the levels
_OUTLIERS = 0.01  # per cent at each end
_GAP = 10  # spans of all other values: an extreme that is this far from them is a fill value
_MOST_PIXELS = 1 << 18  # that are looked at to measure an image
_FAINTEST = 0.015  # of the span from black to white
_GROUNDS = (255, 0, 128)  # the greys that may stand behind a transparent image, in order of preference
_VISIBLE = 40  # levels by which a shape must differ from the ground


@dataclass(frozen=True)
class Rendering:
    """It is chosen once for a data set, so that equal values look the same in all of its images."""

    bands: tuple[int, ...] | None = None
    """From 1: one for grey, or three for red, green and blue. By default the first three, or the first of fewer."""
    levels: Levels | None = None
    """For images of more than 8 bits. None measures each image on its own."""
    page: int | None = None
    """From 1: the one to read of a file that has several."""

    def __post_init__(self) -> None:
        if self.bands is not None and (len(self.bands) not in (1, 3) or min(self.bands) < 1):
            raise BoxsegError(f"--bands takes one band or three, counted from 1, not {self.bands}")
        if self.levels is not None and not (
            len(self.levels) == 2 and -math.inf < self.levels[0] < self.levels[1] < math.inf
        ):
            raise BoxsegError(f"--levels takes the value of black and a higher one of white, not {self.levels}")
        if self.page is not None and self.page < 1:
            raise BoxsegError(f"--page counts from 1, so it cannot be {self.page}")

    @classmethod
    def of(cls, bands: Sequence[int] | None = None, levels: Any = None, page: int | None = None) -> Self:
        """From options, or from the members of a `record`."""
        return cls(tuple(map(int, bands)) if bands else None, tuple(map(float, levels)) if levels else None, page)  # type: ignore[arg-type]

    def record(self) -> dict[str, Any]:
        """What is set, for a manifest or a model file."""
        return {key: value for key, value in asdict(self).items() if value is not None}

    def over(self, other: "Rendering") -> "Rendering":
        """With what it leaves open taken from `other`. Levels belong to the bands that they were chosen for."""
        same_bands = self.bands in (None, other.bands)
        return replace(other if same_bands else replace(other, levels=None), **self.record())


def recorded_rendering(record: Mapping[str, Any]) -> Rendering:
    """That of a manifest, a run's record or a model's description. One of 8-bit images has none."""
    try:
        return Rendering.of(**record.get("rendering", {}))
    except (TypeError, ValueError) as error:
        raise BoxsegError(f"the recorded rendering {record['rendering']!r} is damaged") from error


@dataclass(frozen=True)
class Raster:
    """An image's values as its file has them."""

    values: NDArray[Any]
    """(H, W, bands)."""
    alpha: NDArray[Any] | None = None
    """(H, W)."""
    no_data: float | None = None

    def chosen(self, bands: tuple[int, ...] | None) -> NDArray[Any]:
        """(H, W, 1) or (H, W, 3)."""
        count = self.values.shape[2]
        if bands is None:
            return self.values[..., : 3 if count >= 3 else 1]
        if max(bands) > count:
            raise ImageError(f"has {count} bands, but --bands names band {max(bands)}")
        return self.values[..., [band - 1 for band in bands]]

    def floats(self, bands: tuple[int, ...] | None) -> NDArray[np.float32]:
        """The `chosen` values, with NaN for those that are missing."""
        chosen = self.chosen(bands)
        present = ~np.isin(chosen, _NO_DATA) & (abs(chosen.astype(np.float64)) < _HUGE)
        if self.no_data is not None:
            present &= chosen != self.no_data
        return np.where(present, chosen, np.nan).astype(np.float32)


def value_range(raster: Raster, bands: tuple[int, ...] | None) -> Levels | None:
    """The lowest and highest value, without missing values, fill values and hot pixels; None if there is none."""
    import cv2

    values = raster.floats(bands)
    if raster.alpha is not None and raster.alpha.any() and not bands:
        values[raster.alpha == 0] = np.nan
    missing = np.isnan(values)
    if missing.all():
        return None
    step = math.ceil(math.sqrt(missing[..., 0].size / _MOST_PIXELS))
    values[missing] = values[~missing][0]
    smooth = np.atleast_3d(cv2.medianBlur(values, 3))[::step, ::step][~missing[::step, ::step]]
    if not smooth.size or smooth.min() == smooth.max():  # all that there is to see is a pixel thin
        return float(values.min()), float(values.max())
    inner = smooth[(smooth > smooth.min()) & (smooth < smooth.max())]
    low, high = np.percentile(smooth, (_OUTLIERS, 100 - _OUTLIERS)).tolist()
    if inner.size and (span := float(np.ptp(inner))):
        # A fill value stays apart from the others, in case it is the ground behind an object.
        low = float(inner.min()) - span / 2 if inner.min() - low > _GAP * span else low
        high = float(inner.max()) + span / 2 if high - inner.max() > _GAP * span else high
    return low, high


def choose_levels(ranges: Sequence[Levels], floating: bool) -> Levels:
    """For images of those `value_range`s. A picture that was saved with more bits comes back as it was."""
    spans = sorted(high - low for low, high in ranges if high > low)
    widest = _WIDEST * spans[(len(spans) - 1) // 2] if spans else 0.0
    low = min((low for low, _ in ranges), default=0.0)
    high = max((min(high, low + widest) for low, high in ranges), default=0.0)
    white = next((white for white in (1,) * floating + _WHITES if high <= white), None)
    if white and low >= 0 and (high - low >= _LEAST_SPAN * white or high == low):
        return 0.0, float(white)
    return low, high if high > low else low + 1


def render(raster: Raster, rendering: Rendering) -> NDArray[np.uint8]:
    """(H, W, 3). Missing values are black."""
    values = raster.chosen(rendering.bands)
    if values.dtype != np.uint8:
        black, white = rendering.levels or _own_levels(raster, rendering.bands)
        scaled = (raster.floats(rendering.bands) - np.float32(black)) * np.float32(255 / (white - black))
        values = np.rint(np.nan_to_num(scaled).clip(0, 255))
    picture = np.ascontiguousarray(np.broadcast_to(values, (*values.shape[:2], 3)), np.uint8)
    return picture if raster.alpha is None or rendering.bands else _on_ground(picture, raster.alpha)


def is_flat(raster: Raster, rendering: Rendering, has_objects: bool) -> bool:
    """Whether the levels hide what a deep image shows. One with no object may be faint, but not out of range."""
    if raster.values.dtype == np.uint8 or not rendering.levels or not (found := value_range(raster, rendering.bands)):
        return False
    (black, white), (low, high) = rendering.levels, found
    shown = (min(high, white) - max(low, black)) / (white - black)
    return high > low and (shown < _FAINTEST if has_objects else shown < 0)


def _own_levels(raster: Raster, bands: tuple[int, ...] | None) -> Levels:
    found = value_range(raster, bands)
    return choose_levels([found] if found else [], floating=raster.values.dtype.kind in "fb")


def _on_ground(picture: NDArray[np.uint8], alpha: NDArray[Any]) -> NDArray[np.uint8]:
    """The picture over a grey from which its shapes stand out. An alpha that is the same everywhere says nothing."""
    if alpha.min() == alpha.max():
        return picture
    opacity = (alpha / np.float32(alpha.max()))[..., None].astype(np.float32)
    shown = picture[opacity[..., 0] > 0.5]
    shown = shown[:: 1 + len(shown) // _MOST_PIXELS].astype(np.int16)
    contrasts = [min(_VISIBLE, np.percentile(abs(shown - ground).max(1), 5)) for ground in _GROUNDS]
    ground = _GROUNDS[int(np.argmax(contrasts))]
    return np.asarray(np.rint(picture * opacity + ground * (1 - opacity)), np.uint8)
