"""MCG's precomputed proposals: `superpixels` numbered from 1, and in `labels` each proposal's superpixels."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from boxseg.io.matlab import read_mat
from boxseg.ops.hierarchy import leaf_boxes
from boxseg.ops.proposals import Pick
from boxseg.structures.errors import BoxsegError
from boxseg.structures.records import Boxes

Chooser = Callable[[Boxes, NDArray[np.int64], Pick], NDArray[np.bool_]]
"""From a box and each leaf's pixels in its ellipse to the leaves of its proposal."""


def read_proposals(path: Path, shape: tuple[int, ...]) -> tuple[NDArray[np.int32], Chooser]:
    superpixels, labels = read_mat(path, "superpixels", "labels")
    if np.shape(superpixels) != shape:
        raise BoxsegError(f"{path}: its superpixels are not of its image's size, {shape[1]}×{shape[0]}")
    leaves = superpixels.astype(np.int32) - 1
    # A cell array with a single cell is read as that cell's content.
    cells = labels if np.ndim(labels) and np.asarray(labels).dtype == object else [labels]
    proposals = [np.ravel(cell).astype(np.int64) - 1 for cell in cells if np.size(cell)]
    flat = np.concatenate([np.zeros(0, np.int64), *proposals])
    if not proposals or min(flat.min(), leaves.min()) < 0 or flat.max() > leaves.max():
        raise BoxsegError(f"{path}: its labels must list superpixels, which are numbered from 1")
    starts = np.cumsum([0, *map(len, proposals[:-1])])
    boxes = leaf_boxes(leaves)[flat]
    corners = np.hstack([np.minimum.reduceat(boxes[:, :2], starts), np.maximum.reduceat(boxes[:, 2:], starts)])
    areas = np.add.reduceat(np.bincount(leaves.ravel())[flat], starts)

    def choose(box: Boxes, in_ellipse: NDArray[np.int64], pick: Pick) -> NDArray[np.bool_]:
        best = pick.score(box, corners, areas, np.add.reduceat(in_ellipse[flat], starts)).argmax()
        return np.isin(np.arange(len(in_ellipse)), proposals[best])

    return leaves, choose
