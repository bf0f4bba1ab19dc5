import os
import subprocess
import sys

import maxflow
import pytest
import torch

from boxseg.ops import grabcut
from boxseg.ops.mincut import NEIGHBOURS, min_cut


def edges(height, width):
    return [
        (k, y, x, y + dy, x + dx)
        for k, (dy, dx) in enumerate(NEIGHBOURS)
        for y in range(height - dy)
        for x in range(max(0, -dx), width - max(0, dx))
    ]


def energy(mask, cost, weight):
    return cost[mask].sum() + sum(weight[k, y, x] for k, y, x, v, u in edges(*cost.shape) if mask[y, x] != mask[v, u])


def exact_cut(cost, weight):
    graph = maxflow.Graph[float]()
    nodes = graph.add_grid_nodes(cost.shape)
    graph.add_grid_tedges(nodes, cost.clip(0), (-cost).clip(0))
    for k, y, x, v, u in edges(*cost.shape):
        graph.add_edge(nodes[y, x], nodes[v, u], weight[k, y, x], weight[k, y, x])
    graph.maxflow()
    return graph.get_grid_segments(nodes)


@pytest.mark.parametrize("shape", [(2, 3), (9, 14), (40, 37)])
def test_the_cut_has_the_energy_of_an_exact_max_flow(shape):
    torch.manual_seed(0)
    cost, weight = torch.randn(3, *shape), 0.6 * torch.rand(3, 4, *shape)
    found = min_cut(cost, weight, 1500, balance=0.5).level > 0.5
    for mask, c, w in zip(found.numpy(), cost.double().numpy(), weight.double().numpy(), strict=True):
        assert energy(mask, c, w) == pytest.approx(energy(exact_cut(c, w), c, w), abs=1e-3)


def test_the_default_steps_come_close_to_the_exact_cut_on_a_photo(monkeypatch):
    from skimage.data import coffee

    import boxseg

    gaps = []

    def checked(cost, weight, *args, **kwargs):
        cut = min_cut(cost, weight, *args, **kwargs)
        c, w = cost[0].double().numpy(), weight[0].double().numpy()
        best = energy(exact_cut(c, w), c, w)
        gaps.append((energy(cut.level[0].numpy() > 0.5, c, w) - best) / abs(best))
        return cut

    monkeypatch.setattr(grabcut, "min_cut", checked)
    boxseg.segment(coffee(), [76, 17, 482, 390], "grabcut+", device="cpu")
    assert len(gaps) == 3
    assert min(gaps) > -1e-6
    assert max(gaps) < 0.03


TWINS = """
import torch
from boxseg.ops import mincut, mincut_numba, mincut_triton
torch.manual_seed(0)
cost, weight = torch.randn(2, 50, 47), torch.rand(2, 4, 50, 47)
expected = mincut.min_cut(cost, weight, 6)
if torch.cuda.is_available():
    cost, weight = cost.cuda(), weight.cuda()
else:
    mincut_numba.iterate = mincut_triton.iterate
for ours, theirs in zip(mincut.min_cut(cost, weight, 6), expected):
    torch.testing.assert_close(ours.cpu(), theirs, atol=1e-4, rtol=0)
"""


def test_the_triton_kernel_equals_the_numba_kernel():
    pytest.importorskip("triton")
    interpret = {} if torch.cuda.is_available() else {"TRITON_INTERPRET": "1"}
    result = subprocess.run([sys.executable, "-c", TWINS], env=os.environ | interpret, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
