"""The steps of `anneal` on the CPU.

numba's cache watches this file alone, so touch it after changing `partition_energy.py`.
"""

from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from boxseg.inference.panoptic.annealing import (
    FRESH,
    MASK,
    NODE,
    POOL,
    REGIONS,
    Chains,
    Floats,
    Labels,
    Landscape,
    Outcome,
)
from boxseg.inference.panoptic.energy import DIRECTIONS, SUMS, Detection, Region, Weights, compiled
from boxseg.structures.jit import kernel

_hull_part, _region_energy = compiled(numba.njit(fastmath=True, error_model="numpy"))


@kernel
def _energy(w: Weights, image: Any, labels: Labels, label: int, members: Labels, work: Floats) -> float:
    """Of the region `label`, from its `members` and their contours alone."""
    sums, extents, firsts, neighbours, contours, detections, inside = image
    known = label < len(detections)
    total, reach = work[:SUMS], work[SUMS:]
    total[:], reach[:] = 0, -1e9
    strongest, weakest, outline, overlap = np.float32(0), np.float32(1), np.float32(0), np.float32(0)
    for leaf in members:
        for k in range(SUMS):
            total[k] += sums[leaf, k]
        for k in range(DIRECTIONS):
            reach[k] = max(reach[k], extents[leaf, k])
        for edge in range(firsts[leaf], firsts[leaf + 1]):
            within = np.float32(labels[neighbours[edge]] == label)
            strongest = max(strongest, contours[edge, 0] * within)
            weakest = min(weakest, contours[edge, 0] + within)
            outline += contours[edge, 1] * (np.float32(1) - within)
        if known:
            overlap += sums[leaf, 0] * inside[label, leaf]
    hull = square = 0.0
    for k in range(DIRECTIONS):
        hull += _hull_part(np.float64(reach[k]), np.float64(reach[(k + 1) % DIRECTIONS]))
    for k in range(6, SUMS):
        square += np.float64(total[k]) ** 2
    t, d = total, detections[label] if known else work[SUMS + DIRECTIONS :]
    region = Region(
        t[0], t[1], t[2], t[3], t[4], t[5] - square / t[0], -reach[8], -reach[12], reach[0], reach[4],
        hull, strongest, weakest, outline, overlap,  # type: ignore[arg-type]
    )  # fmt: skip
    return float(_region_energy(w, region, Detection(d[0], d[1], d[2], d[3], d[4], d[5], d[6], d[7])))


@kernel
def _members(labels: Labels, label: int, out: Labels) -> Labels:
    count = 0
    for leaf in range(len(labels)):
        out[count] = leaf
        count += labels[leaf] == label
    return out[:count]


@kernel
def _chain(w: Weights, image: Any, labels: Labels, moves: Labels, limits: Floats, best: Labels) -> float:
    count, detections, inside = len(labels), len(image[5]), image[6]
    work, buffer = np.zeros(SUMS + DIRECTIONS + 8, np.float32), np.zeros(count + 1, np.int32)
    energies = np.zeros(detections + count + len(moves))  # by label
    for label in np.unique(labels):
        energies[label] = _energy(w, image, labels, label, _members(labels, label, buffer), work)
    energy = lowest = energies.sum()
    best[:] = labels
    pool, pooled = np.zeros((POOL, count), np.uint8), 0
    new, touched, fresh = labels.copy(), np.zeros(count + 1, np.int32), np.zeros(count + 1)
    stamps = np.full(len(energies), -1, np.int32)
    for step in range(len(moves)):
        kind, first, second, aim = moves[step]
        target = detections + count + step if aim == FRESH else aim if aim < detections else labels[aim - detections]
        new[:] = labels
        if kind == NODE:
            new[first:second] = target
        elif kind == REGIONS:
            one, other = labels[first], labels[second]
            for leaf in range(count):
                new[leaf] = target if labels[leaf] == one or labels[leaf] == other else labels[leaf]
        else:
            chosen = inside[first] if kind == MASK else pool[first % max(1, min(pooled, POOL))]
            for leaf in range(count):
                new[leaf] = target if chosen[leaf] else labels[leaf]
        touched[0], regions = target, 1
        for leaf in range(count):
            if new[leaf] != labels[leaf] and stamps[labels[leaf]] != step:
                stamps[labels[leaf]], touched[regions] = step, labels[leaf]
                regions += 1
        if regions == 1:
            continue
        change, remainder = 0.0, -1
        for k in range(regions):
            members = _members(new, touched[k], buffer)
            fresh[k] = _energy(w, image, new, touched[k], members, work) if len(members) else 0.0
            change += fresh[k] - energies[touched[k]]
            if k and len(members):
                remainder = max(remainder, touched[k])
        if change < limits[step]:
            labels[:] = new
            energy += change
            for k in range(regions):
                energies[touched[k]] = fresh[k]
            for leaf in range(count):
                pool[pooled % POOL, leaf] = new[leaf] == (remainder if remainder >= 0 else target)
            pooled += 1
            if energy < lowest - 0.5:
                lowest, best[:] = energy, labels
    return float(lowest)


def search(landscape: Landscape, chains: Chains, weights: Weights) -> Outcome:
    ends = np.concatenate([landscape.edges, landscape.edges[:, ::-1]])
    order = ends[:, 0].argsort(kind="stable")
    firsts: NDArray[Any] = np.searchsorted(ends[order, 0], np.arange(len(landscape.sums) + 1)).astype(np.uint32)
    contours = np.tile(landscape.contours, (2, 1))[order]
    neighbours = ends[order, 1].astype(np.uint32)
    image = landscape.sums, landscape.extents, firsts, neighbours, contours, landscape.detections, landscape.inside
    best = np.empty_like(chains.starts)
    runs = zip(chains.starts.copy(), chains.moves, chains.limits, best, strict=True)
    return Outcome(best, np.array([_chain(weights, image, *run) for run in runs]))
