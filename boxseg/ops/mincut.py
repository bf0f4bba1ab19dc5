"""Minimum cuts of a batch of 8-connected grids.

The energy  Σ cost(i)·u(i) + Σ weight(i, j)·|u(i) − u(j)|  over u in [0, 1] is convex, and any threshold
of its minimiser is a minimum cut. Chambolle and Pock's primal-dual steps solve it with the same
arithmetic at every pixel, which suits both SIMD and GPUs, and they can start from an earlier solution.
"""

from importlib.util import find_spec
from typing import NamedTuple

import torch
from torch import Tensor

from boxseg.structures.errors import BoxsegError

NEIGHBOURS = ((0, 1), (1, -1), (1, 0), (1, 1))
"""(dy, dx) of the four edges that each pixel owns."""


class Cut(NamedTuple):
    level: Tensor
    """(B, H, W) in [0, 1]; the foreground is above one half."""
    flow: Tensor
    """(B, 4, H, W): the dual variable."""


def neighbour_values(maps: Tensor) -> Tensor:
    """(..., H, W) to (..., 4, H, W): the value at the far end of each edge. It wraps round at the sides."""
    return torch.stack([maps.roll((-dy, -dx), (-2, -1)) for dy, dx in NEIGHBOURS], -3)


def min_cut(cost: Tensor, weight: Tensor, steps: int, start: Cut | None = None, balance: float = 8.0) -> Cut:
    """Takes `steps` steps, each in O(B·H·W), and updates `start` in place.

    Args:
        cost: (B, H, W), the cost of foreground less that of background.
        weight: (B, 4, H, W), the cost of cutting each edge of `NEIGHBOURS`. Those that leave the grid are unused.
        balance: Ratio of the dual to the primal step; it converges fastest near the size of the weights.
    """
    cost, weight = cost.float().contiguous(), weight.float().clone(memory_format=torch.contiguous_format)
    weight[:, 1:, -1] = weight[:, 0, :, -1] = weight[:, 1, :, 0] = weight[:, 3, :, -1] = 0
    level, flow = start or Cut((cost < 0).float(), torch.zeros_like(weight))
    if cost.is_cuda:
        if not find_spec("triton"):
            raise BoxsegError("GrabCut+ on a GPU needs Triton, which is not installed; use --device cpu")
        from boxseg.ops.mincut_triton import iterate
    else:
        from boxseg.ops.mincut_numba import iterate
    iterate(cost, weight, level, flow, steps, 1 / (8 * balance), balance / 2)
    return Cut(level, flow)
