"""`segment`, `segment_instances` and `partition`, and wrong arguments of all public functions."""

import inspect
import os
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import boxseg
import fabricate
from boxseg import BoxsegError
from boxseg.models.prompted_file import shipped_path
from fabricate import iou, scene

IMAGE, OBJECTS = scene(0)
BOXES = np.array([box for _, box, _ in OBJECTS])
TRUE = np.array([mask for _, _, mask in OBJECTS])
FAST = "box-sam-fast"


class Seeing(boxseg.Generator):
    """It keeps the scenes that it gets, and counts how often it is set up."""

    def __init__(self, level=1):
        self.level, self.scenes, self.setups = level, [], []

    def setup(self, device, seed):
        self.setups.append(self.level)

    def mask(self, scene, window):
        self.scenes.append(scene)
        return np.ones(window.shape, bool)


def test_every_form_of_an_image_gives_the_same_pixels(tmp_path):
    fabricate.save(path := tmp_path / "a.png", IMAGE)
    tensor, generator = torch.tensor(IMAGE), Seeing()
    chw = tensor.permute(2, 0, 1)
    forms = [path, str(path), Image.open(path), IMAGE / 255, chw.numpy(), tensor, chw, (chw / 255).requires_grad_()]
    for image in [*forms, chw.float(), (chw / 255).bfloat16()]:
        assert boxseg.segment(image, torch.tensor(BOXES), generator).shape == (2, 64, 96)
        assert np.abs(generator.scenes[-1].image.astype(int) - IMAGE).max() <= (
            getattr(image, "dtype", 0) is torch.bfloat16
        )
    boxseg.segment(chw[:1], BOXES, generator)
    assert (generator.scenes[-1].image == IMAGE[..., :1]).all()


def test_a_batch_gives_what_its_images_give_alone():
    other, objects = scene(1)
    boxes, clicks = [BOXES, [objects[0][1]]], [None, [[(1, 1, 1)]]]
    alone = [boxseg.segment(IMAGE, BOXES), boxseg.segment(other, boxes[1], clicks=clicks[1])]
    assert alone[1][0, 1, 1]
    for batch in ([IMAGE, Image.fromarray(other)], torch.tensor(np.stack([IMAGE, other])).permute(0, 3, 1, 2)):
        together = boxseg.segment(batch, boxes, clicks=clicks)
        assert all(np.array_equal(*pair) for pair in zip(alone, together, strict=True))
    assert boxseg.segment([], [], "box") == []
    assert boxseg.segment([IMAGE], [[]], "box")[0].shape == (0, 64, 96)


def test_quality_and_the_unsure_part_come_with_the_masks():
    instances = boxseg.segment_instances(IMAGE, [*BOXES, [40, 0, 56, 10]], FAST, device=torch.device("cpu"))
    assert (len(instances), instances.unsure) == (3, None)
    assert instances.quality[:2].min() > instances.quality[2]
    inner = boxseg.segment_instances(IMAGE, BOXES, "box-i")
    assert ((inner.masks ^ inner.unsure) == boxseg.segment(IMAGE, BOXES, "box")).all()


def test_a_loop_loads_once_until_an_argument_or_the_weights_change(tmp_path, monkeypatch):
    generator = Seeing()
    for level in (1, 1, 2, 2):
        generator.level = level
        boxseg.segment(IMAGE, BOXES, generator)
    assert generator.setups == [1, 1, 2, 2]  # a user's own may have changed in ways that boxseg cannot see

    from boxseg.labelgen.box_sam import BoxSam

    loads, setup = [], BoxSam.setup
    monkeypatch.setattr(BoxSam, "setup", lambda *arguments: loads.append(setup(*arguments)))
    model = shutil.copy(shipped_path(FAST), tmp_path / "model.safetensors")
    for _ in range(3):
        boxseg.segment(IMAGE, BOXES, model=tmp_path)
        boxseg.partition(
            IMAGE, BOXES, masks_from=FAST, masks_from_options={"model": model}, settings={"search.steps": 9}
        )
    assert len(loads) == 2
    os.utime(model, (0, 1))
    boxseg.segment(IMAGE, BOXES, model=tmp_path)
    assert len(loads) == 3


def test_supervisions_detections_go_in_and_come_out():
    sv = pytest.importorskip("supervision")
    columns = {"confidence": np.array([0.9, 0.6]), "class_id": np.array([3, 5]), "tracker_id": np.array([7, 8])}
    given = sv.Detections(BOXES.astype(np.float32), **columns, data={"class_name": np.array(["a", "b"]), "own": [1, 2]})
    result = boxseg.segment_instances(IMAGE, given, FAST).to_supervision()
    assert given.mask is None
    assert all((getattr(result, name) == column).all() for name, column in columns.items())
    assert (result["class_name"].tolist(), list(result["own"])) == (["a", "b"], [1, 2])
    assert iou(result.mask, TRUE) > 0.85
    assert len(result[result["quality"] > 0.5]) == 2
    assert (sv.MaskAnnotator().annotate(IMAGE.copy(), result) != IMAGE).any(2).sum() == result.mask.any(0).sum()
    assert len(boxseg.segment_instances(IMAGE, sv.Detections.empty(), FAST).to_supervision()) == 0
    assert len(boxseg.segment_instances(IMAGE, BOXES, FAST).to_supervision()) == 2

    result.mask = TRUE & (np.arange(64) < 32)[:, None]  # a detection keeps its own mask
    pasted = boxseg.partition(IMAGE, result, settings={"method": "paste"}).instances.to_supervision()
    assert (pasted.mask == result.mask).all()
    assert pasted.confidence.tolist() == [0.9, 0.6]


