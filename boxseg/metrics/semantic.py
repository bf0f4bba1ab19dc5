"""Semantic mIoU from one confusion matrix over all images."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def class_counts(predicted: NDArray[Any], true: NDArray[Any], classes: int) -> NDArray[np.int64]:
    """(3, classes): the confusion matrix's diagonal and its two margins, which add up over images.

    A true index outside `range(classes)` is void. A predicted one counts as a miss.
    """
    scored = (true >= 0) & (true < classes)
    predicted, true = predicted[scored], true[scored]
    answered = predicted[(predicted >= 0) & (predicted < classes)]
    return np.stack([np.bincount(values, minlength=classes) for values in (true[predicted == true], answered, true)])


def class_ious(counts: NDArray[np.int64]) -> NDArray[np.float64]:
    """NaN for a class that is neither present nor predicted."""
    hits, predicted, true = counts
    union = predicted + true - hits
    return np.where(union > 0, hits / np.maximum(union, 1), np.nan)
