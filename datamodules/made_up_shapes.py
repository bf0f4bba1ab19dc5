"""Random outlines: blobs, stains, strokes and solids. Each is a list of polygons that reaches about 1 from (0, 0)."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Polygons = list[NDArray[np.float64]]
"""Each is (N, 2) of x, y. The shape is their union."""


def _wavy_ellipse(rng: Generator, roughness: float, waves: int, flattest: float) -> Polygons:
    angles = np.linspace(0, 2 * np.pi, 160, endpoint=False)
    orders = np.arange(2, 2 + waves)[:, None]
    amplitudes = rng.normal(0, roughness, (waves, 1)) * (2 / orders) ** 1.4
    radii = np.exp((amplitudes * np.cos(orders * angles + rng.uniform(0, 2 * np.pi, (waves, 1)))).sum(0))
    points = np.stack([np.cos(angles), rng.uniform(flattest, 1) * np.sin(angles)], 1) * radii[:, None]
    return [points / np.abs(points).max()]


def blob(rng: Generator) -> Polygons:
    return _wavy_ellipse(rng, roughness=rng.uniform(0.01, 0.13), waves=5, flattest=0.5)


def stain(rng: Generator) -> Polygons:
    return _wavy_ellipse(rng, roughness=rng.uniform(0.05, 0.28), waves=int(rng.integers(4, 20)), flattest=0.2)


def _ribbon(rng: Generator, start: NDArray[np.float64], heading: float, length: float, width: float) -> Polygons:
    """A wandering line, as one quadrilateral for each step."""
    steps = 24
    bends = rng.normal(0, rng.uniform(0.01, 0.2), steps) + rng.normal(0, 0.04)
    headings = heading + np.cumsum(bends) + rng.normal(0, rng.uniform(0, 0.3), steps)
    path = start + np.cumsum(np.stack([np.cos(headings), np.sin(headings)], 1), 0) * length / steps
    along = np.gradient(path, axis=0)
    taper = np.sin(np.linspace(0.3, np.pi - 0.3, steps)) ** rng.uniform(0, 0.8)
    widths = width * taper * np.exp(np.cumsum(rng.normal(0, 0.07, steps)))
    across = along[:, ::-1] * (1, -1) * (widths / 2 / np.linalg.norm(along, axis=1))[:, None]
    left, right = path + across, path - across
    return list(np.stack([left[:-1], left[1:], right[1:], right[:-1]], 1))


def stroke(rng: Generator) -> Polygons:
    """A scratch, a crack or a fibre, which may branch."""
    width = np.exp(rng.uniform(np.log(0.04), np.log(0.3)))
    parts = _ribbon(rng, start=np.zeros(2), heading=0, length=2, width=width)
    for _ in range(rng.choice([0, 0, 0, 1, 2])):
        start = parts[rng.integers(len(parts))].mean(0)
        parts += _ribbon(rng, start, heading=rng.normal(0, 1), length=rng.uniform(0.3, 1), width=0.7 * width)
    points = np.concatenate(parts)
    return [part - (points.min(0) + points.max(0)) / 2 for part in parts]


def solid(rng: Generator) -> Polygons:
    """A made thing: a rectangle with rounded corners or a polygon, at times with bars across it."""
    if rng.random() < 0.6:
        angles = np.linspace(0, 2 * np.pi, 96, endpoint=False) + 0.01
        circle = np.stack([np.cos(angles), np.sin(angles)], 1)
        body = np.sign(circle) * np.abs(circle) ** rng.choice([0.02, 0.02, 0.2, 0.5])
    else:
        corners = int(rng.integers(3, 8))
        angles = (np.arange(corners) + rng.uniform(-0.3, 0.3, corners)) * 2 * np.pi / corners
        body = 1.2 * np.stack([np.cos(angles), np.sin(angles)], 1)
    parts = [body * (0.8, 0.8 * rng.uniform(0.15, 1))]
    square = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
    for _ in range(rng.choice([0, 0, 0, 1, 2])):
        bar = square * (rng.uniform(0.04, 0.2), rng.uniform(0.3, 0.9))
        parts.append(bar + np.array([rng.uniform(-0.6, 0.6), rng.choice([0, 0, 0.3])]))
    return parts
