import numpy as np
import pytest
import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torchmetrics.functional.detection import panoptic_quality

from boxseg.io.run_lengths import encode_whole
from boxseg.metrics.instances import Comparison, Found, Ranking, TrueObject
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
    (ranking := Ranking()).add(Comparison(true, found, void=strip(10, 12)).matches())
    assert [ranking.region_ap(0.5), ranking.region_ap(0.75)] == pytest.approx([(1 + 2 / 3) / 2, 1 / 2])
    assert ranking.average_best_overlap() == pytest.approx(0.8)


@pytest.mark.parametrize("seed", range(6))
def test_coco_ap_equals_pycocotools(seed):
    """With crowds, ties, duplicates, a class that has no object, and more than 100 masks of a class in an image."""
    rng, ranking, rows = np.random.default_rng(seed), Ranking(), ([], [])
    for image, count in enumerate((0, 3, 12, 40, 400)):
        spans = np.sort(rng.choice(100, (8, 2), replace=False))
        true = [TrueObject(int(rng.integers(2)), strip(*span), crowd=rng.random() < 0.2) for span in spans]
        found = [
            Found(int(rng.integers(3)), strip(*span + rng.integers(-3, 4, 2)), round(rng.random(), 1))
            for span in rng.choice(spans, count)
        ]
        ranking.add(Comparison(true, found).matches())
        for side, each in [(0, t) for t in true] + [(1, f) for f in found]:
            own = {"score": each.score, "iscrowd": 0} if side else {"iscrowd": int(each.crowd)}
            common = {"image_id": image, "category_id": each.label, "segmentation": each.mask, "area": 1}
            rows[side].append({"id": len(rows[side]) + 1} | common | own)
    sets, images = (COCO(), COCO()), [{"id": k, "height": 1, "width": 100} for k in range(5)]
    for coco, annotations in zip(sets, rows, strict=True):
        coco.dataset = {"images": images, "categories": [{"id": k} for k in range(3)], "annotations": annotations}
        coco.createIndex()
    evaluation = COCOeval(*sets, "segm")
    evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    assert 0.01 < ranking.coco_ap() == pytest.approx(evaluation.stats[0])


def test_coco_ap_counts_the_thresholds_that_a_mask_passes():
    (ranking := Ranking()).add(Comparison([TrueObject(3, strip(0, 100))], [Found(3, strip(0, 72), 0.5)]).matches())
    assert ranking.coco_ap() == pytest.approx(0.5)
