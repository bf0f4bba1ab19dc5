"""Resizing that also works in an exported graph."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor


def resize(maps: Tensor, shape: Sequence[int]) -> Tensor:
    """(B, C, h, w) maps interpolated to `shape`."""
    # An exported graph must not take a branch that depends on the size.
    if not torch.compiler.is_exporting() and maps.shape[2:] == tuple(shape):
        return maps
    return F.interpolate(maps, tuple(shape), mode="bilinear")


def opaque(size: int, least: int, multiple: int = 1) -> int:
    """`size`, of which an export learns only that it is `least` or more `multiple`s. Its formula would take minutes."""
    if isinstance(size, int):
        return size
    count = torch.full((), size // multiple, dtype=torch.int64).item()
    torch._check(count >= least)
    return count * multiple
