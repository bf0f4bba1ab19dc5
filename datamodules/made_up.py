"""Made-up objects on made-up ground, with exact masks.

Everyday photos show few objects that are faint, thin, or packed among their like. These scenes add them, so
that a network carries over to microscopes, inspection cameras and views from above without having seen any.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from boxseg.datamodules import made_up_shapes as shapes
from boxseg.datamodules.patches import Patch
from boxseg.structures.records import Pixels

Layer = NDArray[Any]
"""Floats: (N, N, 3) colours in 0..255, or an (N, N) map."""
_SUBPIXEL_BITS = 4
_AT_EDGE = 0.12  # the share of the objects
_SPECKLED = 0.15  # the share of the scenes


@dataclass(frozen=True)
class _Kind:
    """A family of scenes. `faint`, `crowded` and `shadowed` are probabilities."""

    shape: Callable[[Generator], shapes.Polygons]
    share: float
    faint: float
    """The object is the ground itself, lighter or darker."""
    crowded: float
    shadowed: float
    blur: float
    """The softest outline, as a share of the object's size."""
    least_side: float = 0
    """Pixels. Any smaller, and the shape would fall apart."""


_KINDS = (
    _Kind(shapes.blob, share=0.33, faint=0.25, crowded=0.7, shadowed=0.15, blur=0.05),
    _Kind(shapes.stain, share=0.22, faint=0.75, crowded=0.15, shadowed=0.05, blur=0.05),
    _Kind(shapes.stroke, share=0.22, faint=0.7, crowded=0.15, shadowed=0.05, blur=0.01, least_side=36),
    _Kind(shapes.solid, share=0.23, faint=0.15, crowded=0.5, shadowed=0.5, blur=0.012),
)


class _Canvas:
    """Draws on a square that has room round an object `side` pixels long."""

    def __init__(self, rng: Generator, side: float, photo: Callable[[], Pixels]) -> None:
        self.rng, self.side, self.photo = rng, side, photo
        self.size = round(1.5 * side) + 10

    def log_uniform(self, low: float, high: float) -> float:
        return float(np.exp(self.rng.uniform(np.log(low), np.log(high))))

    def noise(self, rows: float, columns: float) -> Layer:
        """Smooth noise of about unit variance, with so many bumps along each side."""
        cells = [min(self.size, max(2, round(count))) for count in (rows, columns)]
        values = self.rng.standard_normal(cells, np.float32)
        return cv2.resize(values, (self.size, self.size), interpolation=cv2.INTER_CUBIC)

    def texture(self, contrast: float) -> Layer:
        """Colours round 0, whose standard deviation is about `contrast`: a part of a photo, or noise."""
        rng = self.rng
        if rng.random() < 0.55:
            photo = self.photo()
            length = max(1, round(min(photo.shape[:2]) * rng.uniform(0.25, 1)))
            top, left = (rng.integers(side - length + 1) for side in photo.shape[:2])
            part = cv2.resize(photo[top : top + length, left : left + length], (self.size, self.size))
            mean, deviation = cv2.meanStdDev(part)
            return (part - mean.ravel().astype(np.float32)) * np.float32(contrast / (deviation.mean() + 8))
        grain = self.log_uniform(0.05, 20) if rng.random() < 0.3 else 1  # streaks, as on ground metal
        counts = [self.log_uniform(2, 12), self.log_uniform(10, 120)]
        grey = sum(rng.uniform(0.2, 1) * self.noise(count * grain, count) for count in counts)
        return np.multiply.outer(grey, (contrast * rng.uniform(0.7, 1.3, 3)).astype(np.float32))

    def cover(self, polygons: shapes.Polygons, angle: float, offset: NDArray[np.float64]) -> Layer:
        """The share of each pixel that a shape covers, turned by `angle` and moved by `offset` half sides."""
        rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        fine = np.zeros((2 * self.size, 2 * self.size), np.uint8)
        for polygon in polygons:
            points = (polygon @ rotation + offset) * self.side + self.size
            cv2.fillPoly(fine, [np.rint(points * 2**_SUBPIXEL_BITS).astype(np.int32)], 255, shift=_SUBPIXEL_BITS)
        return cv2.resize(fine, (self.size, self.size), interpolation=cv2.INTER_AREA) * np.float32(1 / 255)

    def blurred(self, layer: Layer, share: float) -> Layer:
        width = 2 * round(1.2 * share * self.side) + 1
        return cv2.blur(cv2.blur(layer, (width, width)), (width, width))


def _mix(below: Layer, above: Layer, share: Layer) -> Layer:
    return cv2.blendLinear(above, below, share, 1 - share)


