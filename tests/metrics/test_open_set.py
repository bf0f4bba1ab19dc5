import numpy as np
import pytest
import torch
from torchmetrics.functional.detection import panoptic_quality

from boxseg.core.run_lengths import encode_whole
from boxseg.metrics.instances import Found, ImageObjects, TrueObject, coco_ap, region_scores
from boxseg.metrics.open_set import VOID, Overlaps, Tally


def test_pq_sq_and_rq_equal_torchmetrics():
    rng, tally, sides = np.random.default_rng(0), Tally(), ([], [])
    for _ in range(6):
        true = np.kron(rng.integers(0, 9, (4, 5)), np.ones((6, 6), int))
        predicted = np.where(rng.random(true.shape) < 0.15, 9, np.roll(true, 1, 1)) + 1
        classes = rng.integers(0, 3, 9)
        guessed = np.where(rng.random(11) < 0.8, [0, *classes, 1], 2)
        tally.add(Overlaps.of(true, predicted, dict(enumerate(classes)) | {0: VOID}, set(), dict(enumerate(guessed))))
        sides[0].append(np.dstack([guessed[predicted], predicted]))
        sides[1].append(np.dstack([np.where(true, classes[true], 99), true]))
    expected = panoptic_quality(*(torch.tensor(np.array(s)) for s in sides), {0, 1, 2}, set(), return_sq_and_rq=True)
    assert 0.1 < expected[0] < 0.9
    assert tally.panoptic_quality(True) == pytest.approx(expected.tolist(), abs=1e-6)


def test_f1_and_matched_iou_as_worked_out_by_hand():
    """A cat found at 0.6, a dog called a cat, two unknowns of which one is found, and guesses on void and a crowd."""
    true, predicted = (
        [np.repeat(range(len(runs)), runs)] for runs in ([10, 10, 20, 10, 10, 10], [10, 6, 24, 10, 4, 4, 2, 10])
    )
    tally = Tally()
    tally.add(Overlaps.of(np.array(true), np.array(predicted), {0: VOID, 1: 1, 2: 2, 5: 1}, {5}, {1: 1, 2: 1}))
    assert (tally.f1(True, 0.5), tally.f1(True, 0.75)) == (2 * 1 / (2 + 2), 0)
    assert tally.f1(False, 0.5) == 2 * 1 / (4 + 2)
    assert tally.matched_iou(weighted=False) == pytest.approx((0.6 + 0) / 2)


def strip(start, stop):
    return encode_whole(((np.arange(100) >= start) & (np.arange(100) < stop))[None])


def test_map_and_abo_as_worked_out_by_hand():
    true = [TrueObject(1, strip(0, 10)), TrueObject(1, strip(20, 30)), TrueObject(1, strip(40, 50), difficult=True)]
    spans = [(0, 12), (0, 9), (40, 50), (20, 26)]  # a hit with void, its duplicate, the difficult one, a hit at 0.6
    found = [Found(1, strip(*span), 1 - k / 10) for k, span in enumerate(spans)]
    maps, abo = region_scores([ImageObjects(true, found, void=strip(10, 12))], (0.5, 0.75))
    assert maps == pytest.approx([(1 + 2 / 3) / 2, 1 / 2])
    assert abo == pytest.approx(0.8)


def test_coco_ap_counts_the_thresholds_that_a_mask_passes():
    assert coco_ap([ImageObjects([TrueObject(3, strip(0, 100))], [Found(3, strip(0, 72), 0.5)])]) == pytest.approx(0.5)
