from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.io import loadmat
from torchmetrics.functional.classification import multiclass_jaccard_index

from boxseg.datamodules.formats.bsds import read_annotations
from boxseg.engine.evaluate_masks import compare_objects
from boxseg.metrics.boundary import boundary_counts, f_measure, thin_ridges
from boxseg.metrics.objects import mask_iou
from boxseg.metrics.semantic import class_counts, class_ious
from boxseg.store.objects import encode_mask
from boxseg.structures.masks import BoxMask, pair_boxes
from boxseg.structures.records import Box, Sample
from boxseg.structures.windows import Window


def test_class_ious_equal_torchmetrics():
    rng = np.random.default_rng(0)
    predicted, true = rng.integers(0, 4, (2, 30, 30)), rng.choice([0, 1, 2, 3, 255], (2, 30, 30))
    expected = multiclass_jaccard_index(torch.tensor(predicted), torch.tensor(true), 4, None, ignore_index=255)
    np.testing.assert_allclose(class_ious(sum(map(class_counts, predicted, true, [4, 4]))), expected, rtol=1e-5)


def test_an_ignored_prediction_is_a_miss():
    assert class_ious(class_counts(np.array([1, -1]), np.array([1, 1]), 2))[1] == 0.5


def test_object_scores_leave_void_out():
    mask = BoxMask(Window(0, 0, 4, 1), np.array([[1, 1, 1, 0]], bool), np.array([[0, 0, 0, 1]], bool))
    true, void = np.array([[[0, 0, 1, 1, 1]], [[1, 0, 0, 0, 0]]], bool)
    true = BoxMask(Window(0, 0, 5, 1), true)
    assert mask_iou(mask, true, void) == 0.25
    sample = Sample("a", Path("a.png"), 1, (1, 5), (box := Box((0, 0, 4, 1), 1, 1, stored=encode_mask(mask, (1, 5))),))
    ((_, _, score),), _ = compare_objects(sample, sample, np.arange(2), ([(box, true)], void))
    assert score == (0.25, 0.5, 0.25)


def test_boxes_are_matched_by_place():
    assert pair_boxes(np.array([[0, 0, 9, 9.0], [20, 0, 29, 9]]), np.array([[20, 0, 29, 8.0]])) == {1: 0}


def test_thinning_keeps_the_crest_of_a_ridge():
    ridge = np.exp(-((np.arange(21) - 8.0) ** 2) / 8).astype(np.float32) * np.ones((21, 1), np.float32)
    for turn in (np.asarray, np.transpose):
        assert set(np.nonzero(turn(thin_ridges(turn(ridge).copy())) > 0.05)[1]) == {8}


def test_the_boundary_scorer_gives_the_official_figures(real_data):
    root = real_data / "bsds500"
    official, paths = np.loadtxt(root / "gpb-ucm/eval_bdry_img.txt"), sorted(root.glob("gpb-ucm/*.mat"))
    assert len(paths) == 8
    for path, (_, threshold, *expected) in zip(paths, official, strict=False):
        truths = read_annotations(root / "groundTruth/test" / path.name, "Boundaries")
        (counts,) = boundary_counts(loadmat(path)["ucm2"][2::2, 2::2], truths, np.array([threshold]))
        assert [counts[0] / counts[1], counts[2] / counts[3], f_measure(counts)] == pytest.approx(expected, abs=0.003)
