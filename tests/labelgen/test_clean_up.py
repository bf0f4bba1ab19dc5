import numpy as np
import pytest
import torch

from boxseg.labelgen.clean_up import relabel, settled, with_hints
from boxseg.structures.recipe import CleanUpSettings, CrfSettings
from boxseg.structures.records import Box, ClassMap, Sample, StoredMask

OFF = {"outside_boxes": False, "min_area": 0, "crf": False}
PREDICTED = [1, 1, 1, 2, 0, 0, 0, 2, 0, 0]
FIRST = [0, 1, 1, 1, 1, 0, -1, 2, 2, 0]


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ({}, PREDICTED),
        ({"outside_boxes": True}, [0, 1, 1, 2, 0, 0, 0, 2, 0, 0]),
        ({"min_area": 0.5}, [1, 1, 1, 2, 0, 0, 255, 2, 2, 0]),
        ({"box_classes": True}, [0, 1, 1, 0, 0, 0, 0, 2, 0, 0]),
    ],
)
def test_each_step_works_alone(step, expected):
    sample = Sample("x", None, 1, (1, 10), (Box((1, 0, 5, 1), 1), Box((6, 0, 9, 1), 2)))
    scores = 3 * torch.eye(3)[:, PREDICTED][:, None] + torch.tensor([0.5, 0, 0])[:, None, None]
    image, classes = np.zeros((1, 10, 3), np.uint8), ClassMap.numbered(("a", "b"))
    semantic, masks = relabel(
        sample, image, scores, np.array([FIRST]), classes, CleanUpSettings(**OFF | step), CrfSettings()
    )
    assert semantic.tolist() == [expected]
    assert masks[0].foreground.tolist() == [[True, True, False, False]]


def test_the_crf_moves_an_outline_to_the_colour_edge():
    image, scores = np.zeros((20, 40, 3), np.uint8), torch.zeros(2, 20, 40)
    image[:, 20:], scores[1] = 200, torch.where(torch.arange(40) < 17, -1.0, 1.0)
    sample, settings = Sample("x", None, 1, (20, 40)), CleanUpSettings(**OFF | {"crf": True})
    semantic, _ = relabel(
        sample, image, scores, np.zeros((20, 40), int), ClassMap.numbered(("a",)), settings, CrfSettings()
    )
    assert (semantic == (np.arange(40) >= 20)).all()


@pytest.mark.parametrize(("quality", "expected"), [(0.6, [[1, 0]]), (0.95, [[0, 1]])])
def test_first_labels_count_as_far_as_they_are_trusted(quality, expected):
    box = Box((0, 0, 2, 1), 1, stored=StoredMask([], 2, quality))
    inputs = (
        Sample("x", None, 1, (1, 2), (box,)),
        np.zeros((1, 2, 3), np.uint8),
        1 - torch.eye(2)[:, None],
        np.array([[0, 1]]),
    )
    settings = CleanUpSettings(**OFF, first_labels=2)
    assert relabel(*inputs, ClassMap.numbered(("a",)), settings, CrfSettings(), [box])[0].tolist() == expected


def test_a_thick_dispute_is_hinted_at_and_then_settled_whole():
    first, second = np.zeros((2, 200, 200), np.int32)
    first[20:60, 20:180] = second[19:61, 19:181] = 1  # they differ on the outline,
    second[100:140, 20:60] = second[100:140, 120:160] = 1  # and on two parts
    hinted = with_hints(first, second, 0.2)
    assert (hinted[:90] == first[:90]).all()
    assert (hinted[100:140, 20:60] == 1).mean() == pytest.approx(0.2, abs=0.05)
    assert (hinted[100:140, 20:60] != 0).all()
    scores = torch.zeros(2, 200, 200)
    scores[1], scores[1, 100:130, 20:60], scores[1, 100:110, 120:160] = -1, 1, 1
    first[100:140, 20:60], result = 1, settled(first, second, scores)
    assert (result == first).all()
