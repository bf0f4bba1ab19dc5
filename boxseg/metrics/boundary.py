"""The BSDS500 boundary benchmark (Arbeláez et al., 2011): precision, recall, ODS and OIS."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree
from skimage.morphology import skeletonize

from boxseg.structures.jit import kernel

TOLERANCE = 0.0075  # of the image's diagonal
Integers = NDArray[np.int64]


def thin_ridges(strength: NDArray[np.float32]) -> NDArray[np.float32]:
    """Non-maximum suppression across each ridge, as is usual before a network's map is scored."""
    strength = np.asarray(cv2.GaussianBlur(strength, (0, 0), 0.7), np.float32)
    smooth = cv2.GaussianBlur(strength, (0, 0), 2)
    xx, xy, yy = (cv2.Sobel(smooth, cv2.CV_32F, dx, 2 - dx) for dx in (2, 1, 0))
    bend = np.sign(xx + yy)  # the axis of the strongest curvature, on a crest and on its flanks
    across = np.arctan2(2 * xy * bend, (xx - yy) * bend) / 2
    y, x = np.indices(strength.shape, np.float32)
    sides = [
        cv2.remap(
            strength,
            x + sign * np.cos(across),
            y + sign * np.sin(across),
            cv2.INTER_LINEAR,
            borderMode=cv2.BORDER_REPLICATE,
        )
        for sign in (-1, 1)
    ]
    return np.where(1.01 * strength >= np.maximum(*sides), strength, 0)


@kernel
def _match(starts: Integers, targets: Integers, owners: Integers, by_distance: Integers, count: int) -> Integers:
    """A largest one-to-one matching that prefers near pairs: greedy first, then shortest augmenting paths.

    True pixel `owners[k]` may take predicted pixel `targets[k]`. Returns each predicted pixel's partner or -1.
    """
    partner, taken = np.full(count, -1), np.full(len(starts) - 1, -1)
    for k in by_distance:
        if taken[owners[k]] < 0 and partner[targets[k]] < 0:
            taken[owners[k]], partner[targets[k]] = targets[k], owners[k]
    came_from, queue = np.full(count, -1), np.empty(len(taken), np.int64)
    reached = np.empty(count, np.int64)
    for root in np.flatnonzero(taken < 0):
        queue[0], head, tail, seen, free = root, 0, 1, 0, -1
        while head < tail and free < 0:
            for target in targets[starts[queue[head]] : starts[queue[head] + 1]]:
                if came_from[target] < 0:
                    came_from[target], reached[seen] = queue[head], target
                    seen += 1
                    if partner[target] < 0:
                        free = target
                        break
                    queue[tail] = partner[target]
                    tail += 1
            head += 1
        if free >= 0:  # after a failed search the marks stay: no later path can use those pixels
            while free >= 0:
                owner = came_from[free]
                partner[free] = owner
                taken[owner], free = free, taken[owner]
            came_from[reached[:seen]] = -1
    return partner


def boundary_counts(strength: NDArray[Any], truths: NDArray[Any], thresholds: NDArray[np.float64]) -> Integers:
    """(T, 4) for a thin (H, W) map and annotators' (A, H, W) boundaries: true pixels found, true pixels,
    predicted pixels that some annotator confirms, and predicted pixels."""
    points = np.argwhere(strength >= thresholds.min())
    tree, radius = KDTree(points), TOLERANCE * float(np.hypot(*strength.shape))
    links = []
    for truth in truths:
        pairs = KDTree(np.argwhere(truth)).sparse_distance_matrix(tree, radius, output_type="ndarray")
        pairs = pairs[np.lexsort((pairs["v"], pairs["i"]))]
        links.append((pairs["i"].copy(), pairs["j"].copy(), np.argsort(pairs["v"], kind="stable")))
    counts = np.zeros((len(thresholds), 4), np.int64)
    for row, threshold in zip(counts, thresholds, strict=True):
        predicted = skeletonize(strength >= threshold)[tuple(points.T)]
        confirmed = np.zeros(len(points), bool)
        for truth, (owners, targets, order) in zip(truths, links, strict=True):
            kept, total = predicted[targets], np.count_nonzero(truth)
            starts = np.searchsorted(owners[kept], np.arange(total + 1))
            matched = (
                _match(
                    starts,
                    targets[kept],
                    owners[kept],
                    (np.cumsum(kept) - 1)[order[kept[order]]],
                    len(points),
                )
                >= 0
            )
            row[:2] += matched.sum(), total
            confirmed |= matched
        row[2:] = confirmed.sum(), predicted.sum()
    return counts


def f_measure(counts: Integers) -> NDArray[np.float64]:
    recall, precision = (counts[..., k] / np.maximum(counts[..., k + 1], 1) for k in (0, 2))
    return np.asarray(2 * recall * precision / np.maximum(recall + precision, 1e-12))


def ods_and_ois(counts: Integers) -> tuple[float, float]:
    """From (images, T, 4): F at the best threshold for the data set, and at the best one for each image."""
    best = counts[np.arange(len(counts)), f_measure(counts).argmax(1)]
    return float(f_measure(counts.sum(0)).max()), float(f_measure(best.sum(0)))
