"""Generators that users write."""

import json
import subprocess
import sys
import textwrap
import threading
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch

import boxseg
import fabricate
from boxseg import BoxMask, BoxsegError, Window
from boxseg.cli import main
from boxseg.labelgen.grabcut_plus import GrabCutPlus
from fabricate import files, iou, scene

IMAGE, OBJECTS = scene(0)
BOXES = [box for _, box, _ in OBJECTS]
SOURCE = """
import boxseg

class NotGreen(boxseg.Generator):
    def __init__(self, threshold: float = 0.1):
        self.threshold = threshold

    def mask(self, scene, window):
        return scene.image[window.slices][..., 1] < 255 * self.threshold
"""


@dataclass
class NotGreen(boxseg.Generator):
    threshold: float = 0.1

    def mask(self, scene, window):
        return scene.image[..., 1] < 255 * self.threshold


class Answering(boxseg.Generator):
    unrecorded = ("answer",)

    def __init__(self, answer):
        self.answer = answer

    def mask(self, scene, window):
        return self.answer(window)


def manifest(folder):
    return json.loads(Path(folder, "manifest.json").read_text())


@pytest.fixture
def module(tmp_path, monkeypatch):
    """The module `colours` in the current folder."""
    monkeypatch.chdir(tmp_path)
    fabricate.write(tmp_path / "colours.py", SOURCE)
    yield
    sys.modules.pop("colours", None)


def test_an_object_labels_and_its_folder_never_mixes_arguments(voc, tmp_path):
    generator = NotGreen(threshold=0.4)
    boxseg.check_generator(generator)
    labels = boxseg.label(voc, tmp_path, method=generator)
    assert boxseg.evaluate(labels, voc).label_iou > 0.98
    assert manifest(labels)["settings"] == {"threshold": 0.4}
    assert boxseg.label(voc, labels, method=NotGreen, method_options={"threshold": 0.4}).reused == 11
    generator.threshold = 0.5
    for other in (generator, NotGreen()):
        with pytest.raises(BoxsegError, match=r"different settings.threshold \(0.4\)"):
            boxseg.label(voc, labels, method=other)


def test_a_class_path_takes_arguments_and_a_manifest_imports_nothing(voc, module):
    assert main(["label", str(voc), "--out", "out", "--method", "colours.NotGreen", "--method.threshold", "0.4"]) == 0
    assert (manifest("out")["method"], manifest("out")["settings"]) == ("colours.NotGreen", {"threshold": 0.4})
    boxseg.panoptic(voc, "parts", split="val", detections="input", masks_from="colours.NotGreen")
    del sys.modules["colours"]
    with pytest.raises(BoxsegError, match=r"colours.NotGreen; name it again"):
        boxseg.label(voc, "out")
    with pytest.raises(BoxsegError, match=r"masks_from \(colours.NotGreen\)"):
        boxseg.panoptic(voc, "parts", split="val", detections="input")
    assert boxseg.convert("out", "coco", to="coco").is_file()
    assert "colours" not in sys.modules


def test_a_class_of_a_script_runs_on_two_ranks(voc, tmp_path):
    call = f"boxseg.label({str(voc)!r}, 'two', method=NotGreen(0.4), device='cpu', devices=2)"
    subprocess.run([sys.executable, "-c", textwrap.dedent(SOURCE) + call], cwd=tmp_path, check=True)
    one = boxseg.label(voc, tmp_path / "one", method=NotGreen(0.4)).path
    assert manifest(tmp_path / "two")["method"] == "__main__.NotGreen"
    assert files(tmp_path / "two") | {Path("manifest.json"): b""} == files(one) | {Path("manifest.json"): b""}


def test_an_object_that_cannot_travel_is_named(voc, tmp_path):
    generator = NotGreen()
    generator.lock = threading.Lock()
    with pytest.raises(BoxsegError, match=r"cannot be sent to the other devices.*lock"):
        boxseg.label(voc, tmp_path, method=generator, device="cpu", devices=2)
    with pytest.raises(BoxsegError, match="cannot be sent"):
        boxseg.check_generator(generator)


def test_a_consensus_shares_out_its_options(voc, module):
    options = {"threshold": "0.4", "box-sam-fast.reach": 0.1}
    labels = boxseg.label(voc, "out", split="val", method="colours.NotGreen,box-sam-fast", method_options=options)
    assert manifest(labels)["settings"] == {
        "colours.NotGreen": {"threshold": 0.4},
        "box-sam-fast": {"network": "box-sam-fast", "reach": 0.1},
    }
    assert boxseg.evaluate(labels, voc, split="val").precision > 0.99
    both = boxseg.segment(IMAGE, BOXES, [NotGreen(0.4), "ellipse"])
    assert (both == boxseg.segment(IMAGE, BOXES, NotGreen(0.4)) & boxseg.segment(IMAGE, BOXES, "ellipse")).all()
    with pytest.raises(BoxsegError, match="no argument treshold; did you mean threshold"):
        boxseg.segment(IMAGE, BOXES, "colours.NotGreen,box", treshold=1)


