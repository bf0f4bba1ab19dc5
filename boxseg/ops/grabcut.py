"""GrabCut+ (Khoreva et al., section 3.2.1) on a batch of square crops.

Each crop shows its box stretched to `BOX` pixels, with a margin. Models of the object and of the ring
around it alternate with cuts on a coarse grid, and one last cut on a fine grid draws the outline.
Shapes: B crops of side T, each solved in P runs that may differ in their box and ring.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from boxseg.ops import mixtures
from boxseg.ops.mincut import NEIGHBOURS, Cut, min_cut, neighbour_values
from boxseg.structures.errors import BoxsegError

BOX = 128
CELL = 4  # pixels in a cell of the coarse grid, which is also the embedding's stride
_ANCHOR = 2  # cells in a voter
_FORBIDDEN = 1e3  # the cost of foreground outside the box


@dataclass(frozen=True)
class Energy:
    """Weights are in nats per pixel, and lengths in pixels of the crop."""

    rounds: int = 2
    """How many times the mixtures are fitted and the cut is made."""
    components: int = 5
    """Gaussians in each colour mixture."""
    noise: float = 0.01
    """Least spread of a Gaussian, for colours in 0..1."""
    colour: float = 0.24
    """Weight of the mixtures' log-odds."""
    colour_cap: float = 2.3
    """No colour counts for more log-odds than this."""
    boundary: float = 6.5
    """Cost of a pixel's length of outline where there is no boundary."""
    boundary_scale: float = 0.2
    """Boundary strength that divides that cost by e."""
    boundary_floor: float = 0.19
    """Boundaries are divided by this plus the crop's strongest, so that those of a blurred object count."""
    vote: float = 0.73
    """Weight of the log-odds among regions with a like embedding."""
    vote_sharpness: float = 8.5
    """A vote falls by e for each 1/this of cosine distance."""
    vote_reach: float = 30.0
    """A vote falls by e over this distance."""
    vote_prior: float = 0.006
    """Votes that each side has to begin with."""
    shape: float = 0.46
    """Cost of foreground at the box's inscribed ellipse, over that at the centre."""
    shape_doubt: float = 0.27
    """Added to `shape` as far as colour cannot tell the object from its ring."""
    tightness: float = 0.55
    """Share of the best score of a pixel's row and column that is taken off, as each holds some of the object."""
    area: float = 1.25
    """Cost of foreground for each share of the box that is likely foreground."""
    bias: float = 0.15
    """Reward for foreground."""
    first_bias: float = -1.2
    """The same in the first round, in which the whole box still stands for the object."""
    hardness: float = 0.37
    """The cut's share, beside the pixel scores', in what the next round learns from."""
    steps: int = 100
    """Of the solver, in each round."""
    last_steps: int = 60
    """The same in the last round."""

    def __post_init__(self) -> None:
        if min(self.rounds, self.components) < 1:
            raise BoxsegError("energy.rounds and energy.components must be 1 or more")

    def plain(self) -> "Energy":
        """The paper's energy: colour mixtures and a boundary term, nothing else."""
        added = ("vote", "shape", "shape_doubt", "tightness", "area", "bias", "first_bias")
        return replace(self, rounds=5, colour=1.0, boundary=20.0, hardness=1.0, **dict.fromkeys(added, 0))


class Crops(NamedTuple):
    colours: Tensor
    """(B, 3, T, T) in 0..1."""
    visible: Tensor
    """(B, 1, T, T): 1 on the image, 0 past its border."""
    boundary: Tensor
    """(B, 1, T, T) in 0..1."""
    embedding: Tensor
    """(B, C, T/4, T/4)."""


class Runs(NamedTuple):
    """How the P runs on each crop differ. The crop's own box is 0, 0, 1, 1."""

    boxes: Tensor
    """(P, 4) corners."""
    rings: Tensor
    """(P, 4) corners of the outer edge of the background sample."""
    biases: Tensor
    """(P,) added to the energy's."""


class Solution(NamedTuple):
    level: Tensor
    """(B, P, S, S) over the box: the foreground is above one half."""
    score: Tensor
    """(B, P, S, S): each pixel's own log-odds of foreground."""


