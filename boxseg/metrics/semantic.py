"""Semantic mIoU from one confusion matrix over all images."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def class_counts(
    predicted: NDArray[Any], true: NDArray[Any], classes: int, table: NDArray[np.int32] | None = None
) -> NDArray[np.int64]:
    """(3, classes): the confusion matrix's diagonal and its two margins, which add up over images.

    A true index outside `range(classes)` is void. A predicted one counts as a miss. `table` translates predicted ones.
    """
    predicted, true = predicted.ravel(), true.ravel()
    (ends,) = ((predicted[1:] != predicted[:-1]) | (true[1:] != true[:-1])).nonzero()  # of runs, which are few
    ends = np.concatenate(((-1,), ends, (len(true) - 1,)))
    lengths, predicted, true = ends[1:] - ends[:-1], predicted[ends[1:]], true[ends[1:]]
    predicted = predicted if table is None else table[predicted]
    scored = (true >= 0) & (true < classes)
    choices = (
        (true, scored & (predicted == true)),
        (predicted, scored & (predicted >= 0) & (predicted < classes)),
        (true, scored),
    )
    return np.array([np.bincount(values[chosen], lengths[chosen], classes) for values, chosen in choices], np.int64)


def class_ious(counts: NDArray[np.int64]) -> NDArray[np.float64]:
    """NaN for a class that is neither present nor predicted."""
    hits, predicted, true = counts
    union = predicted + true - hits
    return np.where(union > 0, hits / np.maximum(union, 1), np.nan)