def test_arguments_of_our_own_generators_and_of_their_subclasses_are_recorded(voc, tmp_path):
    class Wider(GrabCutPlus):
        def __init__(self, extra=1, **others):
            super().__init__(**others)

    options = {"split": "val", "sample": 1}
    named = boxseg.label(voc, tmp_path / "a", method="grabcut+", method_options={"energy.colour": "0.5"}, **options)
    assert manifest(named)["settings"]["energy"]["colour"] == 0.5
    assert manifest(boxseg.label(voc, tmp_path / "b", method=GrabCutPlus(), **options))["method"] == "grabcut+"
    settings = manifest(boxseg.label(voc, tmp_path / "c", method=Wider(plain=True), **options))["settings"]
    assert (settings["extra"], settings["energy"]["vote"]) == (1, 0)


def test_an_argument_that_no_manifest_can_hold_is_named(voc, tmp_path):
    with pytest.raises(BoxsegError, match=r"argument threshold is a Tensor.*unrecorded"):
        boxseg.label(voc, tmp_path / "out", method=NotGreen(torch.tensor(0.4)))
    assert not (tmp_path / "out").exists()


def test_every_form_of_a_mask_is_taken():
    def found(answer):
        return boxseg.segment_instances(IMAGE, BOXES[0], Answering(answer))

    true = OBJECTS[0][2]
    for answer in (lambda w: true, lambda w: torch.tensor(true[w.slices]), lambda w: true.astype(np.uint8) * 255):
        assert (found(answer).masks[0] == true).all()
        assert found(answer).quality[0] > 0.7
    assert found(lambda w: BoxMask(w, true[w.slices], quality=torch.tensor(0.25))).quality.tolist() == [0.25]
    nothing = found(lambda w: np.zeros(w.shape, bool))
    assert (iou(nothing.masks, boxseg.segment(IMAGE, BOXES[0], "ellipse")), nothing.quality[0]) == (1, 0)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda w: None, "box 1 of image is None"),
        (lambda w: np.ones((3, 3), bool), r"shape \(3, 3\)"),
        (lambda w: np.ones(w.shape) / 2, "float64 values.*threshold"),
        (lambda w: BoxMask(Window(0, 0, 2, 2), np.ones((2, 2), bool)), "must hold the box"),
        (lambda w: BoxMask(w, np.ones(w.shape, bool), quality=87), "quality 87"),
        (lambda w: BoxMask(w, np.ones(w.shape, bool), np.ones(w.shape, bool)), "both foreground and unsure"),
    ],
)
def test_a_wrong_mask_is_named(answer, cause):
    with pytest.raises(BoxsegError, match=f"Answering: its mask for .*{cause}"):
        boxseg.segment(IMAGE, BOXES, Answering(answer))


class Unfinished(boxseg.Generator):
    pass


class Forgetful(boxseg.Generator):
    def __call__(self, scenes):
        return [[np.ones(each.shape, bool)] for each in scenes]


class Unseeded(boxseg.Generator):
    def mask(self, scene, window):
        return np.random.default_rng().random(window.shape) > 0.5


class Scribbling(NotGreen):
    def mask(self, scene, window):
        scene.image[window.slices] //= 2
        return super().mask(scene, window)


class BatchNormed(boxseg.Generator):
    def __call__(self, scenes):
        level = sum(each.image.mean() for each in scenes)
        return [[each.image[..., 0] > level for _ in each.boxes] for each in scenes]


class Hiding(NotGreen):
    def __init__(self):
        self.settings = {}


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        (Unfinished, "must define mask"),
        (Forgetful, "one mask for each box.*4, but it returned 1"),
        (Unseeded, "differ from one job to the next"),
        (Scribbling, "changes the image"),
        (BatchNormed, "depend on other images"),
        (Hiding, "settings hides a method"),
        (dict, "subclass of boxseg.Generator"),
    ],
)
def test_the_contract_test_names_the_rule_that_is_broken(kind, cause):
    with pytest.raises(BoxsegError, match=cause):
        boxseg.check_generator(kind)


def test_download_fetches_what_a_generator_names_without_setting_it_up(tiny_sam):
    class Needy(NotGreen):
        def hub_models(self):
            return [str(tiny_sam)]

        def setup(self, device, seed):
            raise AssertionError

    assert boxseg.download(method=[Needy(), "box"]).folders == {str(tiny_sam): tiny_sam}
    assert boxseg.download(method="sam,grabcut+", model=tiny_sam).folders == {str(tiny_sam): tiny_sam}


def test_plain_is_no_error_for_a_published_method_that_has_no_additions(voc, tmp_path, caplog):
    assert boxseg.label(voc, tmp_path, method="box", plain=True).written == 11
    assert "--plain changes nothing" in caplog.text