def box_part(maps: Tensor, cell: int, frame: int = 0) -> Tensor:
    """The part of (..., T/cell, T/cell) maps that the box covers, with `frame` cells round it."""
    margin = (maps.shape[-1] - BOX // cell) // 2 - frame
    return maps[..., margin:-margin, margin:-margin]


def _scaled(maps: Tensor, side: int) -> Tensor:
    return F.interpolate(maps, (side, side), mode="bilinear") if maps.shape[-1] != side else maps


def _offsets(rectangles: Tensor, side: int, cell: int) -> tuple[Tensor, Tensor]:
    """x (P, 1, side) and y (P, side, 1) of cells from the centre of each rectangle, whose sides are at ±1."""
    centres = (torch.arange(side, device=rectangles.device) + 0.5 - side / 2) * cell / BOX + 0.5
    near, far = rectangles[:, :2, None], rectangles[:, 2:, None]
    x, y = ((2 * centres - near - far) / (far - near)).unbind(1)
    return x[:, None], y[:, :, None]


def _covers(rectangles: Tensor, side: int, cell: int) -> Tensor:
    x, y = _offsets(rectangles, side, cell)
    return ((x.abs() < 1) & (y.abs() < 1)).float()


def boundary_term(crops: Crops, energy: Energy, cell: int) -> Tensor:
    """The pairwise term: (B, 4, S+2, S+2) edge weights, for the box and a frame of background.

    An edge across the image's border is free, since the object may go on there.
    """
    framed = BOX + 2 * cell
    boundary, visible = (box_part(maps, 1, cell) for maps in (crops.boundary, crops.visible))
    boundary = boundary / (boundary.amax((2, 3), keepdim=True) + energy.boundary_floor)
    strength = F.adaptive_max_pool2d(boundary, framed // cell)[:, 0] if cell > 1 else boundary[:, 0]
    ease = (strength * (-0.5 / energy.boundary_scale)).exp() * visible[:, 0, cell // 2 :: cell, cell // 2 :: cell]
    lengths = ease.new_tensor([(dy * dy + dx * dx) ** -0.5 for dy, dx in NEIGHBOURS])[:, None, None]
    return neighbour_values(ease).mul_(ease[:, None]).mul_(lengths * energy.boundary / cell)


def colour_term(terms: Tensor, coefficients: Tensor, energy: Energy) -> Tensor:
    """The unary term: (B, P, N) log-odds of foreground under each run's two mixtures."""
    inside, outside = mixtures.log_densities(terms, coefficients).logsumexp(2).chunk(2, 1)
    return (inside - outside).clamp(-energy.colour_cap, energy.colour_cap)


def affinities(embedding: Tensor, energy: Energy) -> Tensor:
    """(B, voters, cells of the box): how much a region's side says about a cell's."""
    side = embedding.shape[-1]
    ticks = torch.arange(side, device=embedding.device, dtype=torch.float32) * CELL
    places = torch.stack(torch.meshgrid(ticks, ticks, indexing="ij"))
    distance = torch.cdist(F.avg_pool2d(places, _ANCHOR).flatten(1).T, box_part(places, CELL).flatten(1).T)
    voters, cells = (
        F.normalize(e.flatten(2), dim=1) for e in (F.avg_pool2d(embedding, _ANCHOR), box_part(embedding, CELL))
    )
    base = distance / -energy.vote_reach - energy.vote_sharpness
    return torch.baddbmm(base, voters.mT, cells, alpha=energy.vote_sharpness).exp_()


def vote_term(affinity: Tensor, sides: Tensor, energy: Energy) -> Tensor:
    """(B, P, cells of the box) log-odds among like regions. `sides` is foreground, then background."""
    inside, outside = (F.avg_pool2d(sides, _ANCHOR).flatten(2) @ affinity + energy.vote_prior).log().chunk(2, 1)
    return inside - outside


def box_terms(score: Tensor, clarity: Tensor, boxes: Tensor, energy: Energy) -> Tensor:
    """Adds what a box says: its object is round, touches all four sides and fills a fair part of it."""
    x, y = _offsets(boxes, score.shape[-1], CELL)
    score = score - (energy.shape + energy.shape_doubt * (1 - clarity)) * (x * x + y * y - 0.75)
    best = (score.amax(2, keepdim=True) + score.amax(3, keepdim=True)) / 2
    score = score - energy.tightness * (best - 2)
    return score - energy.area * (score.sigmoid().mean((2, 3), keepdim=True) - 0.6)


def _cut(score: Tensor, weight: Tensor, boxes: Tensor, steps: int, start: Cut | None) -> Cut:
    side = score.shape[-1]
    cost = F.pad(torch.where(_covers(boxes, side, BOX // side) > 0, -score, _FORBIDDEN), (1,) * 4, value=_FORBIDDEN)
    return min_cut(cost.flatten(0, 1), weight.repeat_interleave(len(boxes), 0), steps, start, balance=side / 96)


def grabcut_plus(crops: Crops, energy: Energy, variants: Runs | None = None, cell: int = 2) -> Solution:
    """Segment each crop, once or in several runs. `cell` is the number of pixels in a cell of the last cut."""
    new = crops.colours.new_tensor
    boxes, rings, biases = variants or Runs(new([[0, 0, 1, 1]]), new([[-9, -9, 9, 9]]), new([0]))
    count, side, runs, cells = len(crops.colours), crops.colours.shape[-1] // CELL, len(boxes), BOX // CELL
    known = F.avg_pool2d(crops.visible, CELL) * _covers(rings, side, CELL)
    foreground = _covers(boxes, side, CELL).repeat(count, 1, 1, 1)
    terms = mixtures.monomials(_scaled(crops.colours, side).flatten(2) - 0.5)
    box_colours = box_part(terms.unflatten(2, (side, side)), CELL).flatten(2)
    affinity = affinities(crops.embedding, energy) if energy.vote else None
    weight = boundary_term(crops, energy, CELL)
    sample = terms[..., ::2].contiguous()  # half of the cells are enough to fit a mixture
    cut = coefficients = None
    for round in range(energy.rounds + 1):
        sides = torch.cat([foreground * known, (1 - foreground) * known], 1)
        members = sides.flatten(2)[..., ::2]
        if coefficients is None:
            shares = mixtures.initial_shares(sample, members, energy.components)
        else:
            shares = mixtures.log_densities(sample, coefficients).softmax(2)
        coefficients = mixtures.fit(sample, shares * members[:, :, None], energy.noise)
        colour = colour_term(box_colours, coefficients, energy).view(count, runs, cells, cells)
        clarity = (colour / energy.colour_cap).square().mean((2, 3), keepdim=True)
        score = energy.colour * colour
        if affinity is not None:
            score = score + energy.vote * vote_term(affinity, sides, energy).view_as(score)
        score = box_terms(score, clarity, boxes, energy) + (
            biases[:, None, None] + (energy.bias if round else energy.first_bias)
        )
        if round < energy.rounds:
            cut = _cut(score, weight, boxes, energy.steps, cut)
            level = cut.level[:, 1:-1, 1:-1].unflatten(0, (count, runs))
            box_part(foreground, CELL)[:] = torch.lerp(
                score.sigmoid() * _covers(boxes, cells, CELL), level, energy.hardness
            )

    assert coefficients is not None
    fine = BOX // cell
    fine_colours = mixtures.monomials(_scaled(box_part(crops.colours, 1), fine).flatten(2) - 0.5)
    detail = colour_term(fine_colours, coefficients, energy).view(count, runs, fine, fine)
    score = _scaled(score - energy.colour * colour, fine) + energy.colour * detail
    weight = boundary_term(crops, energy, cell)
    level = F.pad(_scaled(level, fine), (1,) * 4).flatten(0, 1)
    cut = _cut(score, weight, boxes, energy.last_steps, Cut(level, level.new_zeros(len(level), *weight.shape[1:])))
    return Solution(cut.level[:, 1:-1, 1:-1].unflatten(0, (count, runs)), score)
