"""What every registered generator must do."""

import numpy as np
import pytest

import boxseg
from boxseg.io.threads import map_threads
from boxseg.labelgen.registry import METHODS, create_generator
from boxseg.structures.scene import Scene
from fabricate import iou, scene

IMAGE, OBJECTS = scene(1)
BOXES = np.array([box for _, box, _ in OBJECTS], float)


@pytest.fixture(scope="module", params=[*METHODS, "ellipse,grabcut+"])
def method(request):
    return request.param


@pytest.fixture(scope="module")
def options(method, tiny_sam, instance_run):
    return {"box-net": {"model": instance_run.path}, "sam": {"model": tiny_sam}}.get(method, {})


@pytest.fixture(scope="module")
def generator(method, options):
    return create_generator(method, options)


def test_it_passes_the_test_that_users_run_on_their_own(method, options):
    boxseg.check_generator(method, **options)


def test_a_mask_does_not_depend_on_boxes_that_are_far_from_it(generator):
    company = [Scene(scene(2)[0], BOXES), Scene(IMAGE, BOXES[::-1])]
    alone, together = map_threads(generator, [[Scene(IMAGE, BOXES[:1])], company])
    assert (alone[0][0].foreground == together[1][1].foreground).all()
    assert alone[0][0].quality == together[1][1].quality


def test_plain_objects_are_found_within_their_boxes(method, generator):
    plain = Scene(IMAGE, BOXES)
    (masks,) = generator([plain])
    assert [mask.window for mask in masks] == plain.windows
    least = {"box": 0.75, "box-i": 0.17, "ellipse": 0.75, "ellipse,grabcut+": 0.72, "box-net": 0.8}.get(method, 0.85)
    if method != "sam":  # this one has random weights
        assert min(iou(mask, true) for mask, (_, _, true) in zip(plain.stacked(masks), OBJECTS, strict=True)) > least
