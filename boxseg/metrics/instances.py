"""Scores of ranked instance masks: mAP^r (Hariharan et al., 2014), ABO (Pont-Tuset and Van Gool, 2015), COCO's AP."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_mask

from boxseg.io.run_lengths import Rle

_REGION_THRESHOLDS = (0.5, 0.75)
_COCO_THRESHOLDS = np.linspace(0.5, 0.95, 10).tolist()
_COCO_RECALLS = np.linspace(0, 1, 101)
_COCO_MOST = 100  # masks of one class in an image
_HIT, _MISS, _EXCUSED = 1, 0, 2


class TrueObject(NamedTuple):
    label: int
    mask: Rle
    difficult: bool = False
    crowd: bool = False


class Found(NamedTuple):
    label: int
    mask: Rle
    score: float


class Matches(NamedTuple):
    """What an image adds to the scores."""

    found: list[tuple[int, float, bytes]]
    """Each mask's class, its score, and its outcome at mAP^r's thresholds and then at COCO's."""
    best: list[tuple[int, float]]
    """The class and the best overlap of each object that counts: crowds and difficult ones do not."""


class Comparison:
    """The pixels that an image's masks share with its true objects, counted on their run-length codes."""

    def __init__(self, true: Sequence[TrueObject], found: Sequence[Found], void: Rle | None = None) -> None:
        self.true, self.found = true, found
        self.sizes, self.areas = ([int(coco_mask.area(each.mask)) for each in side] for side in (true, found))
        self.shared: list[dict[int, int]] = [{} for _ in found]
        """For each mask, by the index of the object."""
        others = [each.mask for each in true] + ([void] if void else [])
        if found and others:
            shares = coco_mask.iou([each.mask for each in found], others, [1] * len(others))
            for mask, other in zip(*(axis.tolist() for axis in shares.nonzero()), strict=True):
                self.shared[mask][other] = round(shares.item(mask, other) * self.areas[mask])
        self.scored = [area - row.pop(len(true), 0) for area, row in zip(self.areas, self.shared, strict=True)]
        """Each mask's pixels that are not void."""

    def overlap(self, mask: int, other: int, area: int, whole: bool = True) -> float:
        """The IoU of a mask of that `area`; unless `whole`, the share of it that lies on the object."""
        shared = self.shared[mask].get(other, 0)
        return shared / max(1, area + whole * (self.sizes[other] - shared))

    def matches(self) -> Matches:
        counted = [not (each.crowd or each.difficult) for each in self.true]
        best = {k: 0.0 for k, counts in enumerate(counted) if counts}
        taken: dict[tuple[str, float], set[int]] = defaultdict(set)
        seen, rows = Counter[int](), []
        for mask, found in sorted(enumerate(self.found), key=lambda pair: -pair[1].score):
            near = [k for k in self.shared[mask] if self.true[k].label == found.label]
            ious = {k: self.overlap(mask, k, self.scored[mask], not self.true[k].crowd) for k in near}
            best |= {k: max(best[k], ious[k]) for k in near if counted[k]}
            outcomes = list(self._region_outcomes(ious, taken))
            seen[found.label] += 1
            if seen[found.label] <= _COCO_MOST:
                outcomes += _coco_outcomes(
                    {k: self.overlap(mask, k, self.areas[mask], counted[k]) for k in near}, counted, taken
                )
            else:
                outcomes += [_EXCUSED] * len(_COCO_THRESHOLDS)
            rows.append((found.label, found.score, bytes(outcomes)))
        return Matches(rows, [(self.true[k].label, overlap) for k, overlap in best.items()])

    def _region_outcomes(self, ious: dict[int, float], taken: dict[tuple[str, float], set[int]]) -> Iterator[int]:
        """VOC's rule: a mask stands or falls with the object that it overlaps most."""
        match = max((k for k in ious if not self.true[k].crowd), key=ious.__getitem__, default=None)
        on_crowd = max((iou for k, iou in ious.items() if self.true[k].crowd), default=0)
        for threshold in _REGION_THRESHOLDS:
            if match is None or ious[match] < threshold:
                yield _EXCUSED if on_crowd >= threshold else _MISS
            else:
                yield _EXCUSED if self.true[match].difficult else _MISS if match in taken["region", threshold] else _HIT
                taken["region", threshold].add(match)


def _coco_outcomes(
    ious: dict[int, float], counted: list[bool], taken: dict[tuple[str, float], set[int]]
) -> Iterator[int]:
    """COCO's rule: a mask takes the best object that is still free. A difficult one excuses it, as a crowd does."""
    ranked = sorted(((iou, k) for k, iou in ious.items() if counted[k]), reverse=True)
    excuse = max((iou for k, iou in ious.items() if not counted[k]), default=0)
    for threshold in _COCO_THRESHOLDS:
        for iou, match in ranked:
            if iou >= threshold and match not in taken["coco", threshold]:
                taken["coco", threshold].add(match)
                yield _HIT
                break
        else:
            yield _EXCUSED if excuse >= threshold else _MISS


@dataclass
class Ranking:
    """The matches of all images, by class. Its scores are means over the classes that have an object, or else NaN."""

    found: dict[int, list[tuple[float, bytes]]] = field(default_factory=lambda: defaultdict(list))
    best: dict[int, list[float]] = field(default_factory=lambda: defaultdict(list))

    def add(self, image: Matches) -> None:
        for label, score, outcomes in image.found:
            self.found[label].append((score, outcomes))
        for label, overlap in image.best:
            self.best[label].append(overlap)

    def _over_classes(self, columns: range, area: Callable[[NDArray[np.float64], int], float]) -> float:
        """`area` gets the envelope of precision at each hit, and the number of objects."""
        areas = []
        for label, objects in self.best.items():
            ranked = b"".join(outcomes for _, outcomes in sorted(self.found[label], key=lambda row: -row[0]))
            table = np.frombuffer(ranked, np.uint8).reshape(-1, len(_REGION_THRESHOLDS) + len(_COCO_THRESHOLDS))
            for outcomes in table.T[columns]:
                ranks = np.flatnonzero(outcomes[outcomes != _EXCUSED]) + 1
                precision = np.arange(1, len(ranks) + 1) / ranks
                areas.append(area(np.maximum.accumulate(precision[::-1])[::-1], len(objects)))
        return float(np.mean(areas)) if areas else np.nan

    def region_ap(self, threshold: float) -> float:
        """mAP^r at 0.5 or 0.75: VOC's (from 2010) area under the envelope of precision and recall."""
        column = _REGION_THRESHOLDS.index(threshold)
        return self._over_classes(range(column, column + 1), lambda precision, objects: precision.sum() / objects)

    def coco_ap(self) -> float:
        """Over IoUs of 0.5 to 0.95 and 101 levels of recall, as pycocotools has it."""

        def area(precision: NDArray[np.float64], objects: int) -> float:
            reached = np.searchsorted(np.arange(1, len(precision) + 1) / objects, _COCO_RECALLS)
            return float(precision[reached[reached < len(precision)]].sum() / len(_COCO_RECALLS))

        first = len(_REGION_THRESHOLDS)
        return self._over_classes(range(first, first + len(_COCO_THRESHOLDS)), area)

    def average_best_overlap(self) -> float:
        return float(np.mean([np.mean(overlaps) for overlaps in self.best.values()])) if self.best else np.nan