def test_a_partition_in_memory_is_the_one_that_panoptic_writes(tmp_path):
    folder = boxseg.panoptic(fabricate.table(tmp_path, 1), tmp_path / "out", detections="input", min_score=0).path
    written = np.asarray(Image.open(folder / "panoptic/im0.png"), int) @ [1, 256, 65536]
    result = boxseg.partition(IMAGE, BOXES)
    pairs = np.unique(np.stack([written.ravel(), result.segments.ravel()]), axis=1)
    assert pairs.shape[1] == len(result.detections) == len(np.unique(written))
    assert iou(result.instances.masks, TRUE) > 0.85
    assert ((result.detections[result.segments] >= 0) == result.instances.masks.any(0)).all()
    assert result.overlay.shape == IMAGE.shape
    unknown, known = boxseg.partition([IMAGE, IMAGE], [[], BOXES])
    assert (unknown.detections == -1).all()
    assert (known.segments == result.segments).all()


def test_a_detector_finds_the_boxes_of_a_partition(tiny_detector):
    instances = boxseg.partition(IMAGE, detector=tiny_detector, min_score=0.1, masks_from="box").instances
    assert len(instances) > 0
    assert set(instances.class_names) <= {"couch", "kite"}
    assert instances.scores.min() >= 0.1


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: boxseg.segment("missing.jpg", BOXES), "missing.jpg"),
        (lambda: boxseg.segment(None, BOXES), "an image must be"),
        (lambda: boxseg.segment(np.zeros((5, 9, 9)), BOXES), "an image must be"),
        (lambda: boxseg.segment([[1], [1, 2]], BOXES), "an image must be"),
        (lambda: boxseg.segment(IMAGE, "boxes"), "boxes must be"),
        (lambda: boxseg.segment(IMAGE, None), "boxes must be"),
        (lambda: boxseg.segment([IMAGE] * 3, BOXES), "batch of 3 images"),
        (lambda: boxseg.segment(IMAGE), "missing a required argument: 'boxes'"),
        (lambda: boxseg.segment(IMAGE, BOXES, 7), "a method must be"),
        (lambda: boxseg.segment(IMAGE, BOXES, modle="run"), "did you mean model"),
        (lambda: boxseg.segment(IMAGE, BOXES, model=7), "model must be a path"),
        (lambda: boxseg.segment(IMAGE, BOXES, reach="far"), "reach must be a number"),
        (lambda: boxseg.segment(IMAGE, BOXES, seed="1"), "seed must be a whole number"),
        (lambda: boxseg.segment(IMAGE, BOXES, "box", clicks=[[(5, 5, 1)], []]), "takes no clicks"),
        (lambda: boxseg.segment(IMAGE, BOXES, clicks=3), "clicks must be"),
        (lambda: boxseg.partition(IMAGE, BOXES, scores=[90, 80]), "from 0 to 1"),
        (lambda: boxseg.partition(IMAGE, BOXES, detector="maskrcnn"), "either"),
        (lambda: boxseg.partition(IMAGE, BOXES, settings={"search.step": 1}), "did you mean search.steps"),
        (lambda: boxseg.label("data", "out", metod="box"), "did you mean method"),
        (lambda: boxseg.label("data", "out", bands="3,2,1"), "bands must be a list"),
        (lambda: boxseg.label("data", "out", "box"), "too many positional"),
    ],
)
def test_a_wrong_argument_is_named(call, cause):
    with pytest.raises(BoxsegError, match=cause):
        call()


FUNCTIONS = [name for name in boxseg.__all__ if boxseg._MODULES.get(name, "").startswith("api.")]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_an_argument_of_the_wrong_type_is_a_boxseg_error(name, voc, trained, tmp_path):
    """Each in turn, with all others right."""
    labels = boxseg.label(voc, tmp_path / "labels", method="box", split="val")
    right = {"data": voc, "out": tmp_path / "out", "folder": labels, "image": IMAGE, "boxes": BOXES, "to": "coco"}
    right |= {"model": trained, "path": trained, "method": "box"}
    function = getattr(boxseg, name)
    own = {
        key: each for key, each in inspect.signature(function).parameters.items() if each.kind is not each.VAR_KEYWORD
    }
    required = {key: right[key] for key, each in own.items() if each.default is each.empty}
    required |= {"partition": {"boxes": BOXES}, "panoptic": {"detections": "input"}}.get(name, {})
    for key in [*own, "no_such_argument"]:
        with pytest.raises(BoxsegError):
            function(**required | {key: object()})


def test_a_box_that_scores_too_little_gets_no_segment_but_keeps_its_place():
    options = {"masks_from": "ellipse", "settings": {"search.steps": 200}}
    result = boxseg.partition(IMAGE, BOXES, scores=[0.1, 0.9], **options)
    assert [bool(mask.any()) for mask in result.instances.masks] == [False, True]
    assert set(result.detections.tolist()) == {-1, 1}
    assert boxseg.partition(IMAGE, BOXES, scores=[0.1, 0.9], min_score=0, **options).instances.masks[0].any()


def test_the_members_of_a_consensus_do_not_see_what_the_other_has_kept():
    class Columns(boxseg.Generator):
        def __init__(self, every: int):
            self.every = every

        def mask(self, scene, window):
            return scene.shared.setdefault("mask", np.indices(scene.shape)[1] % self.every == 0)

    (mask,) = boxseg.segment(IMAGE, [[0, 0, 96, 64]], [Columns(2), Columns(3)])
    assert np.flatnonzero(mask[0]).tolist() == list(range(0, 96, 6))


def test_an_array_may_have_its_bands_first():
    first = boxseg.segment(IMAGE.transpose(2, 0, 1), BOXES, FAST, bands=[3, 2, 1])
    assert (first == boxseg.segment(IMAGE[..., ::-1], BOXES, FAST)).all()
