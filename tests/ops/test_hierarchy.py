from itertools import combinations

import cv2
import numpy as np
import pytest
from scipy import ndimage

from boxseg.ops.hierarchy import LEAVES, RegionGraph, RegionTree, find_leaves
from boxseg.ops.proposals import Pick, best_group
from boxseg.structures.masks import box_ious
from fabricate import scene


def test_the_weakest_contour_goes_first():
    leaves = np.array([[0, 0, 1, 1, 2, 2]], np.int32)
    tree = RegionTree.build(RegionGraph(leaves), np.array([[0, 0.75, 0.75, 0.25, 0.25, 0]], np.float32))
    assert tree.members(np.array([3, 4])).tolist() == [[False, True, True], [True, True, True]]
    assert tree.boxes[3].tolist() == [2, 0, 6, 1]
    assert tree.contour_map()[1, 2:-1:2].tolist() == [0, 0.75, 0, 0.25, 0]


@pytest.mark.parametrize("kind", LEAVES)
def test_leaves_are_connected_and_numbered_without_gaps(kind):
    if kind != "watershed" and not hasattr(cv2, "ximgproc"):
        pytest.skip("needs OpenCV contrib")
    boundary = cv2.blur(np.random.default_rng(0).random((64, 96), np.float32), (5, 5))
    leaves = find_leaves(boundary, scene(0)[0], kind)
    assert leaves.max() > 5
    assert {ndimage.label(leaves == leaf)[1] for leaf in range(leaves.max() + 1)} == {1}


@pytest.mark.parametrize("seed", range(4))
def test_the_plain_pick_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    leaves = (
        np.arange(9, dtype=np.int32).reshape(3, 3).repeat(rng.integers(2, 6, 3), 0).repeat(rng.integers(2, 6, 3), 1)
    )
    boundary, graph = rng.random(leaves.shape, np.float32), RegionGraph(leaves)
    tree, box = RegionTree.build(graph, boundary), np.array([*rng.uniform(0, 3, 2), *rng.uniform(4, 6, 2)])

    def overlap(members):
        y, x = np.nonzero(members[leaves])
        return box_ious(np.array([[x.min(), y.min(), x.max() + 1, y.max() + 1.0]]), box[None])[0, 0]

    groups = [np.sum(g, 0) for size in range(1, 5) for g in combinations(tree.members(np.arange(17)), size)]
    best = max(overlap(g > 0) for g in groups if g.max() == 1 and ndimage.label(g[leaves])[1] == 1)
    assert overlap(best_group([tree], graph.strengths(boundary), box, graph.areas, Pick(0, 0))) == pytest.approx(best)
