"""The primal-dual steps of `min_cut` on a GPU.

One program owns one grid and runs all of its steps, so a cut is a single launch and its arrays stay in cache.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

_BLOCK = 2048


@triton.jit  # type: ignore[untyped-decorator]
def _iterate(  # type: ignore[no-untyped-def]  # Triton reads annotations as its own types
    cost, weight, level, flow, ahead, tau, sigma,
    STEPS: tl.constexpr, SIZE: tl.constexpr, WIDTH: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    first = tl.program_id(0).to(tl.int64) * SIZE
    cost, level, ahead = cost + first, level + first, ahead + first
    weight, flow = weight + 4 * first, flow + 4 * first
    for _ in range(STEPS):
        for start in range(0, SIZE, BLOCK):
            i = start + tl.arange(0, BLOCK)
            here = tl.load(ahead + i, i < SIZE, 0.0)
            for k in tl.static_range(4):
                j = i + (1 if k == 0 else WIDTH + k - 2)
                there = tl.load(ahead + j, j < SIZE, 0.0)
                limit = tl.load(weight + k * SIZE + i, i < SIZE, 0.0)
                raised = tl.load(flow + k * SIZE + i, i < SIZE, 0.0) + sigma * (there - here)
                tl.store(flow + k * SIZE + i, tl.minimum(tl.maximum(raised, -limit), limit), i < SIZE)
        tl.debug_barrier()
        for start in range(0, SIZE, BLOCK):
            i = start + tl.arange(0, BLOCK)
            slope = tl.load(cost + i, i < SIZE, 0.0)
            for k in tl.static_range(4):
                j = i - (1 if k == 0 else WIDTH + k - 2)
                slope += tl.load(flow + k * SIZE + j, (j >= 0) & (i < SIZE), 0.0)
                slope -= tl.load(flow + k * SIZE + i, i < SIZE, 0.0)
            old = tl.load(level + i, i < SIZE, 0.0)
            new = tl.minimum(tl.maximum(old - tau * slope, 0.0), 1.0)
            tl.store(level + i, new, i < SIZE)
            tl.store(ahead + i, new + new - old, i < SIZE)
        tl.debug_barrier()


def iterate(cost: Tensor, weight: Tensor, level: Tensor, flow: Tensor, steps: int, tau: float, sigma: float) -> None:
    count, height, width = cost.shape
    with torch.cuda.device_of(cost):
        _iterate[(count,)](
            cost,
            weight,
            level,
            flow,
            level.clone(),
            tau,
            sigma,
            steps,
            height * width,
            width,
            _BLOCK,
            num_warps=16,
        )
