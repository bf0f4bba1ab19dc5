"""Where the search starts and what it proposes (Pham et al., section 5.2), drawn before it runs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxseg.inference.panoptic.annealing import FRESH, MASK, NODE, POOL, POOLED, REGIONS, Chains, Labels
from boxseg.inference.panoptic.leaves import Leaves
from boxseg.structures.panoptic_recipe import SearchSettings
from boxseg.structures.records import Boxes

_SHARES = {
    "paste a node": 3,
    "join a node to a neighbour": 6,
    "merge neighbours": 3,
    "merge any two": 2,
    "absorb a speck": 2,
    "paste a new region": 0.5,
    "give a detection a node": 2,
    "give a detection a pair": 0.5,
    "give a detection its mask": 0.5,
    "reject a detection": 0.3,
}
_SPECK = 100  # pixels
_CLIMBS = 8  # the most levels that a node lies above the leaf it is drawn by


def start_state(leaves: Leaves, boxes: Boxes, threshold: float) -> Labels:
    """A level of the hierarchy with the detections on it, the smaller in front. A bare box takes its middle."""
    labels, extents = len(boxes) + leaves.tree.level(threshold), leaves.tree.graph.boxes
    for index in np.argsort(-(boxes[:, 2:] - boxes[:, :2]).prod(1), kind="stable").tolist():
        if leaves.inside[index].any():
            labels[leaves.inside[index].view(bool)] = index
        else:
            centre, size = (boxes[index, :2] + boxes[index, 2:]) / 2, boxes[index, 2:] - boxes[index, :2]
            within = (abs(extents - np.tile(centre, 2)) <= 0.55 * np.tile(size, 2) + 1).all(1)
            labels[within & (((((extents[:, :2] + extents[:, 2:]) / 2 - centre) / size) ** 2).sum(1) < 0.2)] = index
    return labels.astype(np.int32)


def draw_chains(leaves: Leaves, boxes: Boxes, settings: SearchSettings, seed: int) -> Chains:
    """They depend on this image and the seed alone. Sample-and-paste is `NODE` with a `FRESH` target."""
    rng, shape, known = np.random.default_rng(abs(seed)), (settings.chains, settings.steps), len(boxes)
    tree, graph, total = leaves.tree, leaves.tree.graph, settings.chains * settings.steps
    (starts, sizes), parents = tree.spans, tree.tree.parents()

    def weighted(weights: NDArray[np.float64], count: int) -> NDArray[np.int64]:
        return np.asarray(
            np.searchsorted(weights.cumsum(), rng.random(count) * weights.sum()).clip(0, len(weights) - 1)
        )

    def span(nodes: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        return starts[nodes], starts[nodes] + sizes[nodes]

    def above(nodes: NDArray[np.int64]) -> NDArray[np.int64]:
        levels = rng.integers(_CLIMBS, size=len(nodes))
        for level in range(1, _CLIMBS):
            nodes = np.where(levels >= level, parents[nodes], nodes)
        return nodes

    def in_box(detections: NDArray[np.int64]) -> NDArray[np.int64]:
        near, far = boxes[detections, :2], boxes[detections, 2:]
        x, y = (
            np.minimum(near + (far - near) * rng.random(near.shape), np.subtract(graph.leaves.shape[::-1], 1))
            .astype(int)
            .T
        )
        return np.asarray(graph.leaves[y, x], np.int64)

    edges = graph.edges if graph.edges.size else np.zeros((2, 1), np.int64)
    # Regions are likely to meet along the contours that the hierarchy removes last.
    contrast = tree.altitudes[tree.tree.lowest_common_ancestor(*edges)] ** 4 + 0.005 if graph.count > 1 else np.ones(1)
    shares = np.array([share * (known > 0 or "detection" not in name) for name, share in _SHARES.items()], float)
    kinds, moves = weighted(shares, total), np.zeros((4, total), np.int32)
    for number, name in enumerate(_SHARES):
        if not (n := int((kinds == number).sum())):
            continue
        edge, side, detection = weighted(contrast, n), rng.integers(2, size=n), rng.integers(max(1, known), size=n)
        one, other = edges[side, edge], edges[1 - side, edge]
        move: tuple[Any, ...]
        match name:
            case "paste a node":
                move = NODE, *span(weighted(np.sqrt(tree.sums(graph.areas.astype(float))), n)), FRESH
            case "join a node to a neighbour":
                move = NODE, *span(above(one)), known + other
            case "merge neighbours":
                move = REGIONS, one, other, known + other
            case "merge any two":
                move = REGIONS, one, (anywhere := edges[side, weighted(contrast, n)]), known + anywhere
            case "absorb a speck":  # no other move is likely to draw a tiny leaf
                tiny = 1 / (graph.areas[edges] * leaves.scale**2 + _SPECK) ** 2
                side, edge = np.divmod(weighted(tiny.ravel(), n), edges.shape[1])
                move = NODE, *span(edges[side, edge]), known + edges[1 - side, edge]
            case "paste a new region":
                move = POOLED, rng.integers(POOL, size=n), one, np.where(side, FRESH, known + other)
            case "give a detection a node":
                move = NODE, *span(above(in_box(detection))), detection
            case "give a detection a pair":  # joins the parts of an occluded object
                move = REGIONS, in_box(detection), in_box(detection), detection
            case "give a detection its mask":
                move = MASK, detection, one, detection
            case _:
                move = REGIONS, (leaf := in_box(detection)), leaf, FRESH
        moves[:, kinds == number] = np.broadcast_arrays(*move)
    temperatures = settings.temperature * settings.cooling ** np.arange(settings.steps)
    # Further chains start from finer and coarser levels in turn.
    levels = [settings.start * 1.1 ** ((chain + 1) // 2 * (-1) ** chain) for chain in range(settings.chains)]
    return Chains(
        np.stack([start_state(leaves, boxes, level) for level in levels]),
        np.ascontiguousarray(moves.T).reshape(*shape, 4),
        (temperatures * rng.exponential(size=shape)).astype(np.float32),
    )
