"""The steps of `anneal` on a GPU.

One program owns one chain and runs all of its steps with the state in registers, so a batch is a single launch.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
import triton
import triton.language as tl

from boxseg.inference.panoptic import annealing
from boxseg.inference.panoptic.annealing import Chains, Landscape, Outcome
from boxseg.inference.panoptic.energy import DIRECTIONS, SUMS, Detection, Region, Weights, compiled

_hull_part, _region_energy = compiled(triton.jit, xp=tl, tl=tl)
_NODE, _REGIONS, _MASK, _FRESH, _POOL, _SUMS, _DIRECTIONS = map(
    tl.constexpr, (annealing.NODE, annealing.REGIONS, annealing.MASK, annealing.FRESH, annealing.POOL, SUMS, DIRECTIONS)
)


@triton.jit
def _at(values, places, place):  # type: ignore[no-untyped-def]  # Triton reads annotations as its own types
    return tl.sum(tl.where(places == place, values, 0), 0)


@triton.jit  # type: ignore[untyped-decorator]
def _price(w, image, labels, todo, shares, known_count, LEAVES: tl.constexpr, EDGES: tl.constexpr):  # type: ignore[no-untyped-def]
    """`shares` with the leaves `todo` brought up to date. A region's energy stands at its first leaf."""
    sums, extents, edges, contours, detections, inside = image
    leaf, edge, column, direction = (
        tl.arange(0, LEAVES),
        tl.arange(0, EDGES),
        tl.arange(0, _SUMS),
        tl.arange(0, _DIRECTIONS),
    )
    near, far = tl.load(edges + 2 * edge), tl.load(edges + 2 * edge + 1)
    strength, cost, real = tl.load(contours + 2 * edge), tl.load(contours + 2 * edge + 1), near != far
    near, far = tl.gather(labels, near, 0), tl.gather(labels, far, 0)
    label = tl.max(tl.where(todo, labels, -1), 0)
    while label >= 0:
        member, known = labels == label, label < known_count
        total = tl.sum(tl.load(sums + leaf[:, None] * _SUMS + column[None, :], member[:, None], 0.0), 0)
        reach = tl.max(tl.load(extents + leaf[:, None] * _DIRECTIONS + direction[None, :], member[:, None], -1e9), 0)
        covered = tl.load(inside + label.to(tl.int64) * LEAVES + leaf, member & known, 0) > 0
        across, area = (near == label) != (far == label), _at(total, column, 0)
        x0, y0, x1, y1 = (
            -_at(reach, direction, 8),
            -_at(reach, direction, 12),
            _at(reach, direction, 0),
            _at(reach, direction, 4),
        )
        region = Region(
            area, _at(total, column, 1), _at(total, column, 2), _at(total, column, 3), _at(total, column, 4),
            _at(total, column, 5) - tl.sum(tl.where(column > 5, total * total, 0.0), 0) / area,
            x0, y0, x1, y1,
            tl.sum(_hull_part(reach, tl.gather(reach, (direction + 1) % _DIRECTIONS, 0)), 0),
            tl.max(tl.where(real & (near == label) & (far == label), strength, 0.0), 0),
            tl.min(tl.where(across, strength, 1.0), 0),
            tl.sum(tl.where(across, cost, 0.0), 0),
            tl.sum(tl.load(sums + leaf * _SUMS, covered, 0.0), 0),
        )  # fmt: skip
        d = detections + 8 * label
        detection = Detection(
            tl.load(d, known, 0.0), tl.load(d + 1, known, 0.0), tl.load(d + 2, known, 0.0), tl.load(d + 3, known, 0.0),
            tl.load(d + 4, known, 0.0), tl.load(d + 5, known, 0.0),
            tl.load(d + 6, known, 0.0), tl.load(d + 7, known, 0.0),
        )  # fmt: skip
        first = tl.min(tl.where(member, leaf, LEAVES), 0)
        shares = tl.where(member, tl.where(leaf == first, _region_energy(w, region, detection), 0.0), shares)
        label = tl.max(tl.where(todo & (labels < label), labels, -1), 0)
    return shares


