"""Settling the pixels that the masks of several boxes claim."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from boxseg.ops.crop_frame import CropScores
from boxseg.ops.drawing import tidy
from boxseg.structures.masks import BoxMask, box_ious
from boxseg.structures.windows import Mask, Window

_RIVALS = 16  # for each box, those that overlap it most; this bounds the work where thousands are piled up
_COVERED = 0.75  # of the smaller mask: from this share on, it lies on the other
_COVERED_IF_NESTED = 0.5  # the same, where the smaller box lies within the other
_NESTED = 0.95  # of the smaller box
_LEAST_KEPT = 0.3  # of a mask. One that would keep less lies on several others, and stays whole


@dataclass(frozen=True)
class Claim:
    """A box's mask before its neighbours are heard."""

    mask: BoxMask
    scores: CropScores
    clicked: bool = False
    """A person has had a say in it, so it yields to no other."""

    def part(self, window: Window) -> Mask:
        return self.mask.foreground[window.within(self.mask.window).slices]


def _rivals(windows: NDArray[np.float64]) -> set[tuple[int, int]]:
    """The pairs of windows that overlap, each with the lower index first."""
    pairs = set()
    for index, (x0, y0, x1, y1) in enumerate(windows):
        others = np.flatnonzero(
            (windows[:, 0] < x1) & (windows[:, 2] > x0) & (windows[:, 1] < y1) & (windows[:, 3] > y0)
        )
        if len(others) > _RIVALS:
            others = others[np.argsort(-box_ious(windows[index, None], windows[others])[0], kind="stable")[:_RIVALS]]
        pairs |= {(min(index, other), max(index, other)) for other in others.tolist() if other != index}
    return pairs


def settle(claims: Sequence[Claim]) -> list[BoxMask]:
    """The masks of one image. A pixel that neighbours share goes to the one with the highest logit.

    An object that lies on another, such as a tie on a person or a second box round one object, is no neighbour:
    both keep their masks.
    """
    areas = [int(np.count_nonzero(claim.mask.foreground)) for claim in claims]
    kept: dict[int, Mask] = {}
    for pair in _rivals(np.array([claim.mask.window for claim in claims], float).reshape(-1, 4)):
        first, second = (claims[index] for index in pair)
        common = first.mask.window.overlap(second.mask.window)
        shared = first.part(common) & second.part(common)
        nested = common.area >= _NESTED * min(first.mask.window.area, second.mask.window.area)
        covered = np.count_nonzero(shared) / max(1, min(areas[index] for index in pair))
        if not covered or covered >= (_COVERED_IF_NESTED if nested else _COVERED):
            continue
        if first.clicked or second.clicked:
            lead = np.full(common.shape, first.clicked - second.clicked, np.float32)
        else:
            lead = first.scores.over(common) - second.scores.over(common)
        for index, loses in zip(pair, (lead < 0, lead > 0), strict=True):
            mask = claims[index].mask
            if index not in kept:
                kept[index] = mask.foreground.copy()
            kept[index][common.within(mask.window).slices] &= ~(shared & loses)
    masks = [claim.mask for claim in claims]
    for index, foreground in kept.items():
        if np.count_nonzero(foreground) >= _LEAST_KEPT * areas[index]:
            # Losing pixels may leave specks. A hole that it leaves is a neighbour's, so none is filled.
            tidied = foreground if claims[index].clicked else foreground & tidy(foreground.copy(), np.zeros((0, 2)))
            masks[index] = replace(masks[index], foreground=tidied)
    return masks
