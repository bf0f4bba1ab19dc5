import cv2
import numpy as np
import pytest

from boxseg.metrics.objects import boundary_iou
from boxseg.structures.masks import BoxMask
from boxseg.structures.windows import Window


def test_boundary_iou_is_that_of_the_rims():
    whole, (first, second) = Window(0, 0, 200, 150), np.zeros((2, 150, 200), bool)
    first[20:120, 20:120] = second[22:122, 20:120] = True
    rims = [mask & (cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_C, 3) <= 5) for mask in (first, second)]
    expected = (rims[0] & rims[1]).sum() / (rims[0] | rims[1]).sum()
    assert boundary_iou(BoxMask(whole, first), BoxMask(whole, second), None, (150, 200)) == pytest.approx(expected)
