"""Simulated annealing over partitions of an image's leaves (Pham et al., section 5).

A state gives each leaf a label. Label d below the number of detections is the one region that detection d
explains, so a detection that no leaf has is rejected. Every other label is an unknown region.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from boxseg.inference.panoptic.energy import SUMS, Weights
from boxseg.inference.panoptic.leaves import Leaves
from boxseg.ops.devices import can_run_triton
from boxseg.structures.panoptic_recipe import EnergySettings
from boxseg.structures.records import Boxes

Floats = NDArray[np.float32]
Labels = NDArray[np.int32]
POOL = 32
"""The new regions that a chain remembers."""
NODE, REGIONS, MASK, POOLED = range(4)
"""What a move pastes: the leaves `first` to `second`; the regions of those two leaves; a mask; a new region."""
FRESH = -1
"""A move's target is this for a new unknown region, a detection, or past those the leaf whose region it joins."""
_GPU_LEAVES = 1024  # a chain's state must fit in registers; an image with more is searched on the host


@dataclass(frozen=True)
class Landscape:
    """One image as the energy sees it."""

    sums: Floats
    """(L, SUMS)."""
    extents: Floats
    """(L, DIRECTIONS)."""
    edges: Labels
    """(E, 2) neighbouring leaves."""
    contours: Floats
    """(E, 2): each one's strength, and half the cost of an outline along it."""
    detections: Floats
    """(D, 8), as `Detection`."""
    inside: NDArray[np.uint8]
    """(D, L)."""

    @classmethod
    def of(
        cls,
        leaves: Leaves,
        features: NDArray[np.float64],
        boxes: Boxes,
        scores: Sequence[float],
        energy: EnergySettings,
    ) -> "Landscape":
        """`features` is (L, at most SUMS − 6), and `boxes` are in pixels of the leaves' map."""
        (moments, extents), graph = leaves.geometry, leaves.tree.graph
        area, sums = moments[:, :1], np.zeros((leaves.count, SUMS))
        features = features - np.average(features, 0, area[:, 0])
        sums[:, : 6 + features.shape[1]] = np.hstack(
            [moments, area * (features**2).sum(1, keepdims=True), area * features]
        )
        outline = energy.cut * graph.lengths * leaves.scale * (energy.edge - leaves.strengths) / 2
        corners = (boxes - np.tile(leaves.map.shape[::-1], 2) / 2) * leaves.scale
        sharpness = (corners[:, 2:] - corners[:, :2]) ** (-2 * energy.alpha)
        mask_areas = [area[row.view(bool)].sum() for row in leaves.inside]
        return cls(
            sums.astype(np.float32),
            np.ascontiguousarray(extents, np.float32),
            np.ascontiguousarray(graph.edges.T, np.int32),
            np.column_stack([leaves.strengths, outline]).astype(np.float32),
            np.column_stack([corners, scores, mask_areas, sharpness]).astype(np.float32),
            leaves.inside,
        )


@dataclass(frozen=True)
class Chains:
    """The searches of one image, with all their random numbers drawn beforehand."""

    starts: Labels
    """(C, L), each label below D + L."""
    moves: Labels
    """(C, steps, 4): the kind, `first`, `second` and the target."""
    limits: Floats
    """(C, steps): a move is accepted if it adds less energy than this."""


class Outcome(NamedTuple):
    labels: Labels
    """(C, L): the best state that each chain saw."""
    energies: NDArray[np.float64]

    @property
    def best(self) -> Labels:
        return np.asarray(self.labels[self.energies.argmin()])


def anneal(jobs: Sequence[tuple[Landscape, Chains]], energy: EnergySettings, device: torch.device) -> list[Outcome]:
    """Algorithm 1 for all chains of all images, which must have as many chains and steps as each other."""
    weights = Weights.of(energy)
    outcomes, on_gpu = {}, device.type == "cuda" and can_run_triton()
    if small := [k for k, (scape, _) in enumerate(jobs) if on_gpu and len(scape.sums) <= _GPU_LEAVES]:
        from boxseg.inference.panoptic import annealing_triton

        outcomes = dict(zip(small, annealing_triton.search([jobs[k] for k in small], weights, device), strict=True))
    if len(outcomes) < len(jobs):
        from boxseg.inference.panoptic import annealing_numba

        outcomes |= {k: annealing_numba.search(*job, weights) for k, job in enumerate(jobs) if k not in outcomes}
    return [outcomes[k] for k in range(len(jobs))]