def _placements(rng: Generator, kind: _Kind) -> list[tuple[shapes.Polygons, float, NDArray[np.float64]]]:
    """The shape, angle and offset of the object, and then those of its neighbours."""
    shape = kind.shape(rng)
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.75 else rng.integers(4) * np.pi / 2 + rng.normal(0, 0.05)
    placements = [(shape, angle, np.zeros(2))]
    if rng.random() > kind.crowded:
        return placements
    extent = np.ptp(np.concatenate(shape), axis=0)
    if kind.shape is shapes.solid:  # side by side, as things are parked or stacked
        across = np.array([-np.sin(angle), np.cos(angle)]) * extent[1] * rng.uniform(1, 1.5)
        rows = [row for row in (-2, -1, 1, 2) if rng.random() < 0.7]
        return placements + [(shape, angle, row * across + rng.normal(0, 0.03, 2)) for row in rows]
    for direction in rng.permutation(6)[: rng.integers(1, 6)] * np.pi / 3 + rng.uniform(0, 1):
        offset = np.array([np.cos(direction), np.sin(direction)]) * extent.mean() * rng.uniform(0.8, 1.2)
        placements.append((kind.shape(rng), rng.uniform(0, 2 * np.pi), offset))
    return placements


def _surface(canvas: _Canvas, ground: Layer, faint: bool) -> tuple[Layer, float]:
    """The colours that the objects have, and by how much they are lighter than the ground."""
    rng, level = canvas.rng, float(ground.mean())
    step = canvas.log_uniform(8, 70) if faint else canvas.log_uniform(15, 130)
    step *= 1 if rng.uniform(30, 225) > level else -1
    if faint:
        return ground + step * (1 + rng.uniform(0, 0.45) * canvas.noise(6, 6))[..., None], step
    colour = ground.mean((0, 1)) + step + rng.normal(0, rng.choice([3, 30]), 3)
    surface = canvas.texture(canvas.log_uniform(3, 45)) + colour.astype(np.float32)
    if rng.random() < 0.35:  # markings, which belong to the object however well they stand out
        marks = np.zeros(surface.shape[:2], np.float32)
        for _ in range(rng.integers(1, 4)):
            scale, shape = rng.uniform(0.1, 0.55), rng.choice([shapes.blob, shapes.solid, shapes.stroke])  # type: ignore[arg-type]
            polygons = [scale * polygon for polygon in shape(rng)]
            marks = np.maximum(marks, canvas.cover(polygons, rng.uniform(0, np.pi), rng.normal(0, 0.25, 2)))
        surface += marks[..., None] * (rng.normal(0, 60) + rng.normal(0, 20, 3)).astype(np.float32)
    return surface, step


def made_up_patch(rng: Generator, side: float, photo: Callable[[], Pixels]) -> Patch:
    """An object about `side` pixels long. `photo` gives a random picture, from which textures are taken."""
    kind = _KINDS[rng.choice(len(_KINDS), p=[kind.share for kind in _KINDS])]
    side = max(side, kind.least_side)
    canvas = _Canvas(rng, side, photo)
    colour = rng.uniform(5, 235) + rng.normal(0, rng.choice([2, 25]), 3)
    image = canvas.texture(canvas.log_uniform(2, 40)) + colour.astype(np.float32)
    faint = rng.random() < kind.faint
    surface, step = _surface(canvas, image, faint)
    covers = [canvas.cover(*placement) for placement in _placements(rng, kind)]
    if rng.random() < kind.shadowed:
        shift = np.hstack([np.eye(2), rng.normal(0, 0.08 * side, (2, 1))])
        shadow = cv2.warpAffine(np.max(covers, 0), shift, covers[0].shape)
        image *= 1 - rng.uniform(0.3, 0.8) * canvas.blurred(shadow, rng.uniform(0, 0.03))[..., None]

    blur, rim_width = kind.blur * rng.random() ** 2, canvas.log_uniform(0.015, 0.15)
    rim = rng.normal(-0.3, 0.7) * step * (rng.random() < 0.6)
    target = np.zeros_like(covers[0])
    for index in rng.permutation(len(covers)):
        cover = covers[index]
        shading = rim * (1 - canvas.blurred(cover, rim_width)) + np.float32(rng.normal(0, 0.12) * step)
        # People draw round all that shows of a soft object, so it fades within its outline.
        opacity = canvas.blurred(cover, blur) ** 2
        image = _mix(image, surface + shading[..., None].astype(np.float32), opacity)
        target = cover if index == 0 else target * (1 - cover)
    if rng.random() < _SPECKLED:  # coarse grain over object and ground alike, as in images made from echoes
        grains = canvas.log_uniform(20, 120)
        image *= 1 + canvas.log_uniform(0.03, 0.25) * canvas.noise(grains, grains * rng.uniform(0.4, 1))[..., None]
    layers = np.dstack([255 * target, np.full_like(target, 255)])
    # The image's edge may cut the object.
    height = round(canvas.size / 2 + side * rng.uniform(-0.05, 0.4)) if rng.random() < _AT_EDGE else canvas.size
    whole = np.array([0, 0, canvas.size, height], float)
    patch = Patch(image[:height].clip(0, 255).astype(np.uint8), layers[:height].round().astype(np.uint8), whole)
    return patch.turned(90 * int(rng.integers(4)))
