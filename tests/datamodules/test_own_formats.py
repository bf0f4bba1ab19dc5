"""Readers and writers that users write."""

import json
import sys

import pytest

import boxseg
import fabricate
from boxseg import BoxsegError, Record, Shape
from boxseg.cli import main

SOURCE = """
import boxseg

class Lines(boxseg.Reader):
    def records(self, path):
        for line in path.read_text().splitlines():
            image, name, split, *corners = line.split()
            yield boxseg.Record(image, [boxseg.Shape(name, [float(value) for value in corners])], split=split)

class Areas(boxseg.Writer):
    INDEX = "areas.txt"

    def write(self, export):
        areas = [mask.foreground.sum() for sample in export.samples for _, mask in export.objects(sample)]
        (export.out / self.INDEX).write_text(" ".join(map(str, areas)))
"""


@pytest.fixture
def areas(tmp_path, monkeypatch):
    """Writes `boxes.lines` and the module `own_formats` to the current folder, and gives the boxes' areas."""
    monkeypatch.chdir(tmp_path)
    fabricate.write(tmp_path / "own_formats.py", SOURCE)
    boxes = [
        (stem, kind, box) for stem, objects in fabricate.scenes(tmp_path / "images", 3) for kind, box, _ in objects
    ]
    lines = [
        " ".join([f"{stem}.png", fabricate.NAMES[kind], "val" if stem == "im2" else "train", *map(str, box)])
        for stem, kind, box in boxes
    ]
    fabricate.write(tmp_path / "boxes.lines", "\n".join(lines))
    yield [(x1 - x0) * (y1 - y0) for _, _, (x0, y0, x1, y1) in boxes]
    sys.modules.pop("own_formats", None)


def test_formats_come_by_class_path_and_a_manifest_imports_none(areas, tmp_path):
    assert main(["label", "boxes.lines", "--format", "own_formats.Lines", "--method", "box", "--out", "labels"]) == 0
    assert json.loads((tmp_path / "labels/manifest.json").read_text())["format"] == "own_formats.Lines"
    del sys.modules["own_formats"]
    assert len(boxseg.check(boxseg.convert("labels", "coco", to="coco")).dataset.samples) == 3
    assert "own_formats" not in sys.modules
    assert main(["convert", "labels", "--to", "own_formats.Areas", "--out", "areas"]) == 0
    assert list(map(int, (tmp_path / "areas/areas.txt").read_text().split())) == areas


def test_formats_come_as_objects_also_on_two_ranks(areas):
    scope = {"__name__": "__main__"}
    exec(SOURCE, scope)
    assert boxseg.check("boxes.lines", format=scope["Lines"], split="train").counts == [("disc", 2), ("square", 2)]
    labels = boxseg.label("boxes.lines", "labels", format=scope["Lines"](), method="box", device="cpu", devices=2)
    assert list(map(int, boxseg.convert(labels, "areas", to=scope["Areas"]()).read_text().split())) == areas


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (("im0.png", []), "must give boxseg.Records"),
        (Record("im0.png", [(1, 2, 3, 4)]), "must be a boxseg.Shape"),
        (Record("im0.png", [Shape(1, (1, 2, 3, 4))]), "class as text"),
        (Record("im0.png", [Shape("a", ("1", 2, 3, 4))]), "four numbers"),
        (Record("im0.png", [Shape("a", (1, 2, 3, float("nan")))]), "four numbers"),
    ],
)
def test_a_wrong_record_is_named(areas, record, cause):
    class Wrong(boxseg.Reader):
        def records(self, path):
            return [record]

    with pytest.raises(BoxsegError, match=cause):
        boxseg.check("boxes.lines", format=Wrong())


def test_a_wrong_format_is_named(voc, tmp_path):
    for format, cause in (("vok", "did you mean voc"), (3, "boxseg.Reader"), ("fractions.Fraction", "boxseg.Reader")):
        with pytest.raises(BoxsegError, match=cause):
            boxseg.check(voc, format=format)
    for to, cause in (("yola", "did you mean yolo"), (boxseg.Writer, "INDEX")):
        with pytest.raises(BoxsegError, match=cause):
            boxseg.convert(voc, tmp_path, to=to)
