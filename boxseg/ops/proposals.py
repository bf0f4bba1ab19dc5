"""Combinatorial grouping (Pont-Tuset et al., 2016), searched for one box at a time.

MCG lists single regions and groups of up to four neighbours for a whole image. Only those that fit a box
can be picked for it, so they are the only ones made here.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxseg.ops.hierarchy import RegionTree
from boxseg.structures.masks import box_ious
from boxseg.structures.records import Boxes

GROUP = 4  # regions in a proposal, at most
_CANDIDATES = 40  # regions from each hierarchy
_BEAM = 48  # groups that are extended by another region


@dataclass(frozen=True)
class Pick:
    """A proposal's score is its bounding box's IoU with the box, plus these terms."""

    shape: float = 0.5
    """Weight of its IoU with the ellipse in the box."""
    boundary: float = 2.0
    """Weight of the mean boundary strength along its outline."""

    def score(self, box: Boxes, corners: Boxes, areas: NDArray[Any], in_ellipse: NDArray[Any]) -> NDArray[np.float64]:
        """Of (K,) proposals, without the boundary term."""
        ellipse = np.pi / 4 * np.prod(box[2:] - box[:2])
        return np.asarray(
            box_ious(corners, box[None])[:, 0] + self.shape * in_ellipse / np.maximum(areas + ellipse - in_ellipse, 1)
        )


def best_group(
    trees: Sequence[RegionTree],
    strengths: NDArray[np.float64],
    box: Boxes,
    in_ellipse: NDArray[Any],
    pick: Pick,
) -> NDArray[np.bool_]:
    """(L,) the leaves of the best proposal, by beam search. The trees share their leaves.

    Args:
        strengths: (E,) of the contours between leaves.
        in_ellipse: (L,) each leaf's pixels within the box's ellipse.
    """
    graph = trees[0].graph
    members, corners = [], []
    for tree in trees:
        # A region is a candidate as far as it is large and keeps within the box.
        joined = np.hstack([np.minimum(tree.boxes[:, :2], box[:2]), np.maximum(tree.boxes[:, 2:], box[2:])])
        merit = tree.sums(in_ellipse.astype(float)) * box_ious(joined, box[None])[:, 0] ** 12
        # One that only adds a sliver to its child would crowd out the others.
        parents, areas = tree.tree.parents(), tree.sums(graph.areas)
        merit[(areas > 0.93 * areas[parents]) & (merit[parents] > merit)] = 0
        nodes = np.argsort(-merit, kind="stable")[:_CANDIDATES]
        members.append(tree.members(nodes))
        corners.append(tree.boxes[nodes])
    regions, boxes = np.concatenate(members), np.concatenate(corners)
    distinct = list({row.tobytes(): k for k, row in enumerate(np.packbits(regions, 1))}.values())
    regions, boxes = regions[distinct], boxes[distinct]

    used = regions.max(0)
    near = used[graph.edges].any(0)
    first, second = (regions[:, end].astype(np.float32) for end in graph.edges[:, near])
    measures = np.stack([graph.lengths, graph.lengths * strengths])[:, near].astype(np.float32)
    shared = (first * measures[:, None]) @ second.T
    shared = (shared + shared.transpose(0, 2, 1)).transpose(1, 2, 0)  # (K, K, 2): length and strength in common
    leaves = regions[:, used].astype(np.float32)
    overlaps = leaves @ leaves.T > 0
    # Area, area in the ellipse, outline length and outline strength add up over a group, less what is shared.
    own = np.column_stack([leaves @ graph.areas[used], leaves @ in_ellipse[used], np.abs(first - second) @ measures.T])

    groups, totals, extents = np.arange(len(regions))[:, None], own, boxes
    best, best_score = groups[0], -np.inf
    for size in range(1, GROUP + 1):
        scores = pick.score(box, extents, totals[:, 0], totals[:, 1]) + pick.boundary * totals[:, 3] / np.maximum(
            totals[:, 2], 1
        )
        unseen = np.unique(np.sort(groups, 1) @ len(regions) ** np.arange(size), return_index=True)[1]
        kept = unseen[np.argsort(-scores[unseen], kind="stable")[:_BEAM]]
        if len(kept) and scores[kept[0]] > best_score:
            best, best_score = groups[kept[0]], scores[kept[0]]
        if size < GROUP:
            common = shared[groups[kept]].sum(1)
            row, added = np.nonzero((common[..., 0] > 0) & ~overlaps[groups[kept]].any(1))
            groups, totals = np.column_stack([groups[kept][row], added]), totals[kept][row] + own[added]
            totals[:, 2:] -= 2 * common[row, added]
            extents = extents[kept][row]
            extents = np.hstack(
                [np.minimum(extents[:, :2], boxes[added, :2]), np.maximum(extents[:, 2:], boxes[added, 2:])]
            )
    return np.asarray(regions[best].any(0))
