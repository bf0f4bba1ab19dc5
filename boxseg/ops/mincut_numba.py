"""The primal-dual steps of `min_cut` on the CPU.

A grid is one flat array. Edges that would wrap round have no weight, so no loop has a special case.
"""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from boxseg.structures.jit import kernel

Floats = NDArray[np.float32]
_STRIP = 1024  # pixels that take both half-steps while they are in the L1 cache


@kernel
def _ascend(flow: Floats, weight: Floats, here: Floats, there: Floats, sigma: np.float32) -> None:
    for i in range(len(flow)):
        flow[i] = min(max(flow[i] + sigma * (there[i] - here[i]), -weight[i]), weight[i])


@kernel
def _descend(level: Floats, ahead: Floats, cost: Floats, flow: Floats, at: int, width: int, tau: np.float32) -> None:
    a, b, c, d = flow[0, at:], flow[1, at:], flow[2, at:], flow[3, at:]
    e, f, g, h = (
        flow[0, at - 1 :],
        flow[1, at - width + 1 :],
        flow[2, at - width :],
        flow[3, at - width - 1 :],
    )
    for i in range(len(level)):
        outflow = (a[i] + b[i]) + (c[i] + d[i]) - (e[i] + f[i]) - (g[i] + h[i])
        ahead[i] = min(max(level[i] - tau * (cost[i] - outflow), np.float32(0)), np.float32(1))
    for i in range(len(level)):  # apart, because the compiler vectorises only loops with few arrays to check
        level[i], ahead[i] = ahead[i], ahead[i] + ahead[i] - level[i]


@kernel
def _iterate(
    cost: Floats,
    weight: Floats,
    level: Floats,
    flow: Floats,
    width: int,
    steps: int,
    tau: np.float32,
    sigma: np.float32,
) -> None:
    size, pad = cost.shape[1], width + 1
    ahead, padded = np.zeros(size + pad, np.float32), np.zeros((4, pad + size), np.float32)
    for b in range(len(cost)):
        ahead[:size], padded[:, pad:] = level[b], flow[b]
        for _ in range(steps):
            for lo in range(0, size, _STRIP):
                hi = min(size, lo + _STRIP)
                for k, offset in enumerate((1, width - 1, width, width + 1)):
                    _ascend(
                        padded[k, pad + lo : pad + hi],
                        weight[b, k, lo:hi],
                        ahead[lo:],
                        ahead[lo + offset :],
                        sigma,
                    )
                _descend(level[b, lo:hi], ahead[lo:hi], cost[b, lo:hi], padded, pad + lo, width, tau)
        flow[b] = padded[:, pad:]


def iterate(cost: Tensor, weight: Tensor, level: Tensor, flow: Tensor, steps: int, tau: float, sigma: float) -> None:
    arrays = (tensor.flatten(-2).numpy() for tensor in (cost, weight, level, flow))
    _iterate(*arrays, cost.shape[-1], steps, np.float32(tau), np.float32(sigma))
