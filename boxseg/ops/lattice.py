"""The permutohedral lattice (Adams, Baek and Davis, 2010): a Gaussian blur in feature space in linear time."""

import math
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from boxseg.structures.errors import BoxsegError
from boxseg.structures.jit import kernel

_CPU_POINTS = 1 << 14  # at once, so that the temporaries stay in cache


class Lattice(NamedTuple):
    """N points in a d-dimensional lattice of V vertices. Vertex V stands for any that is absent."""

    vertices: Tensor
    """(N, d+1): the corners of each point's simplex."""
    weights: Tensor
    """(N, d+1): its barycentric coordinates."""
    neighbours: Tensor
    """(d+1, V+1, 3): each vertex and its two neighbours, along each axis."""

    def blur(self, values: Tensor, gain: float = 1) -> Tensor:
        """(V+1, C) values on the vertices, times `gain`; the last row must be 0, and stays so."""
        taps = values.new_tensor([1, 0.5, 0.5]).repeat(len(values), 1)
        for axis, weights in zip(self.neighbours, chain([gain * taps], repeat(taps)), strict=False):
            values = F.embedding_bag(axis, values, per_sample_weights=weights, mode="sum")
        return values


def _simplices(points: Tensor, strides: Tensor) -> tuple[Tensor, Tensor]:
    """The keys of each point's corners and its barycentric coordinates, both (N, d+1).

    `points` (d+1, N) lie on the lattice's plane, in units of d+1.
    """
    size, origin = len(points), points.round()
    offset = points - origin
    rank = origin.sum(0).repeat(size, 1)
    for i in range(size - 1):
        behind = (offset[i + 1 :] - offset[i]).sign_().clamp_(min=0)
        rank[i] += behind.sum(0)
        rank[i + 1 :] += behind.neg_().add_(1)
    turns = (rank / size).floor_()  # the nearest corner may lie off the plane; this brings it back
    # Corner r is r steps from corner 0, along the axes of highest rank first.
    place = rank.sub_(turns, alpha=size).neg_().add_(size - 1).long()
    ordered = torch.empty_like(offset).scatter_(0, place, offset.add_(turns))
    keys = torch.empty_like(place).scatter_(0, place, _steps(strides)[:, None].expand_as(place)).roll(1, 0)
    keys[0] = (origin.sub_(turns).long() * (size * strides[:, None])).sum(0)
    return keys.T.cumsum(1), torch.cat([1 + ordered[:1] - ordered[-1:], ordered.diff(dim=0)]).T


def _steps(strides: Tensor) -> Tensor:
    """What a key gains from a vertex to its neighbour along each axis."""
    return strides.sum() - len(strides) * strides


@kernel
def _number_by_hashing(keys: NDArray[np.int64], numbers: NDArray[np.int32]) -> NDArray[np.int64]:
    distinct, table, count, bits = np.empty(len(keys), np.int64), np.full(1 << 10, -1, np.int32), 0, 10

    def slot(table: NDArray[np.int32], bits: int, key: int) -> int:
        at = (key * 0x1E3779B97F4A7C15 >> (63 - bits)) & (len(table) - 1)
        while table[at] >= 0 and distinct[table[at]] != key:
            at = (at + 1) & (len(table) - 1)
        return at

    for i, key in enumerate(keys):
        at = slot(table, bits, key)
        if table[at] < 0:
            table[at], distinct[count] = count, key
            count += 1
        numbers[i] = table[at]
        if 2 * count > len(table):
            bits += 2
            table = np.full(1 << bits, -1, np.int32)
            for number in range(count):
                table[slot(table, bits, distinct[number])] = number
    return distinct[:count]


def _number(keys: Tensor) -> tuple[Tensor, Tensor]:
    """The distinct keys, and each key's place among them. On the CPU, hashing beats `unique`'s sort."""
    if keys.is_cuda:
        distinct, numbers = torch.unique(keys, return_inverse=True)
        return distinct, numbers.int()
    numbers = torch.empty_like(keys, dtype=torch.int32)
    return torch.from_numpy(_number_by_hashing(keys.view(-1).numpy(), numbers.view(-1).numpy())), numbers


def build_lattice(features: Tensor) -> Lattice:
    """For (B, d, n) features in standard deviations. The N = B·n points of different images share no vertex."""
    batch, d, _ = features.shape
    rows, columns = torch.arange(d + 1.0)[:, None], torch.arange(1.0, d + 1)
    basis = ((rows < columns).float() - columns * (rows == columns)) * (2 / 3 / (columns * (columns + 1))).sqrt()
    basis = basis.to(features.device)
    # A vertex's first d coordinates, and its image, are the digits of one integer: its key.
    extents = basis.abs() @ (features.amax((0, 2)) - features.amin((0, 2)))
    spans = ((extents + 6) * (d + 1)).long().tolist()[:d]
    if math.prod(spans) * batch >= 1 << 61:
        raise BoxsegError("the CRF's standard deviations are too small for this image")
    strides = torch.tensor([*(math.prod(spans[:axis]) for axis in range(d)), 0], device=features.device)
    flat = features.transpose(0, 1).flatten(1)
    parts = [
        _simplices(basis @ part, strides) for part in flat.split(flat.shape[1] if flat.is_cuda else _CPU_POINTS, 1)
    ]
    keys, weights = (torch.cat(pieces) for pieces in zip(*parts, strict=True))
    keys.view(batch, -1).add_(torch.arange(batch, device=keys.device)[:, None] * math.prod(spans))
    distinct, vertices = _number(keys)

    (ordered, order), absent = distinct.sort(), len(distinct)
    wanted = ordered + _steps(strides)[:, None]
    found = torch.searchsorted(ordered, wanted).clamp_(max=absent - 1)
    after = order.new_full((d + 1, absent + 1), absent)
    after[:, order] = torch.where(ordered[found] == wanted, order[found], absent)
    itself = torch.arange(absent + 1, device=keys.device).expand_as(after)
    before = torch.full_like(after, absent).scatter_(1, after, itself)
    before[:, absent] = absent
    return Lattice(vertices, weights.contiguous(), torch.stack([itself, before, after], 2).int())
