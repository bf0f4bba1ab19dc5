"""What every registered generator must do."""

import numpy as np
import pytest

from boxseg.io.threads import map_threads
from boxseg.labelgen.base import Options, Scene
from boxseg.labelgen.registry import GENERATORS, METHODS, create_generator
from boxseg.structures.windows import Window
from fabricate import iou, scene

IMAGE, OBJECTS = scene(1)
BOXES = np.array([box for _, box, _ in OBJECTS], float)


@pytest.fixture(scope="module", params=[*METHODS, "ellipse,grabcut+"])
def method(request):
    return request.param


@pytest.fixture(scope="module")
def generator(method, tiny_sam, instance_run):
    return create_generator(method, Options(model={"box-net": instance_run.path, "sam": tiny_sam}.get(method)))


def test_awkward_boxes_get_masks(method, generator):
    boxes = np.array([[10, 10, 12, 12], [0, 0, 96, 64], [95.6, 3, 96, 60], [0, 63, 96, 64]])
    scenes = [
        Scene(IMAGE, boxes),
        Scene(np.full_like(IMAGE, 255), BOXES[:1]),
        Scene(IMAGE, BOXES[:0]),
        Scene(IMAGE[:1, :1], np.array([[0, 0, 1, 1.0]])),
    ]
    for each, masks in zip(scenes, generator(scenes), strict=True):
        for box, mask in zip(each.boxes, masks, strict=True):
            assert mask.window == Window.of(box, each.image.shape)
            assert (mask.foreground.shape, mask.foreground.dtype) == (mask.window.shape, bool)
            assert mask.foreground.any() or (method not in GENERATORS and mask.unsure.all())
            assert mask.unsure is None or not (mask.unsure & mask.foreground).any()
            assert mask.whole.any()
            assert (mask.whole >= mask.foreground).all()
            assert 0 <= mask.quality <= 1


def test_a_mask_does_not_depend_on_its_company(generator):
    company = [Scene(scene(2)[0], BOXES), Scene(IMAGE, BOXES[::-1])]
    alone, together = map_threads(generator, [[Scene(IMAGE, BOXES[:1])], company])
    assert (alone[0][0].foreground == together[1][1].foreground).all()
    assert alone[0][0].quality == together[1][1].quality


def test_plain_objects_are_found(method, generator):
    if method == "sam":
        pytest.skip("this SAM has random weights")
    least = {"box": 0.75, "box-i": 0.17, "ellipse": 0.75, "ellipse,grabcut+": 0.72, "box-net": 0.8}.get(method, 0.85)
    for mask, (_, _, true) in zip(generator([Scene(IMAGE, BOXES)])[0], OBJECTS, strict=True):
        assert iou(mask.full(IMAGE.shape), true) > least