@triton.jit  # type: ignore[untyped-decorator]
def _search(  # type: ignore[no-untyped-def]
    w, sizes, sums, extents, edges, contours, detections, inside, states, moves, limits, energies,
    CHAINS: tl.constexpr, STEPS: tl.constexpr, LEAVES: tl.constexpr, EDGES: tl.constexpr,
):  # fmt: skip
    chain, leaf = tl.program_id(0).to(tl.int64), tl.arange(0, LEAVES)
    k = chain // CHAINS
    count, known_count, first_detection = tl.load(sizes + 3 * k), tl.load(sizes + 3 * k + 1), tl.load(sizes + 3 * k + 2)
    inside += first_detection.to(tl.int64) * LEAVES
    image = (
        sums + k * LEAVES * _SUMS, extents + k * LEAVES * _DIRECTIONS, edges + k * EDGES * 2, contours + k * EDGES * 2,
        detections + 8 * first_detection, inside,
    )  # fmt: skip
    real = leaf < count
    labels = tl.load(states + chain * LEAVES + leaf, real, -1)
    shares = _price(w, image, labels, real, tl.zeros([LEAVES], tl.float32), known_count, LEAVES, EDGES)
    best, lowest, above = labels, tl.sum(shares, 0), 0.0
    pool, pooled = tl.zeros([LEAVES], tl.int32), count * 0  # one bit for each region
    for step in range(STEPS):
        move = moves + (chain * STEPS + step) * 4
        kind, first, second, aim = tl.load(move), tl.load(move + 1), tl.load(move + 2), tl.load(move + 3)
        target = tl.where(aim < known_count, aim, _at(labels, leaf, aim - known_count))
        target = tl.where(aim == _FRESH, known_count + count + step, target)
        if kind == _NODE:
            chosen = (leaf >= first) & (leaf < second)
        elif kind == _REGIONS:
            chosen = (labels == _at(labels, leaf, first)) | (labels == _at(labels, leaf, second))
        elif kind == _MASK:
            chosen = tl.load(inside + first * LEAVES + leaf) > 0
        else:
            chosen = ((pool >> (first % tl.maximum(1, tl.minimum(pooled, _POOL)))) & 1) > 0
        new = tl.where(chosen, target, labels)
        moved = new != labels
        label = tl.max(tl.where(moved, labels, -1), 0)
        if label >= 0:
            todo, remainder = new == target, -1
            while label >= 0:
                todo |= new == label
                remainder = tl.maximum(remainder, tl.max(tl.where(new == label, label, -1), 0))
                label = tl.max(tl.where(moved & (labels < label), labels, -1), 0)
            fresh = _price(w, image, new, todo, shares, known_count, LEAVES, EDGES)
            change = tl.sum(fresh - shares, 0)
            if change < tl.load(limits + chain * STEPS + step):
                labels, shares = new, fresh
                bit, kept = pooled % _POOL, new == tl.where(remainder >= 0, remainder, target)
                pool = (pool & ~(1 << bit)) | (kept.to(tl.int32) << bit)
                pooled += 1
                above += change
                if above < -0.5:
                    best, lowest, above = labels, tl.sum(shares, 0), 0.0
    tl.store(states + chain * LEAVES + leaf, best)
    tl.store(energies + chain, lowest)


def search(jobs: Sequence[tuple[Landscape, Chains]], weights: Weights, device: torch.device) -> list[Outcome]:
    """An image's padded size follows from its own size alone, so its sums are added in one order in any batch."""
    groups, launched = defaultdict(list), []
    for index, (scape, _) in enumerate(jobs):
        leaves = triton.next_power_of_2(max(len(scape.sums), 256))
        groups[leaves, triton.next_power_of_2(max(len(scape.edges), 4 * leaves))].append(index)
    for (leaves, edges), indices in groups.items():
        scapes, chains = zip(*(jobs[index] for index in indices), strict=True)
        counts = [len(scape.detections) for scape in scapes]

        def padded(arrays: Sequence[np.ndarray], length: int, axis: int = 0) -> list[np.ndarray]:
            return [np.pad(a, [(0, (length - n) * (k == axis)) for k, n in enumerate(a.shape)]) for a in arrays]

        arrays = [
            np.column_stack([[len(s.sums) for s in scapes], counts, np.cumsum(counts) - counts]).astype(np.int32),
            np.stack(padded([scape.sums for scape in scapes], leaves)),
            np.stack(padded([scape.extents for scape in scapes], leaves)),
            np.stack(padded([scape.edges for scape in scapes], edges)),
            np.stack(padded([scape.contours for scape in scapes], edges)),
            np.concatenate([*(scape.detections for scape in scapes), np.zeros((1, 8), np.float32)]),
            np.concatenate([*padded([scape.inside for scape in scapes], leaves, 1), np.zeros((1, leaves), np.uint8)]),
            np.stack(padded([each.starts for each in chains], leaves, 1)),
            np.stack([each.moves for each in chains]),
            np.stack([each.limits for each in chains]),
        ]
        tensors = [torch.from_numpy(np.ascontiguousarray(array)).to(device) for array in arrays]
        images, per_image, steps = tensors[-1].shape
        energies = torch.empty(images, per_image, device=device)
        with torch.cuda.device_of(energies):
            _search[(images * per_image,)](
                weights, *tensors, energies, per_image, steps, leaves, edges, num_warps=leaves // 64
            )
        launched.append((indices, tensors[7], energies))
    outcomes = {
        index: Outcome(labels[:, : len(jobs[index][0].sums)], energy)
        for indices, states, energies in launched
        for index, labels, energy in zip(indices, states.cpu().numpy(), energies.double().cpu().numpy(), strict=True)
    }
    return [outcomes[index] for index in range(len(jobs))]
