"""Scores of partitions: the open-set F1 and matched IoU (Pham et al., section 6), and PQ (Kirillov et al., 2019)."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

UNKNOWN, VOID = 0, -1
"""A segment's class is one of these or the index of a known class."""
THRESHOLDS = (0.5, 0.75)


@dataclass(frozen=True)
class Overlaps:
    """The pixels that each true segment shares with each predicted one."""

    shared: NDArray[np.int64]
    """(T, P)."""
    true: NDArray[np.int64]
    """(T,) classes."""
    crowd: NDArray[np.bool_]
    predicted: NDArray[np.int64]
    """(P,) classes."""

    @classmethod
    def of(
        cls,
        true: NDArray[Any],
        predicted: NDArray[Any],
        true_classes: Mapping[int, int],
        crowds: set[int],
        classes: Mapping[int, int],
    ) -> "Overlaps":
        """From two (H, W) maps of ids. An id with no class is unknown."""
        pairs = (true.astype(np.int64) << 32 | predicted).ravel()
        starts = np.append(0, np.flatnonzero(pairs[1:] != pairs[:-1]) + 1)  # runs are far fewer than pixels
        (rows, row), (columns, column) = (
            np.unique(ids.ravel()[starts], return_inverse=True) for ids in (true, predicted)
        )
        shared = np.zeros((len(rows), len(columns)), np.int64)
        np.add.at(shared, (row, column), np.diff(starts, append=len(pairs)))
        return cls(
            shared,
            np.array([true_classes.get(id, UNKNOWN) for id in rows.tolist()]),
            np.isin(rows, list(crowds)),
            np.array([classes.get(id, UNKNOWN) for id in columns.tolist()]),
        )


@dataclass
class Tally:
    """Counts that add up over images, by class."""

    counts: dict[int, Counter[Any]] = field(default_factory=lambda: defaultdict(Counter))

    def add(self, image: Overlaps) -> None:
        from scipy.optimize import linear_sum_assignment

        shared, void = image.shared, image.true == VOID
        sizes, areas = shared.sum(1), shared.sum(0)
        ious = shared / np.maximum(sizes[:, None] + areas - shared[void].sum(0) - shared, 1)
        for label in set(image.true.tolist() + image.predicted.tolist()) - {VOID}:
            rows = np.flatnonzero((image.true == label) & ~image.crowd)
            columns = np.flatnonzero(image.predicted == label)
            pairs, counts = ious[np.ix_(rows, columns)], self.counts[label]
            matched_rows, matched_columns = linear_sum_assignment(pairs, maximize=True)
            matched, best = pairs[matched_rows, matched_columns], np.zeros(len(columns))
            best[matched_columns] = matched
            counts.update(
                true=len(rows), area=sizes[rows].sum(), iou=matched.sum(), weighted=matched @ sizes[rows[matched_rows]]
            )
            on_nothing = 2 * shared[void | image.crowd][:, columns].sum(0) > areas[columns]
            for threshold in THRESHOLDS:
                counts["hits", threshold] += int((best >= threshold).sum())
                counts["predicted", threshold] += int(((best >= threshold) | ~on_nothing).sum())
            # PQ excuses a prediction on a crowd only if that is of its own class. Above 0.5, a match is unique.
            excused = 2 * shared[void | (image.crowd & (image.true == label))][:, columns].sum(0) > areas[columns]
            hit = pairs.max(0, initial=0)
            counts.update(
                hits=int((hit > 0.5).sum()), hit_iou=hit[hit > 0.5].sum(), predicted=int(((hit > 0.5) | ~excused).sum())
            )

    def _of(self, known: bool) -> list[Counter[Any]]:
        return [counts for label, counts in self.counts.items() if (label != UNKNOWN) == known]

    def f1(self, known: bool, threshold: float) -> float:
        """Over the segments of all images and classes together."""
        hits, predicted, true = (
            sum(counts[key] for counts in self._of(known))
            for key in (("hits", threshold), ("predicted", threshold), "true")
        )
        return float(2 * hits / (predicted + true)) if true else np.nan

    def matched_iou(self, weighted: bool) -> float:
        """The mean over known classes of their objects' mean IoU, plain or by size. A missed object counts as 0."""
        top, bottom = ("weighted", "area") if weighted else ("iou", "true")
        means = [counts[top] / counts[bottom] for counts in self._of(True) if counts["true"]]
        return float(np.mean(means)) if means else np.nan

    def panoptic_quality(self, with_unknown: bool) -> tuple[float, float, float]:
        """PQ, SQ and RQ as means over the classes that occur, of which `unknown` is one."""
        rows = [
            (2 * c["hit_iou"] / total, c["hit_iou"] / max(1, c["hits"]), 2 * c["hits"] / total)
            for c in self._of(True) + self._of(False) * with_unknown
            if (total := c["true"] + c["predicted"])
        ]
        pq, sq, rq = np.mean(rows, 0).tolist() if rows else [np.nan] * 3
        return pq, sq, rq
