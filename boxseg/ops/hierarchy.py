"""Region hierarchies from boundary maps, in the manner of ultrametric contour maps (Arbeláez et al., 2011)."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import higra
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from boxseg.structures.errors import BoxsegError
from boxseg.structures.records import Boxes, Pixels

Integers = NDArray[np.int64]
LEAVES = ("watershed", "slic", "seeds")
_SUPERPIXEL = 10  # pixels across


def check_leaves(kind: str) -> None:
    if kind not in LEAVES:
        raise BoxsegError(f"--leaves must be one of {', '.join(LEAVES)}, not {kind!r}")
    if kind != "watershed" and not hasattr(cv2, "ximgproc"):
        raise BoxsegError(f"--leaves {kind} needs OpenCV's contrib build: install boxseg[contrib] after the rest")


def find_leaves(boundary: NDArray[np.float32], image: Pixels, kind: str = "watershed") -> NDArray[np.int32]:
    """(H, W) connected regions numbered from 0: the basins of the boundary map, or OpenCV's superpixels."""
    if kind == "watershed" or min(boundary.shape) < 4 * _SUPERPIXEL:
        return _basins(boundary)
    from skimage.measure import label

    contrib: Any = cv2.ximgproc  # type: ignore[attr-defined,unused-ignore]
    colours = cv2.cvtColor(image, cv2.COLOR_RGB2Lab)
    if kind == "slic":
        superpixels = contrib.createSuperpixelSLIC(colours, contrib.SLICO, _SUPERPIXEL)
        superpixels.iterate(5)
        superpixels.enforceLabelConnectivity()
    else:
        superpixels = contrib.createSuperpixelSEEDS(*boundary.shape[::-1], 3, boundary.size // _SUPERPIXEL**2, 2)
        superpixels.iterate(colours, 4)
    return np.asarray(label(superpixels.getLabels() + 1, connectivity=1) - 1, np.int32)


def _basins(boundary: NDArray[np.float32]) -> NDArray[np.int32]:
    """Every pixel follows its steepest descent. Faint ripples are levelled first, so that flat ground is one basin."""
    height, width = boundary.shape
    ground = np.maximum(cv2.GaussianBlur(boundary, (0, 0), 0.8), 0.03)
    padded = cv2.copyMakeBorder(ground, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    lowest, step = ground.copy(), np.zeros(boundary.shape, np.int32)
    for dy, dx in ((-1, 0), (0, -1), (0, 1), (1, 0)):
        neighbour = padded[1 + dy : 1 + dy + height, 1 + dx : 1 + dx + width]
        step[neighbour < lowest] = dy * width + dx
        np.minimum(lowest, neighbour, out=lowest)
    target = np.arange(boundary.size, dtype=np.int32) + step.ravel()
    while not np.array_equal(further := target[target], target):
        target = further
    minima = cv2.connectedComponents((step == 0).view(np.uint8), connectivity=4)[1]
    return np.asarray(minima.ravel()[target].reshape(boundary.shape) - 1, np.int32)


def leaf_boxes(leaves: NDArray[np.int32]) -> Boxes:
    """(L, 4) corners; those of a number that no pixel has are inside out, so they extend no box."""
    found = ndimage.find_objects(leaves + 1)
    return np.array(
        [(s[1].start, s[0].start, s[1].stop, s[0].stop) if s else (1e9, 1e9, -1e9, -1e9) for s in found],
        float,
    )


class RegionGraph:
    """The leaves of an image and the contours between them."""

    def __init__(self, leaves: NDArray[np.int32]) -> None:
        self.leaves, self.count = leaves, int(leaves.max()) + 1
        width, flat = leaves.shape[1], leaves.ravel()
        across = np.flatnonzero(np.pad(leaves[:, :-1] != leaves[:, 1:], ((0, 0), (0, 1))))
        down = np.flatnonzero(leaves[:-1] != leaves[1:])
        self._cracks = np.stack([np.concatenate([across, down]), np.concatenate([across + 1, down + width])])
        sides = flat[self._cracks].astype(np.int64)
        pairs, self._edge_of_crack, self.lengths = np.unique(
            sides.min(0) * self.count + sides.max(0), return_inverse=True, return_counts=True
        )
        self.edges: Integers = np.stack(np.divmod(pairs, self.count))
        """(2, E) pairs of neighbouring leaves; `lengths` has the length of each one's contour."""
        self.areas = np.bincount(flat)

    @cached_property
    def boxes(self) -> Boxes:
        return leaf_boxes(self.leaves)

    def strengths(self, boundary: NDArray[np.float32]) -> NDArray[np.float64]:
        """(E,) the mean boundary strength along each contour."""
        return np.asarray(np.bincount(self._edge_of_crack, boundary.ravel()[self._cracks].mean(0)) / self.lengths)


@dataclass(frozen=True)
class RegionTree:
    """Nodes 0..L−1 are the leaves, and every other node comes after its two children."""

    graph: RegionGraph
    tree: Any
    """A `higra.Tree`."""
    altitudes: NDArray[np.float64]
    """The strength of the contour whose removal makes each node."""

    @classmethod
    def build(cls, graph: RegionGraph, boundary: NDArray[np.float32]) -> "RegionTree":
        return cls.over(graph, graph.strengths(boundary))

    @classmethod
    def over(cls, graph: RegionGraph, strengths: NDArray[np.float64]) -> "RegionTree":
        """Merge across the weakest contour first; a joint contour's strength is its mean. O(E log E)."""
        if graph.count == 1:
            return cls(graph, higra.Tree([0]), np.zeros(1))
        adjacency = higra.UndirectedGraph(graph.count)
        adjacency.add_edges(*graph.edges)
        return cls(
            graph, *higra.binary_partition_tree_average_linkage(adjacency, strengths, graph.lengths.astype(float))
        )

    def sums(self, values: NDArray[Any]) -> NDArray[Any]:
        """(L, ...) values of the leaves to (N, ...) sums over each node."""
        return np.asarray(higra.accumulate_sequential(self.tree, values, higra.Accumulators.sum))

    @cached_property
    def boxes(self) -> Boxes:
        signs = np.array([1, 1, -1, -1])
        return np.asarray(
            higra.accumulate_sequential(self.tree, self.graph.boxes * signs, higra.Accumulators.min) * signs
        )

    @cached_property
    def spans(self) -> tuple[Integers, Integers]:
        """Each node's leaves are a run in depth-first order: its start and its length."""
        sizes, parents = self.sums(np.ones(self.graph.count, np.int64)), self.tree.parents()
        second = np.argsort(parents[:-1], kind="stable")[1::2]
        offsets = np.zeros_like(sizes)
        offsets[second] = sizes[parents[second]] - sizes[second]
        return higra.propagate_sequential_and_accumulate(self.tree, offsets, higra.Accumulators.sum), sizes

    def members(self, nodes: Integers) -> NDArray[np.bool_]:
        """(K, L): the leaves of each of the nodes."""
        starts, sizes = self.spans
        place = starts[: self.graph.count] - starts[nodes, None]
        return np.asarray((place >= 0) & (place < sizes[nodes, None]))

    def level(self, threshold: float, most: int | None = None) -> Integers:
        """(L,) each leaf's region, numbered from 0, once contours up to `threshold` are gone; at `most` so many."""
        count, starts = self.graph.count, self.spans[0]
        merged = max(
            int(np.searchsorted(np.maximum.accumulate(self.altitudes[count:]), threshold, "right")),
            count - (most or count),
        )
        # Nodes come in the order of their merging, so the regions are those whose parents come later.
        nodes = np.flatnonzero(np.append(self.tree.parents()[:-1] >= count + merged, True)[: count + merged])
        firsts = np.sort(starts[nodes])
        return np.asarray(np.searchsorted(firsts, starts[:count], "right") - 1)

    def renumbered(self, numbers: Integers) -> "RegionTree":
        """The same tree, in which leaf k is called `numbers[k]`."""
        graph, parents, back = copy(self.graph), self.tree.parents().copy(), numbers.argsort()
        graph.leaves, graph.edges = numbers.astype(np.int32)[graph.leaves], numbers[graph.edges]
        graph.areas = graph.areas[back]
        graph.__dict__.pop("boxes", None)
        parents[: graph.count] = parents[back]
        tree = RegionTree(graph, higra.Tree(parents), self.altitudes)
        tree.__dict__["spans"] = tuple(np.append(each[back], each[graph.count :]) for each in self.spans)
        return tree

    def contour_map(self) -> NDArray[np.float32]:
        """The (2H+1, 2W+1) ultrametric contour map: thresholding it gives closed regions at every level."""
        leaves = self.graph.leaves
        grid = higra.get_4_adjacency_graph(leaves.shape)
        ends = [leaves.ravel()[end] for end in grid.edge_list()]
        heights = np.where(ends[0] == ends[1], 0, self.altitudes[self.tree.lowest_common_ancestor(*ends)])
        return np.asarray(higra.graph_4_adjacency_2_khalimsky(grid, heights, add_extra_border=True), np.float32)
