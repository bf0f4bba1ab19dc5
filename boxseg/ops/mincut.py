"""Minimum cuts of a batch of 8-connected grids.

The energy  Σ cost(i)·u(i) + Σ weight(i, j)·|u(i) − u(j)|  over u in [0, 1] is convex, and any threshold
of its minimiser is a minimum cut. Chambolle and Pock's primal-dual steps solve it with the same
arithmetic at every pixel, which suits both SIMD and GPUs, and they can start from an earlier solution.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from boxseg.ops.devices import can_run_triton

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
    tau, sigma = 1 / (8 * balance), balance / 2
    if cost.is_cuda and can_run_triton():
        from boxseg.ops import mincut_triton

        mincut_triton.iterate(cost, weight, level, flow, steps, tau, sigma)
        return Cut(level, flow)

    from boxseg.ops import mincut_numba

    on_host = Cut(level.cpu(), flow.cpu())  # the same tensors, if they are there already
    mincut_numba.iterate(cost.cpu(), weight.cpu(), on_host.level, on_host.flow, steps, tau, sigma)
    return Cut(level.copy_(on_host.level), flow.copy_(on_host.flow))
