"""The energy of one region of a partition (Pham et al., section 4), in log space.

These functions have no branches and call only `xp`, so numba and Triton both compile this one text.
"""

from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from boxseg.structures.panoptic_recipe import EnergySettings

xp: Any = np

SUMS = 32
"""Columns that add up over leaves: area, x, y, x², y², the features' squares, and then the features."""
DIRECTIONS = 16
"""In which a region's extent is known. Numbers 0, 4, 8 and 12 are right, down, left and up."""


class Weights(NamedTuple):
    """The `EnergySettings` that the kernels need."""

    outer: float
    inner: float
    box: float
    spread: float
    mask: float
    region: float
    size: float
    compactness: float
    unknown: float
    coherence: float
    noise: float
    claim: float
    doubt: float
    least: float

    @classmethod
    def of(cls, energy: EnergySettings) -> "Weights":
        return cls(*(float(getattr(energy, name)) for name in cls._fields))


class Region(NamedTuple):
    area: float
    x: float
    """Summed over its pixels, as are the next three."""
    y: float
    xx: float
    yy: float
    scatter: float
    """The squared distances of its pixels' features from their mean."""
    x0: float
    y0: float
    x1: float
    y1: float
    hull: float
    strongest: float
    """Contour within it; 0 if there is none."""
    weakest: float
    """Contour round it; 1 if there is none."""
    outline: float
    """Its half of the cost of the contours round it."""
    overlap: float
    """With its detection's mask."""


class Detection(NamedTuple):
    """All zero for a region that has none."""

    x0: float
    y0: float
    x1: float
    y1: float
    score: float
    mask_area: float
    sharp_x: float
    """1/σ_w²."""
    sharp_y: float


def hull_part(extent: float, following: float) -> float:
    """Summed over the directions, the area of the polygon that a region's extents bound."""
    return extent * (following - 0.9238795325112867 * extent) / 0.3826834323650898  # cos and sin of 2π/16


def contour_likelihood(w: Weights, r: Region) -> float:
    """Eq. 6."""
    return r.area * (w.outer * (1 - r.weakest) * (1 - r.weakest) + w.inner * r.strongest * r.strongest)


def box_overlap(r: Region, d: Detection) -> Any:
    width = xp.maximum(xp.minimum(r.x1, d.x1) - xp.maximum(r.x0, d.x0), 0.0)
    height = xp.maximum(xp.minimum(r.y1, d.y1) - xp.maximum(r.y0, d.y0), 0.0)
    return width * height / ((r.x1 - r.x0) * (r.y1 - r.y0) + (d.x1 - d.x0) * (d.y1 - d.y0) - width * height)


def box_likelihood(w: Weights, r: Region, d: Detection, fit: float) -> Any:
    """Eq. 7; `fit` is IoU × score."""
    cx, cy = (d.x0 + d.x1) / 2, (d.y0 + d.y1) / 2
    spread = (r.xx - cx * (2 * r.x - cx * r.area)) * d.sharp_x + (r.yy - cy * (2 * r.y - cy * r.area)) * d.sharp_y
    return w.spread * spread - w.box * xp.log(xp.maximum(fit, 1e-9))


def mask_likelihood(w: Weights, r: Region, fit: float) -> Any:
    """Eq. 8."""
    return -w.mask * r.area * xp.log(xp.maximum(fit, 1e-9))


def prior(w: Weights, r: Region) -> Any:
    """A region's part of eq. 9."""
    return w.region + w.size * xp.exp(0.9 * xp.log(r.area)) + w.compactness * r.area / xp.maximum(r.hull, r.area)


def region_energy(w: Weights, r: Region, d: Detection) -> Any:
    """The likelihood of the region's own model, the prior, and the terms that boxseg adds."""
    known, masked = 1.0 * (d.x1 > d.x0), 1.0 * (d.mask_area > 0)
    box_fit = box_overlap(r, d) * d.score
    mask_fit = r.overlap / (r.area + d.mask_area - r.overlap) * d.score
    boxed = box_likelihood(w, r, d, box_fit) + w.claim * ((d.x1 - d.x0) * (d.y1 - d.y0) / 2 + w.least) * (
        w.doubt - box_fit
    )
    fitted = mask_likelihood(w, r, mask_fit) + w.claim * (d.mask_area + w.least) * (w.doubt - mask_fit)
    likelihood = (
        (1 - known) * (contour_likelihood(w, r) + w.unknown * r.area) + (known - masked) * boxed + masked * fitted
    )
    variance = xp.maximum(r.scatter, 0.0) / r.area
    return likelihood + prior(w, r) + r.outline + w.coherence * r.area * xp.log(1 + variance / w.noise)


def compiled(compile: Callable[[Any], Any], **names: Any) -> tuple[Any, Any]:
    """`hull_part` and `region_energy` for one compiler. `names` replace this module's, such as `xp`."""
    scope = globals() | names
    for each in (hull_part, contour_likelihood, box_overlap, box_likelihood, mask_likelihood, prior, region_energy):
        scope[each.__name__] = compile(FunctionType(each.__code__, scope))
    return scope["hull_part"], scope["region_energy"]
