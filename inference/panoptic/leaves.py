"""The leaves that partitions are made of, with all that the energy needs to know of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from boxseg.inference.panoptic.energy import DIRECTIONS
from boxseg.io.images import resize_indices
from boxseg.ops.hierarchy import RegionGraph, RegionTree
from boxseg.structures.jit import kernel
from boxseg.structures.masks import BoxMask

AREA = 640 * 480
"""The paper's constants depend on resolution, so every image is measured as if it had this many pixels."""
_MASK_EDGE = 0.5  # the least strength of the contour along a mask
_ANGLES = 2 * np.pi * np.arange(DIRECTIONS) / DIRECTIONS


@kernel
def _geometry(
    leaves: NDArray[np.int32], cosines: NDArray[np.float64], sines: NDArray[np.float64]
) -> NDArray[np.float64]:
    """(L, 5 + DIRECTIONS): the moments and the extents, in pixels from the image's centre, from each row's runs."""
    height, width = leaves.shape
    out = np.zeros((leaves.max() + 1, 5 + len(sines)))
    out[:, 5:] = -1e9
    for row in range(height):
        y, start = row + 0.5 - height / 2, 0
        for stop in range(1, width + 1):
            if stop == width or leaves[row, stop] != leaves[row, start]:
                leaf, n, x = out[leaves[row, start]], stop - start, (start + stop - width) / 2
                leaf[0] += n
                leaf[1] += n * x
                leaf[2] += n * y
                leaf[3] += n * (x * x + (n * n - 1) / 12)
                leaf[4] += n * y * y
                for k in range(len(sines)):
                    leaf[5 + k] = max(
                        leaf[5 + k], x * cosines[k] + y * sines[k] + (n * abs(cosines[k]) + abs(sines[k])) / 2
                    )
                start = stop
    return out


def _cut_along(leaves: NDArray[np.int32], masks: Sequence[BoxMask | None]) -> NDArray[np.int32]:
    """Leaves that lie wholly inside or outside each mask, numbered from 0."""
    leaves, count = leaves.copy(), int(leaves.max()) + 1
    for mask in filter(None, masks):
        view = leaves[mask.window.slices]
        parts = (np.bincount(covered := view[mask.foreground]) > 0).cumsum(dtype=np.int32)
        view[mask.foreground] = count - 1 + parts[covered]
        count += int(parts.max(initial=0))
    return np.asarray(((np.bincount(leaves.ravel()) > 0).cumsum(dtype=np.int32) - 1)[leaves])


@dataclass(frozen=True)
class Leaves:
    """Leaves are numbered depth first, so each node of the hierarchy is a run of them."""

    tree: RegionTree
    strengths: NDArray[np.float64]
    """(E,) of the contours of `tree.graph`."""
    inside: NDArray[np.uint8]
    """(D, L): whether each leaf is in each detection's mask."""

    @classmethod
    def of(cls, coarse: NDArray[np.int32], boundary: NDArray[np.float32], masks: Sequence[BoxMask | None]) -> "Leaves":
        """`coarse` regions, cut along `masks` at the resolution of `boundary`."""
        graph = RegionGraph(_cut_along(resize_indices(coarse, boundary.shape), masks))
        inside, strengths = np.zeros((len(masks), graph.count), np.uint8), graph.strengths(boundary)
        for row, mask in zip(inside, masks, strict=True):
            if mask:
                row[graph.leaves[mask.window.slices][mask.foreground]] = 1
                along = row[graph.edges[0]] != row[graph.edges[1]]
                strengths[along] = strengths[along].clip(_MASK_EDGE)
        tree = RegionTree.over(graph, strengths)
        order = tree.spans[0][: graph.count]
        return cls(tree.renumbered(order), strengths, np.ascontiguousarray(inside[:, order.argsort()]))

    @property
    def map(self) -> NDArray[np.int32]:
        return self.tree.graph.leaves

    @property
    def count(self) -> int:
        return self.tree.graph.count

    @property
    def scale(self) -> float:
        """The length of a pixel in the energy's units."""
        return float(np.sqrt(AREA / self.map.size))

    @cached_property
    def geometry(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """(L, 5) sums of 1, x, y, x² and y², and (L, DIRECTIONS) extents, in the energy's units."""
        table = _geometry(self.map, np.cos(_ANGLES).round(12), np.sin(_ANGLES).round(12))
        return table[:, :5] * self.scale ** np.array([2, 3, 3, 4, 4]), table[:, 5:] * self.scale

    def means(self, maps: NDArray[np.float32]) -> NDArray[np.float64]:
        """(h, w, C) maps that span the image, to (L, C) means. A leaf between the cells takes the one it lies in."""
        from scipy import sparse

        (height, width), (rows, columns) = self.map.shape, maps.shape[:2]
        fine = resize_indices(self.map, (max(1, min(height, 96)), max(1, min(width, 128))))
        y, x = ((np.arange(n) + 0.5) * m / n for n, m in zip(fine.shape, (rows, columns), strict=True))
        cells = y.astype(int)[:, None] * columns + x.astype(int)
        moments = self.geometry[0]
        cx, cy = (moments[:, 1:3] / moments[:, :1] / self.scale / (width, height) + 0.5).T
        centres = (cy * rows).astype(int).clip(0, rows - 1) * columns + (cx * columns).astype(int).clip(0, columns - 1)
        owners = np.append(fine, np.arange(self.count))
        weights = np.append(np.ones(fine.size, np.float32), np.full(self.count, 1e-3, np.float32))
        shares = sparse.csr_array((weights, (owners, np.append(cells, centres))), (self.count, rows * columns))
        return np.asarray(shares @ maps.reshape(rows * columns, -1) / shares.sum(1)[:, None], np.float64)
